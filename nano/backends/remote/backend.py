"""The backend for a remote server."""

import logging
import threading
import time
from collections.abc import Sequence
from typing import Any, NoReturn

from nano.backends.capability import Capability
from nano.backends.kv_cache import KVCache
from nano.backends.protocol import Backend, Trouble
from nano.backends.remote.call import Call
from nano.backends.remote.card import Card
from nano.backends.remote.endpoint import Endpoint
from nano.backends.remote.parameters import parameters
from nano.backends.remote.prompts import (
    LONGEST_SIDES,
    ChatPrompt,
    RemotePrompt,
    ServerTemplate,
    TextPrompt,
    sample_as_pictures,
)
from nano.backends.remote.reply import RemoteReply
from nano.backends.response import StreamingResponse
from nano.decoding.options import Options
from nano.decoding.scores import Token
from nano.errors import Busy, InputError, NanoError, RemoteError
from nano.media.pictures import Picture
from nano.media.video.clip import Video
from nano.prompt.rendering import Part
from nano.prompt.templates import Template, Tools
from nano.prompt.videos import Sampling
from nano.prompt.vocabulary import check_text
from nano.scheduler.job import Priority

logger = logging.getLogger(__name__)


class RemoteBackend(Backend[RemotePrompt]):
    """Sends each request to another server's OpenAI API, and reads its reply on a thread of its own."""

    has_embed = False
    picture_tokens = 64

    def __init__(self, endpoint: Endpoint, card: Card, context: int, detail: str) -> None:
        super().__init__()
        self._endpoint = endpoint
        self._card = card
        self._detail = detail
        self.largest_picture_side = LONGEST_SIDES[detail]
        self.context = context
        self.has_vision = card.has_vision
        self.has_video = card.has_vision
        self._why_missing = f"needs the model on this machine, but it is on the server at {endpoint}."
        missing: Capability[Any] = Capability(why_missing=self._why_missing)
        self.tokenization = missing
        self.embeddings = missing
        self.cache_control = missing
        self.logits = missing
        self.files = missing
        self._lock = threading.Lock()
        self._closed = False
        self._replies: dict[RemoteReply, Priority] = {}
        """The replies that are under way. Each priority has its own limit, as in the scheduler."""
        self._max_replies = 64
        self._last_failure: RemoteError | None = None
        self._warned_of_choices = False
        self._warned_of_thinking = False

    def _refuse(self, feature: str) -> NoReturn:
        """Raises the error for a feature that needs a local model."""
        raise InputError(f"{feature} {self._why_missing}")

    def template(self, choice: Any) -> Template:
        if not isinstance(choice, ServerTemplate | None) and str(choice).lower() != "auto":
            self._refuse("chat_template")
        return ServerTemplate(self._card.dialect.takes_tools)

    def count_picture_tokens(self, picture: Picture, detail: str | None) -> int:
        return self.picture_tokens

    def sample_clip(self, video: Video, detail: str | None, clips: int) -> Sampling:
        return sample_as_pictures(video, detail or self._detail)

    def render(
        self, parts: Sequence[Part], template: Template, add_generation_prompt: bool, tools: Tools = ()
    ) -> RemotePrompt:
        return ChatPrompt(list(parts), tools, self._detail, template.variables)

    def plain_prompt(self, text: str | list[int]) -> RemotePrompt:
        if not isinstance(text, str):
            self._refuse("An input other than text")
        check_text(text)
        return TextPrompt(text)

    def check_length(self, prompt: RemotePrompt, room: int) -> None:
        if not prompt:
            raise InputError("The prompt is empty.")

    def generate(
        self, model: Any, inputs: Any, options: Options, kv_cache: KVCache | None, cache_position: int | None
    ) -> StreamingResponse:
        if cache_position:
            self._refuse("kv_cache")
        return self.reply(model, inputs, self.plain_prompt(inputs), options, kv_cache=kv_cache)

    def reply(
        self,
        model: Any,
        inputs: Any,
        prompt: RemotePrompt,
        options: Options,
        *,
        embed_time: float = 0.0,
        trim: bool = False,
        priority: Priority = Priority.HIGH,
        kv_cache: KVCache | None = None,
    ) -> StreamingResponse:
        if kv_cache is not None:
            self._refuse("kv_cache")
        self.check_length(prompt, room=1)
        if options.plan:
            self._refuse("A search goes by each token's logits, so it")
        self._warn_once(options)
        started = time.perf_counter()
        body = parameters(prompt, options, self._card)
        root = self._endpoint.url.path
        if isinstance(prompt, ChatPrompt):
            messages = list(prompt.messages(with_reasoning=self._card.dialect.takes_template_kwargs))
            call = Call(self._endpoint, f"{root}/chat/completions", body | {"messages": messages})
        else:
            call = Call(self._endpoint, f"{root}/completions", body | {"prompt": prompt.text})
        reply = RemoteReply(model, inputs, options, self._endpoint, call, is_chat=isinstance(prompt, ChatPrompt))
        reply.stats["embed_time"] = embed_time + time.perf_counter() - started
        with self._lock:
            self.check_caller()
            under_way = list(self._replies.values()).count(priority)
            if under_way >= self._max_replies:
                raise Busy(f"{under_way} requests are already under way. Try again when some have finished.")
            threading.Thread(target=reply.run, args=[self._end], name="nano-remote", daemon=True).start()
            self._replies[reply] = priority
        return reply

    def _warn_once(self, options: Options) -> None:
        """Warns of each option that the server cannot fully honour, the first time that it is used."""
        if options.choices and not self._warned_of_choices:  # A filter on a probability would never fire.
            logger.warning("A remote server picks one of the choices, but gives no probabilities for them.")
            self._warned_of_choices = True
        takes_thinking = self._card.dialect.takes_template_kwargs
        if options.thinking is not None and not takes_thinking and not self._warned_of_thinking:
            logger.warning("This server is not known to take a setting for thinking, so its own default applies.")
            self._warned_of_thinking = True

    def _end(self, reply: RemoteReply, error: BaseException | None) -> None:
        """Records a reply that has ended. One that was stopped says nothing about the server's health."""
        with self._lock:
            del self._replies[reply]
            self._record(reply.stats)
            if not reply.stopping:
                self._last_failure = error if isinstance(error, RemoteError) else None

    def token_bytes(self, token: Token) -> bytes:
        assert isinstance(token, bytes)
        return token

    def check_caller(self) -> None:
        if self._closed:
            raise NanoError("The model has been closed.")

    def allow_waiting(self, requests: int) -> None:
        self._max_replies = max(self._max_replies, requests)

    @property
    def jobs(self) -> tuple[int, int]:
        return len(self._replies), 0

    def trouble(self, stall_seconds: float) -> Trouble | None:
        """Reports a failed request. It never asks for a restart, which would not bring that server back."""
        failure = self._last_failure
        return Trouble(f"failed its latest request. {failure}", needs_restart=False) if failure else None

    def close(self) -> None:
        with self._lock:
            self._closed = True
            for reply in self._replies:
                reply.abandon(NanoError("The model was closed."))
