"""The interface between a model and the chat, graph and server that use it."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Sequence, Sized
from pathlib import Path
from typing import Any, Generic, NamedTuple, TypeVar

from nano.arrays import Array
from nano.backends.cache_control import CacheControl
from nano.backends.capability import Capability
from nano.backends.embedder import Embedder
from nano.backends.kv_cache import KVCache
from nano.backends.response import AttributeDict, StreamingResponse
from nano.decoding.options import Options
from nano.decoding.scores import Token
from nano.media.pictures import Picture
from nano.media.video.clip import Video
from nano.prompt.long_text import TextTooLong
from nano.prompt.rendering import Part
from nano.prompt.templates import Template, Tools
from nano.prompt.videos import Sampling
from nano.prompt.vocabulary import Vocabulary
from nano.scheduler.job import Priority

P = TypeVar("P", bound=Sized)
"""A prompt in the backend's own form. Its length is in tokens."""

MAX_CHARACTERS_PER_TOKEN = 32
"""No ordinary text has as many on average."""
_SUMMED_STATS = ("input_tokens", "cached_tokens", "output_tokens", "prefill_time", "decode_time")


class Trouble(NamedTuple):
    """Something that is wrong with a model's engine, for the health check."""

    description: str
    """The rest of a sentence about the engine, such as "keeps failing"."""
    needs_restart: bool


class Tokenization(NamedTuple):
    """A model's tokenizer. A backend that has one renders its prompts as `Rows`, so their lengths are exact."""

    tokenizer: Vocabulary
    vocab_size: int
    """The number of token ids that the model takes, which may be more than the tokenizer has."""


class Backend(ABC, Generic[P]):
    """Turns messages or a text into a streaming reply. What only some backends can do is a `Capability`."""

    context: int
    has_embed: bool
    has_vision: bool
    has_video = False
    """Whether it takes a clip as one input."""
    picture_tokens: int
    """The fewest tokens that a picture takes."""
    evicts = False
    """Whether a prompt and its reply may be longer than the context."""
    default_template: Any = None
    """What `template` takes None to mean. A server's --chat-template sets it."""
    hidden_tokens: Collection[Token] = ()
    """The control tokens that add nothing to a reply's text."""

    tokenization: Capability[Tokenization]
    embeddings: Capability[Embedder]
    cache_control: Capability[CacheControl]
    logits: Capability[Callable[[Any], Array]]
    """Gives the logits after each position of some text, token ids or embeddings."""
    files: Capability[Path]
    """The folder of the model's config and tokenizer files."""

    def __init__(self) -> None:
        self.stats = AttributeDict()
        """The statistics of the reply that finished last."""
        self.totals = dict.fromkeys(_SUMMED_STATS, 0)
        self.sampling_defaults: dict[str, float] = {}
        """The sampling values that the checkpoint recommends, for `Options.parse`."""

    @property
    def counts_tokens(self) -> bool:
        """Whether the length of a prompt is exact, and not an estimate."""
        return bool(self.tokenization)

    def _record(self, stats: AttributeDict) -> None:
        self.stats = AttributeDict(stats)
        self.totals = {name: total + stats[name] for name, total in self.totals.items()}

    @abstractmethod
    def template(self, choice: Any) -> Template:
        """Returns the chat template that the user chose, or the model's own for None."""

    @abstractmethod
    def count_picture_tokens(self, picture: Picture, detail: str | None) -> int:
        """Returns how many tokens the picture takes, without encoding it."""

    @abstractmethod
    def sample_clip(self, video: Video, detail: str | None, clips: int) -> Sampling:
        """Returns the frames that the model is shown if so many clips share its context, without decoding them."""

    @abstractmethod
    def render(self, parts: Sequence[Part], template: Template, add_generation_prompt: bool, tools: Tools = ()) -> P:
        """Returns the prompt for a conversation. No picture is decoded or encoded for it.

        It may raise TextTooLong, in place of counting the tokens of a prompt that is far beyond the context.
        """

    def render_any_length(
        self, parts: Sequence[Part], template: Template, add_generation_prompt: bool, tools: Tools = ()
    ) -> P:
        """Does as `render`, for a caller who wants the tokens of a conversation that need not fit the context."""
        return self.render(parts, template, add_generation_prompt, tools)

    def check_size(self, texts: Sequence[str]) -> None:
        """Refuses texts that cannot possibly fit the context, at little cost. Without a tokenizer it has to guess."""
        if sum(map(len, texts)) >= MAX_CHARACTERS_PER_TOKEN * self.context:
            raise TextTooLong(f"The text is far over the context of {self.context} tokens. Shorten it.")

    @abstractmethod
    def plain_prompt(self, text: str | list[int]) -> P:
        """Returns the prompt for token ids, or for untrusted text whose control tokens stay text. No template runs."""

    def input_prompt(self, inputs: Any) -> P:
        """Returns the prompt for the inputs of `NanoLLM.generate`, with nothing before them."""
        return self.plain_prompt(inputs)

    @abstractmethod
    def check_length(self, prompt: P, room: int) -> None:
        """Refuses a prompt that is empty, or that is known to leave no room in the context for `room` more tokens."""

    @abstractmethod
    def reply(
        self,
        model: Any,
        inputs: Any,
        prompt: P,
        options: Options,
        *,
        embed_time: float = 0.0,
        trim: bool = False,
        priority: Priority = Priority.HIGH,
        kv_cache: KVCache | None = None,
    ) -> StreamingResponse:
        """Starts a reply to a whole prompt, as chats and the server do.

        `model` and `inputs` only become attributes of the response. `trim` drops a space at the start of the reply.
        A `kv_cache` adds no rows to the prompt. It only gives the salt under which to look for them.
        """

    @abstractmethod
    def generate(
        self, model: Any, inputs: Any, options: Options, kv_cache: KVCache | None, cache_position: int | None
    ) -> StreamingResponse:
        """Starts a reply to the inputs of `NanoLLM.generate`, which follow the rows of `kv_cache`."""

    @abstractmethod
    def token_bytes(self, token: Token) -> bytes:
        """Returns what a token in a reply's scores adds to its text."""

    @abstractmethod
    def check_caller(self) -> None:
        """Raises if the calling thread would wait for ever for a reply."""

    @abstractmethod
    def allow_waiting(self, requests: int) -> None:
        """Lets at least so many requests wait at a time."""

    @property
    @abstractmethod
    def jobs(self) -> tuple[int, int]:
        """The number of running jobs, and the number of waiting ones."""

    @property
    def pages(self) -> dict[str, int]:
        """How many pages of the KV cache are used, kept for reuse and free. It is empty if the cache is elsewhere."""
        return {}

    @abstractmethod
    def trouble(self, stall_seconds: float) -> Trouble | None:
        """Returns what is wrong with the engine, if anything. A turn longer than `stall_seconds` counts as a stall."""

    @abstractmethod
    def close(self) -> None:
        """Ends all replies with an error."""
