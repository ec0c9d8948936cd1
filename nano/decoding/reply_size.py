"""Refuses options whose reply would need more memory than the plan has, before any of it is generated."""

from collections.abc import Iterable

from nano.device.memory import megabytes
from nano.device.shares import lendable_bytes
from nano.errors import TooLarge

_ALWAYS_FITS = 15_000_000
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
