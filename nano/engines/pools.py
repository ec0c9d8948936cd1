"""How many pages and recurrent states a compiled decoder gets for a context length."""

from dataclasses import dataclass, replace

from nano.architectures.spec import Decoder, ModelSpec
from nano.cache.windows import window_pool_size
from nano.engines.context import pages_for
from nano.weights.program import MAX_OUTPUTS, MAX_ROWS, PAGE, Program

_FEWEST_STATES = 6
_MOST_LARGE_STATES = 18
_TOKENS_PER_STATE = 512
_BYTES_OF_SMALL_STATES = 16_000_000


@dataclass(frozen=True)
class Pools:
    """The sizes of the pools from which sequences take their pages and their states."""

    pages: int
    window_pages: int = 0
    """The pages of the layers with a sliding window. With 0 they keep every row, in the same pages as the others."""
    states: int = 0

    def sizes(self, program: Program) -> dict[str, int]:
        return program.sizes(self.pages, self.window_pages, self.states)


def _states_for(context: int, state_bytes: int) -> int:
    """Returns the number of states. Qwen3.5's take tens of megabytes each, while LFM2's are too small to be sparing."""
    large = min(_FEWEST_STATES + context // _TOKENS_PER_STATE, _MOST_LARGE_STATES)
    return max(large, min(_BYTES_OF_SMALL_STATES // state_bytes, 4 * MAX_OUTPUTS))


def has_window_pool(program: Program) -> bool:
    """Returns whether its sliding-window layers can have pages of their own. Those of the first release cannot."""
    return any(buffer.per == "window_page" for buffer in program.buffers.values())


def without_window_pool(program: Program) -> Program:
    """Returns a program whose sliding-window layers keep every row. Eviction needs that, since it moves them all."""
    buffers = {
        name: replace(buffer, per="page") if buffer.per == "window_page" else buffer
        for name, buffer in program.buffers.items()
    }
    return Program(buffers, program.routines)


def pools_for(program: Program, spec: ModelSpec, context: int) -> Pools:
    pages = pages_for(context)
    decoder = spec.find(Decoder)
    if not decoder:
        return Pools(pages)
    window_pages = window_pool_size(decoder.stack.window, MAX_ROWS, PAGE)
    state_bytes = sum(4 * buffer.size for buffer in program.buffers.values() if buffer.per == "state")
    return Pools(
        pages,
        window_pages if has_window_pool(program) and window_pages < pages else 0,
        _states_for(context, state_bytes) if state_bytes else 0,
    )
