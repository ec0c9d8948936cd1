"""The local backend: an engine, its scheduler and the checkpoint's tokenizer, turning prompts into replies."""

import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, cast

from nano.arrays import Array, to_numpy
from nano.backends.awaited import Logits
from nano.backends.kv_cache import KVCache
from nano.backends.protocol import Backend, Trouble
from nano.backends.response import StreamingResponse
from nano.backends.vision import PictureEncoder
from nano.cache.eviction import SINKS, Eviction
from nano.decoding.answer import Request
from nano.decoding.choices import ChoiceReply
from nano.decoding.grammar import Constraint, Grammars
from nano.decoding.options import Options
from nano.decoding.reply import ConstrainedReply, FreeReply, thinking_budget
from nano.decoding.reply_text import ReplyText, Stops
from nano.decoding.sampling_defaults import read_sampling_defaults
from nano.decoding.scores import Token
from nano.decoding.search.endings import FreeEndings
from nano.decoding.search.jobs import SearchReply
from nano.decoding.speculation import DraftModel, Guesser
from nano.decoding.typed_thinking import ThinkingStage
from nano.engines.protocol import Engine
from nano.errors import ContextError, InputError
from nano.media.pictures import Picture
from nano.media.tiling import Tiling
from nano.prompt.rendering import Part, Prompt
from nano.prompt.rows import Continuation, Embedder, Rows, token_list
from nano.prompt.templates import Template, Tools, load_template
from nano.prompt.thinking import ThinkingSplitter
from nano.prompt.vocabulary import Vocabulary
from nano.scheduler.job import Job
from nano.scheduler.loop import Scheduler


class LocalBackend(Backend[Rows]):
    counts_tokens = True

    def __init__(
        self,
        engine: Engine,
        tokenizer: Vocabulary,
        folder: Path,
        tiling: Tiling | None,
        detail: str,
        eviction: Eviction | None = None,
        draft_model: DraftModel | None = None,
    ) -> None:
        """`folder` holds the checkpoint's small files."""
        super().__init__()
        self._scheduler, self._draft_model = Scheduler(engine, eviction), draft_model
        self.limits, self.tokenizer, self.folder = self._scheduler.limits, tokenizer, folder
        self.sampling_defaults = read_sampling_defaults(folder)
        self.embedder = Embedder(engine)
        self.encoder = PictureEncoder(tiling, detail, engine, self.scheduler, self.embedder) if tiling else None
        self.context, self.has_embed = engine.limits.context, self.limits.takes_embeddings
        self.evicts = eviction is not None
        self.has_vision, self.picture_tokens = tiling is not None, tiling.rows_per_tile if tiling else 0
        self._ends = [token for token in tokenizer.end_tokens if 0 <= token < self.limits.vocab_size]
        self._grammars = Grammars(tokenizer, self.limits.vocab_size, self._ends)

    def local(self, feature: str) -> "LocalBackend":
        return self

    @property
    def scheduler(self) -> Scheduler:
        return self._scheduler

    def template(self, choice: Any) -> Template:
        return load_template(choice, self.tokenizer)

    def prepare_picture(self, picture: Picture, detail: str | None) -> int:
        assert self.encoder
        return len(self.encoder.encode(picture, detail).rows)

    def render(self, parts: Sequence[Part], template: Template, add_generation_prompt: bool, tools: Tools = ()) -> Rows:
        prompt = Prompt(template, cast(Any, self.tokenizer), self.encoder)
        return prompt.render(parts, add_generation_prompt, tools)

    def plain_prompt(self, text: str | list[int]) -> Rows:
        return self.rows(self.tokenizer.encode(text, True, literal=True) if isinstance(text, str) else text)

    def input_prompt(self, inputs: Any) -> Rows:
        return self.rows(inputs)

    def rows(self, inputs: Any, at_start: bool = True) -> Rows:
        """From text, token ids or embeddings. Text that starts a sequence gets the model's BOS token, if it has one."""
        if isinstance(inputs, str):
            inputs = self.tokenizer.encode(inputs, add_special_tokens=at_start)
        array = to_numpy(inputs)
        if array.dtype.kind not in "iuf":
            raise InputError(f"The input must be text, token ids or embeddings, not this {type(inputs).__name__}.")
        if array.dtype.kind == "f" and array.size:
            return self.embedder.recognize(array)
        return Rows(token_list(array, self.limits.vocab_size) if array.size else [])

    def check_length(self, prompt: Rows, room: int) -> None:
        if not prompt:
            raise InputError("The prompt is empty.")
        if len(prompt) + room > self.limits.context:
            reply = f", with room for {room} more" if room else ""
            raise ContextError(
                f"The prompt has {len(prompt)} tokens, but must fit in a context of {self.limits.context}{reply}. "
                "Shorten it, or raise max_context_len (--max-context-len)."
            )

    def logits(self, rows: Rows) -> Array:
        self.check_length(rows, room=0)
        job = Logits(rows, self.limits.vocab_size)
        job.run(self.scheduler)
        return job.logits

    def generate(
        self, model: Any, inputs: Any, options: Options, kv_cache: KVCache | None, cache_position: int | None
    ) -> StreamingResponse:
        cache = self._acquire(kv_cache)
        try:
            started, before = time.perf_counter(), cache.rows
            if isinstance(inputs, Continuation) and inputs.preceding is not None:
                before = inputs.preceding
            if cache_position not in (None, len(before)):
                raise InputError(
                    f"cache_position is {cache_position}, but {len(before)} tokens are cached. Pass kv_cache."
                )
            if before is cache.rows and self.evicts and len(before) > 2 * self.context:
                cache.skip(SINKS, len(before) - self.context + SINKS)  # or the handle would grow without end
                before = cache.rows
            prompt = before + self.rows(inputs, at_start=not before)
            if isinstance(inputs, Continuation):
                prompt = replace(prompt, thinking=inputs.thinking)
            return self.reply(model, inputs, prompt, options, embed_time=time.perf_counter() - started, kv_cache=cache)
        except BaseException:
            cache.release()
            raise

    def _acquire(self, kv_cache: KVCache | None) -> KVCache:
        """The cache for a new reply, once any earlier reply has finished with it."""
        if kv_cache is None:
            kv_cache = KVCache(self.scheduler, self.limits.can_shift)
        elif not isinstance(kv_cache, KVCache) or kv_cache.scheduler is not self.scheduler:
            raise InputError("kv_cache must come from an earlier reply of this same model.")
        kv_cache.acquire()
        return kv_cache

    def reply(
        self,
        model: Any,
        inputs: Any,
        prompt: Rows,
        options: Options,
        *,
        embed_time: float = 0.0,
        trim: bool = False,
        gives_way: bool = False,
        kv_cache: KVCache | None = None,
    ) -> StreamingResponse:
        """A `kv_cache` has been acquired. Unless this raises, the reply releases it when it ends."""
        kv_cache = self._acquire(None) if kv_cache is None else kv_cache
        if options.typed:
            prompt = self._typed_prompt(prompt, options)
        self.check_length(prompt, options.least_room)
        thinks_first = options.typed and prompt.thinking is not None
        tokenizer, lead = self.tokenizer, " " * (trim and not thinks_first)
        stops = Stops.parse([*self._ends, *options.stop_tokens], tokenizer.control_tokens, self.limits.vocab_size)
        splitter = ThinkingSplitter(prompt.thinking, options.typed)
        text = ReplyText(tokenizer.decode, stops, [key for key in prompt.keys[-1:] if key >= 0], trim, splitter)
        response = StreamingResponse(model, inputs, kv_cache=kv_cache, detokenize=options.detokenize, reply_text=text)
        response.stats["embed_time"] = embed_time
        draft = tokenizer.encode(lead + options.draft, literal=True) if options.draft else []
        guesser = Guesser(prompt.keys, draft, self._draft_model) if options.speculate else None
        request = Request(prompt, options, self.limits, response, kv_cache, self._record, gives_way, guesser)
        has_grammar = options.typed and not options.choices
        constraint = self._grammars.constrain(options.schema, options.regex, lead) if has_grammar else None

        def start_answer(after_thinking: Request, origin: Job) -> None:
            self.scheduler.branch(self._job(after_thinking, constraint, stops, lead), origin)

        if thinks_first:
            self.scheduler.submit(ThinkingStage(request, stops.single_tokens, tokenizer, start_answer))
        else:
            self.scheduler.submit(self._job(request, constraint, stops, lead))
        return response

    def _typed_prompt(self, prompt: Rows, options: Options) -> Rows:
        """Returns a prompt that either ends inside a thinking block or has none, as a constraint allows no tags."""
        block = prompt.thinking
        if block is None or block.is_open:
            return prompt
        if not (options.thinking and block.expected):
            return replace(prompt, thinking=None)
        opened = prompt + Rows(self.tokenizer.encode(block.tags.opening + "\n"))
        return replace(opened, thinking=replace(block, is_open=True))

    def _job(self, request: Request, constraint: Constraint | None, stops: Stops, lead: str) -> Job:
        """Returns the job that generates the kind of reply that the options ask for."""
        options, block = request.options, request.prompt.thinking
        if options.plan and options.max_new_tokens:
            if block and block.expected:  # candidates think and answer within one length
                longest = options.max_new_tokens + (thinking_budget(request) or 0)
                request = replace(request, options=replace(options, max_new_tokens=longest))
            endings = constraint or FreeEndings(request, stops, self.tokenizer.decode, trim=bool(lead))
            return SearchReply(self._within_context(request), options.plan, endings, self.scheduler).first_job()
        if options.choices:
            return ChoiceReply(request, partial(self.tokenizer.encode, literal=True), lead)
        if constraint:
            return ConstrainedReply(request, constraint)
        return FreeReply(request, stops.single_tokens, self.tokenizer)

    def _within_context(self, request: Request) -> Request:
        """A search never evicts, since a sequence that has lost rows cannot lend its beginning to other candidates."""
        if not self.evicts:
            return request
        if len(request.prompt) + request.options.least_room > self.context:
            raise ContextError(
                f"A search cannot evict, so its prompt of {len(request.prompt)} tokens must leave room in the context "
                f"of {self.context}. Shorten it, or raise max_context_len (--max-context-len)."
            )
        request.kv_cache.lineage = 0
        return replace(request, limits=replace(self.limits, context=self.context))

    def token_bytes(self, token: Token) -> bytes:
        assert isinstance(token, int)
        return self.tokenizer.token_bytes(token)

    def check_caller(self) -> None:
        self.scheduler.check_caller()

    def allow_waiting(self, requests: int) -> None:
        self.scheduler.max_waiting = max(self.scheduler.max_waiting, requests)

    @property
    def jobs(self) -> tuple[int, int]:
        return self.scheduler.jobs

    @property
    def pages(self) -> dict[str, int]:
        free, kept = self.scheduler.cache.pool.free, self.scheduler.cache.idle_pages
        return {"used": self.limits.pages - free - kept, "kept": kept, "free": free}

    def trouble(self, stall_seconds: float) -> Trouble | None:
        if self.scheduler.stalled_for > stall_seconds:
            return Trouble(f"has made no progress for over {stall_seconds:g} s.", needs_restart=True)
        breakdown = self.scheduler.breakdown
        return Trouble(f"keeps failing: {breakdown}", needs_restart=True) if breakdown else None

    def close(self) -> None:
        self.scheduler.close()
