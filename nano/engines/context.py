"""How long a context to allow, and how large a KV cache and a media store that takes."""

from nano.arrays import ceil_div
from nano.errors import InputError
from nano.weights.program import PAGE

DEFAULT_CONTEXT = 4096
SPARE_PAGES = 4
"""Pages beyond the context, so that a full sequence can branch without evicting itself, and the self-test fits."""
MEDIA_STORE_BYTES = 16_000_000


def context_length(requested: int | None, max_positions: int) -> int:
    if requested is None:
        return min(max_positions, DEFAULT_CONTEXT)
    if requested > max_positions:
        raise InputError(f"max_context_len is {requested}, but this model handles at most {max_positions} tokens.")
    return requested


def pages_for(context: int) -> int:
    return ceil_div(context, PAGE) + SPARE_PAGES


def media_rows_for(context: int, width: int, largest_tile: int) -> int:
    """Returns the size of a media store for float32 rows of `width`. It always has room for the largest tile."""
    return max(min(context, MEDIA_STORE_BYTES // (4 * width)), largest_tile)
