"""What a backend hands to the jobs that generate one reply."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, Literal, Protocol

from nano.cache.sequence import NO_SALT
from nano.decoding.options import Options
from nano.decoding.scores import TokenScore
from nano.decoding.speculation import DraftProposer
from nano.engines.protocol import Limits
from nano.prompt.rows import Rows
from nano.scheduler.job import Priority

FinishReason = Literal["stop", "length", "cancelled", "error"]


class ResponseWriter(Protocol):
    """The producer's side of a `StreamingResponse`, which documents these members."""

    tokens: list[int]
    text: str
    reasoning_tokens: int
    reasoning_truncated: bool
    scores: list[TokenScore]
    data: Any
    probabilities: dict[str, Any] | None
    stopping: bool

    @property
    def stats(self) -> dict[str, Any]: ...

    @property
    def is_thinking(self) -> bool: ...

    def add_tokens(self, tokens: Any, detokenize: bool = True, *, may_stop: bool = True) -> bool: ...


@dataclass(frozen=True)
class Request:
    """One reply that has been asked for. It may take several jobs, as a search does."""

    prompt: Rows
    options: Options
    limits: Limits
    response: ResponseWriter
    on_end: Callable[[FinishReason, BaseException | None], None]
    """It is called once, when the reply has ended and its statistics are complete."""
    priority: Priority = Priority.HIGH
    salt: int = NO_SALT
    pinned: bool = False
    """Each of its jobs takes on `priority`, `salt` and `pinned`. `Job` says what they mean."""
    edited_rows: int = 0
    """How many of the prompt's first rows come from an edited cache, and so would differ if computed again."""
    proposer: DraftProposer | None = None


def reply_stats(
    computed: int, cached: int, output: int, steps: int, prefill_time: float, decode_time: float
) -> dict[str, float]:
    """Returns a reply's statistics. `computed` and `cached` divide its prompt, and `steps` is `ReplyJob.steps`."""
    return {
        "input_tokens": computed,
        "cached_tokens": cached,
        "output_tokens": output,
        "prefill_time": prefill_time,
        "prefill_rate": computed / prefill_time if prefill_time else 0.0,
        "decode_time": decode_time,
        "decode_rate": (steps - 1) / decode_time if decode_time else 0.0,  # The first step belongs to the prefill.
    }
