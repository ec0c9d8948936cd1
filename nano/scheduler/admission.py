"""Which jobs get the cache's pages. Integers only."""

from collections.abc import Sequence
from typing import NamedTuple


class Claim(NamedTuple):
    pages: int
    """With those that it shares, since a step's page tables list them for each sequence and have no more room."""
    running: bool
    pinned: bool = False
    """If it must not be interrupted once it runs. Its `pages` are then all that it can ever need."""


def share_out(claims: Sequence[Claim], pages: int, seats: int) -> list[bool]:
    """Whether each claim is granted. They come oldest first.

    A small job may pass a large one that has no room yet, but gives way once it has. So the oldest always finishes.
    """
    granted = [claim.running and claim.pinned for claim in claims]
    pages -= sum(claim.pages for claim, kept in zip(claims, granted, strict=True) if kept)
    taken, passing = sum(granted), False
    for number, claim in enumerate(claims):
        if granted[number]:
            continue
        # A newcomer leaves each of the others a page to grow into, or it would soon be put out again.
        needed = claim.pages + (0 if claim.running else taken)
        if needed <= pages and taken < seats and not (claim.pinned and passing):
            granted[number], pages, taken = True, pages - claim.pages, taken + 1
        else:
            passing = True
    return granted
