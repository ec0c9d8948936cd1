"""A backend turns messages or a text into a streaming reply. Chat, graph and server know no more of a model."""

from abc import ABC, abstractmethod
from collections.abc import Sequence, Sized
from typing import TYPE_CHECKING, Any, Generic, NamedTuple, TypeVar

from nano.backends.kv_cache import KVCache
from nano.backends.response import AttributeDict, StreamingResponse
from nano.decoding.options import Options
from nano.decoding.scores import Token
from nano.media.pictures import Picture
from nano.prompt.rendering import Part
from nano.prompt.templates import Template, Tools
from nano.scheduler.loop import Scheduler

if TYPE_CHECKING:
    from nano.backends.local import LocalBackend

P = TypeVar("P", bound=Sized)
"""A prompt in the backend's own form. Its length is in tokens."""

_SUMMED = ("input_tokens", "cached_tokens", "output_tokens", "prefill_time", "decode_time")


class Trouble(NamedTuple):
    description: str
    """What the model's engine does, as the rest of a sentence."""
    needs_restart: bool


class Backend(ABC, Generic[P]):
    context: int
    counts_tokens: bool
    """If not, the length of a prompt is an estimate."""
    has_embed: bool
    has_vision: bool
    picture_tokens: int
    """The fewest that a picture takes."""
    evicts = False
    """Whether a prompt and its reply may be longer than the context."""

    def __init__(self) -> None:
        self.stats = AttributeDict()
        """Of the reply that finished last."""
        self.totals = dict.fromkeys(_SUMMED, 0)
        self.sampling_defaults: dict[str, float] = {}
        """The sampling values that the checkpoint recommends, for `Options.parse`."""

    def _record(self, stats: AttributeDict) -> None:
        self.stats = AttributeDict(stats)
        self.totals = {name: total + stats[name] for name, total in self.totals.items()}

    @abstractmethod
    def local(self, feature: str) -> "LocalBackend":
        """For a feature that needs the tokenizer, cache or weights. If they are not here, the error names it."""

    @property
    def scheduler(self) -> Scheduler:
        return self.local("Control of the cache").scheduler

    @abstractmethod
    def template(self, choice: Any) -> Template: ...

    @abstractmethod
    def prepare_picture(self, picture: Picture, detail: str | None) -> int:
        """Does the picture's work ahead of `render`, so that its pixels can go. Returns how many tokens it takes."""

    @abstractmethod
    def render(self, parts: Sequence[Part], template: Template, add_generation_prompt: bool, tools: Tools = ()) -> P:
        """The prompt for a conversation."""

    @abstractmethod
    def plain_prompt(self, text: str | list[int]) -> P:
        """The prompt for text that somebody else wrote, or for token ids, with no template."""

    def input_prompt(self, inputs: Any) -> P:
        """The prompt for the inputs of `NanoLLM.generate`, with nothing before them."""
        return self.plain_prompt(inputs)

    @abstractmethod
    def check_length(self, prompt: P, room: int) -> None:
        """Refuses a prompt that is empty, or is known to leave the context no room for so many more tokens."""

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
        gives_way: bool = False,
    ) -> StreamingResponse:
        """Starts a reply. `model` and `inputs` are only for the response to show.

        `trim` drops a space at its start, and one that `gives_way` comes after all that do not.
        """

    @abstractmethod
    def generate(
        self, model: Any, inputs: Any, options: Options, kv_cache: KVCache | None, cache_position: int | None
    ) -> StreamingResponse:
        """Starts a reply to the inputs of `NanoLLM.generate`."""

    @abstractmethod
    def token_bytes(self, token: Token) -> bytes:
        """What a token in a reply's scores adds to its text."""

    @abstractmethod
    def check_caller(self) -> None:
        """Refuses a thread that would wait forever for a reply."""

    @abstractmethod
    def allow_waiting(self, requests: int) -> None:
        """Makes room for at least so many at a time."""

    @property
    @abstractmethod
    def jobs(self) -> tuple[int, int]:
        """How many are running, and how many are waiting."""

    @property
    def pages(self) -> dict[str, int]:
        """How many of the cache's are used, kept and free, if the cache is here."""
        return {}

    @abstractmethod
    def trouble(self, stall_seconds: float) -> Trouble | None: ...

    @abstractmethod
    def close(self) -> None:
        """Ends all replies with an error."""
