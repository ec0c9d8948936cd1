"""Refuses a reply or a result that would need more memory than the plan has, before any of it is computed."""

import weakref
from collections.abc import Iterable

import numpy as np

from nano.arrays import Array
from nano.device.memory import megabytes
from nano.device.shares import MemoryClaim, lendable_bytes
from nano.errors import TooLarge

_ALWAYS_FITS = 15_000_000
_FLOAT_BYTES = 4
_BYTES_PER_ALTERNATIVE = 120
_BYTES_PER_NODE = 250


def _check(what: str, size: int, advice: str) -> None:
    if size > _ALWAYS_FITS and size > (room := lendable_bytes()):
        raise TooLarge(f"{what} may need {megabytes(size)}, but only {megabytes(room)} is left. {advice}")


def check_scores(tokens: int, alternatives: int) -> None:
    """Checks the scores of a reply that has up to so many tokens."""
    size = tokens * alternatives * _BYTES_PER_ALTERNATIVE
    _check(f"logprobs={alternatives} for {tokens} tokens", size, "Lower logprobs or max_new_tokens.")


def check_tree(lengths: Iterable[int]) -> None:
    """Checks the tree of choices whose paths have these lengths. Each node is named by the path to it."""
    size = sum(length * (_BYTES_PER_NODE + 8 * length) for length in lengths)
    _check("Comparing these choices", size, "Give fewer or shorter ones.")


def planned_array(what: str, rows: int, width: int) -> Array:
    """Returns room for a float32 result, which counts in the memory plan for as long as the caller keeps it."""
    claim = MemoryClaim(what)
    try:
        claim.resize(rows * width * _FLOAT_BYTES)
    except TooLarge as error:
        raise TooLarge(f"{error} Pass fewer tokens, or let go of earlier results.") from None
    array = np.empty((rows, width), np.float32)
    weakref.finalize(array, claim.release)
    return array


def embedding_array(rows: int, width: int) -> Array:
    """Returns room for embeddings. Small ones are left out of the plan, since programs pass them at every turn."""
    if rows * width * _FLOAT_BYTES <= _ALWAYS_FITS:
        return np.empty((rows, width), np.float32)
    return planned_array(f"The embedding of {rows:,} tokens", rows, width)
