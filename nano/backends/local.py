"""The backend for a model that runs in this process."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from nano.arrays import Array, to_numpy
from nano.backends.cache_control import CacheControl
from nano.backends.capability import Capability
from nano.backends.embedder import ChatEmbeddings, Embedder
from nano.backends.kv_cache import KVCache
from nano.backends.protocol import Backend, Tokenization, Trouble
from nano.backends.response import StreamingResponse
from nano.cache.eviction import SINKS, Eviction
from nano.cache.sequence import NO_SALT
from nano.decoding.factory import JobFactory
from nano.decoding.logits import LogitsJob
from nano.decoding.options import Options
from nano.decoding.request import FinishReason, Request
from nano.decoding.sampling_defaults import read_sampling_defaults
from nano.decoding.scores import Token
from nano.decoding.speculation import DraftModel
from nano.engines.protocol import Engine
from nano.errors import ContextError, InputError, NanoError
from nano.media.pictures import Picture
from nano.media.tiling import Tiling
from nano.media.video.clip import Video
from nano.media.video.layouts import VideoLayout
from nano.prompt.pictures import PictureLayout
from nano.prompt.rendering import Part, Renderer
from nano.prompt.rows import Rows, token_list
from nano.prompt.templates import Template, Tools, load_template
from nano.prompt.videos import ClipLayout, Sampling
from nano.prompt.vocabulary import Vocabulary
from nano.scheduler.job import Priority
from nano.scheduler.loop import Scheduler


class LocalBackend(Backend[Rows]):
    """Renders prompts with the checkpoint's tokenizer, and runs their replies as jobs on an engine's scheduler."""

    def __init__(
        self,
        engine: Engine,
        tokenizer: Vocabulary,
        folder: Path,
        tiling: Tiling | None,
        detail: str,
        eviction: Eviction | None = None,
        draft_model: DraftModel | None = None,
        video: VideoLayout | None = None,
    ) -> None:
        """`folder` holds the checkpoint's small files, and `detail` is the default for pictures."""
        super().__init__()
        self.scheduler = Scheduler(engine, eviction, turn_ends=tokenizer.end_tokens)
        self.limits = self.scheduler.limits
        """A request's limits. With eviction, their context is longer than `self.context`, which is the engine's."""
        self.tokenizer = tokenizer
        self.folder = folder
        self.pictures = PictureLayout(tiling, detail) if tiling else None
        self._clips = ClipLayout(video, tokenizer, engine.limits.context, detail) if video else None
        self.sampling_defaults = read_sampling_defaults(folder)
        self._embedder = Embedder(self.scheduler, self.pictures)
        self._job_factory = JobFactory(self.scheduler, tokenizer, draft_model, self._turn_ends)
        self.hidden_tokens = self._job_factory.hidden_tokens

        self.context = engine.limits.context
        self.evicts = eviction is not None
        self.has_embed = self.limits.takes_embeddings
        self.has_vision = tiling is not None
        self.has_video = video is not None
        self.picture_tokens = tiling.rows_per_tile if tiling else 0

        self.tokenization = Capability(Tokenization(tokenizer, self.limits.vocab_size))
        self.embeddings = Capability(self._embedder)
        self.cache_control = Capability(CacheControl(self.scheduler, self._embedder))
        self.logits = Capability(self._logits)
        self.files = Capability(folder)

    # Prompts

    def template(self, choice: Any) -> Template:
        return load_template(self.default_template if choice is None else choice, self.tokenizer)

    def _turn_ends(self) -> list[int]:
        """Returns the tokens that end a turn in the default template, if there is one."""
        try:
            return [stop for stop in self.template(None).stop if isinstance(stop, int)]
        except NanoError:
            return []

    def count_picture_tokens(self, picture: Picture, detail: str | None) -> int:
        assert self.pictures
        return len(self.pictures.place(picture, detail).rows)

    def sample_clip(self, video: Video, detail: str | None, clips: int) -> Sampling:
        assert self._clips
        return self._clips.sample(video, detail, clips)

    def render(self, parts: Sequence[Part], template: Template, add_generation_prompt: bool, tools: Tools = ()) -> Rows:
        renderer = Renderer(template, self.tokenizer, self.pictures, self._clips)
        return renderer.render(parts, add_generation_prompt, tools, self.limits.context)

    def render_any_length(
        self, parts: Sequence[Part], template: Template, add_generation_prompt: bool, tools: Tools = ()
    ) -> Rows:
        return Renderer(template, self.tokenizer, self.pictures, self._clips).render(
            parts, add_generation_prompt, tools
        )

    def check_size(self, texts: Sequence[str]) -> None:
        self.tokenizer.check_size(texts, self.limits.context)

    def plain_prompt(self, text: str | list[int]) -> Rows:
        if isinstance(text, str):
            self.check_size([text])
            return self.rows(self.tokenizer.encode(text, add_special_tokens=True, literal=True))
        return self.rows(text)

    def input_prompt(self, inputs: Any) -> Rows:
        return self.rows(inputs)

    def rows(self, inputs: Any, at_start: bool = True) -> Rows:
        """Returns the rows of text, token ids or embeddings. Text at the start gets the model's BOS token, if any."""
        if isinstance(inputs, str):
            self.check_size([inputs])
            inputs = self.tokenizer.encode(inputs, add_special_tokens=at_start)
        array = to_numpy(inputs)
        if array.dtype.kind not in "iuf":
            raise InputError(f"The input must be text, token ids or embeddings, not this {type(inputs).__name__}.")
        if not array.size:
            return Rows()
        if array.dtype.kind == "f":
            return self._embedder.recognize(array)
        return Rows(token_list(array, self.limits.vocab_size))

    def check_length(self, prompt: Rows, room: int) -> None:
        if not prompt:
            raise InputError("The prompt is empty.")
        if len(prompt) + room > self.limits.context:
            reply = f", with room for {room} more" if room else ""
            raise ContextError(
                f"The prompt has {len(prompt)} tokens, but must fit in a context of {self.limits.context}{reply}. "
                "Shorten it, or raise max_context_len (--max-context-len)."
            )

    # Replies

    def generate(
        self, model: Any, inputs: Any, options: Options, kv_cache: KVCache | None, cache_position: int | None
    ) -> StreamingResponse:
        kv_cache = self._acquire(kv_cache)
        try:
            started = time.perf_counter()
            prompt = self._prompt_after(kv_cache, inputs, cache_position)
            return self._start(model, inputs, prompt, options, kv_cache, embed_time=time.perf_counter() - started)
        except BaseException:
            kv_cache.release()
            raise

    def reply(
        self,
        model: Any,
        inputs: Any,
        prompt: Rows,
        options: Options,
        *,
        embed_time: float = 0.0,
        trim: bool = False,
        priority: Priority = Priority.HIGH,
        kv_cache: KVCache | None = None,
    ) -> StreamingResponse:
        kv_cache = self._acquire(kv_cache)
        try:
            return self._start(model, inputs, prompt, options, kv_cache, embed_time, trim, priority)
        except BaseException:
            kv_cache.release()
            raise

    def _acquire(self, kv_cache: KVCache | None) -> KVCache:
        """Returns the handle for a new reply, once any earlier reply has finished with it."""
        if kv_cache is None:
            kv_cache = KVCache(self.scheduler)
        elif not isinstance(kv_cache, KVCache) or kv_cache.scheduler is not self.scheduler:
            raise InputError("kv_cache must come from an earlier reply of this same model.")
        kv_cache.acquire()
        return kv_cache

    def _prompt_after(self, kv_cache: KVCache, inputs: Any, cache_position: int | None) -> Rows:
        """Returns the rows that come before the inputs, followed by those of the inputs."""
        preceding = inputs.preceding if isinstance(inputs, ChatEmbeddings) else None
        before = kv_cache.rows if preceding is None else preceding
        if cache_position not in (None, len(before)):
            raise InputError(f"cache_position is {cache_position}, but {len(before)} tokens are cached. Pass kv_cache.")
        if preceding is None and self.evicts and len(before) > 2 * self.context:
            # The handle would grow without end, so it is cut to one context of keys: the sinks' and the latest.
            kv_cache.skip(SINKS, len(before) - self.context + SINKS)
            before = kv_cache.rows
        prompt = before + self.rows(inputs, at_start=not before)
        return replace(prompt, thinking=inputs.thinking) if isinstance(inputs, ChatEmbeddings) else prompt

    def _start(
        self,
        model: Any,
        inputs: Any,
        prompt: Rows,
        options: Options,
        kv_cache: KVCache,
        embed_time: float,
        trim: bool = False,
        priority: Priority = Priority.HIGH,
    ) -> StreamingResponse:
        """Submits the reply's first job. Unless this raises, the reply releases `kv_cache` when it ends."""
        prompt = self._job_factory.prepare_prompt(prompt, options)
        self.check_length(prompt, options.least_room)
        stops = self._job_factory.stops(options)
        text = self._job_factory.reply_text(prompt, options, stops, trim)
        response = StreamingResponse(model, inputs, kv_cache=kv_cache, detokenize=options.detokenize, reply_text=text)
        response.stats["embed_time"] = embed_time
        salt = kv_cache.salt
        if self.evicts and options.plan and options.max_new_tokens:
            salt = NO_SALT  # A search starts from rows that no eviction has touched.
        is_edited = salt != NO_SALT
        request = Request(
            prompt=prompt,
            options=options,
            limits=self.limits,
            response=response,
            on_end=partial(self._end, prompt, salt, response, kv_cache),
            priority=priority,
            salt=salt,
            pinned=is_edited,
            edited_rows=len(kv_cache) if is_edited else 0,
        )
        self.scheduler.submit(self._job_factory.first_job(request, stops, trim))
        return response

    def _end(
        self,
        prompt: Rows,
        salt: int,
        response: StreamingResponse,
        kv_cache: KVCache,
        reason: FinishReason,
        error: BaseException | None,
    ) -> None:
        """Ends a reply, on the scheduler's thread. One that has failed leaves its handle as it was."""
        self._record(response.stats)
        if error is None:
            kv_cache.rows = prompt + Rows(response.tokens)
            kv_cache.salt = salt
        try:
            response.finish(reason, error)
        finally:
            kv_cache.release()

    def _logits(self, inputs: Any) -> Array:
        rows = self.rows(inputs)
        self.check_length(rows, room=0)
        job = LogitsJob(rows, self.limits.vocab_size)
        self.scheduler.submit(job)
        job.wait()
        return job.logits

    def token_bytes(self, token: Token) -> bytes:
        assert isinstance(token, int)
        return self.tokenizer.token_bytes(token)

    # The state of the engine

    def check_caller(self) -> None:
        self.scheduler.check_caller()

    def allow_waiting(self, requests: int) -> None:
        queue = self.scheduler.queue
        queue.max_waiting = max(queue.max_waiting, requests)

    @property
    def jobs(self) -> tuple[int, int]:
        return self.scheduler.jobs

    @property
    def pages(self) -> dict[str, int]:
        free = self.scheduler.cache.pool.free
        kept = self.scheduler.cache.idle_pages
        return {"used": self.limits.pages - free - kept, "kept": kept, "free": free}

    def trouble(self, stall_seconds: float) -> Trouble | None:
        if self.scheduler.stalled_for > stall_seconds:
            return Trouble(f"has made no progress for over {stall_seconds:g} s.", needs_restart=True)
        breakdown = self.scheduler.breakdown
        return Trouble(f"keeps failing: {breakdown}", needs_restart=True) if breakdown else None

    def close(self) -> None:
        self.scheduler.close()
