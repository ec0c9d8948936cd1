"""Decides which jobs get pages of the KV cache for the next step. It deals in numbers only."""

import math
from typing import NamedTuple

PATIENCE = 5.0
"""A low-priority job waits at least this many seconds for pages before it is promoted."""


class Claim(NamedTuple):
    """What one job asks for."""

    pages: int
    """Pages that the job shares with others count too, because a step's page tables list them once for each job."""
    running: bool
    """Whether the job has pages already. If so, denying the claim preempts it."""
    pinned: bool = False
    """Whether the job must keep running once it has started. If so, `pages` is the most that it can ever need."""


def grant(claims: list[Claim], total_pages: int, max_sequences: int) -> list[bool]:
    """Returns whether each claim is granted. The claims come in order of precedence.

    A small job may pass a large one that does not fit yet, and is preempted once the large one does.
    The first job therefore always finishes.
    """
    granted = [claim.running and claim.pinned for claim in claims]
    admitted = sum(granted)
    free_pages = total_pages - sum(claim.pages for claim in claims if claim.running and claim.pinned)
    any_denied = False
    for index, claim in enumerate(claims):
        if granted[index]:
            continue
        # A new job must leave each admitted job a page to grow into, or it would soon be preempted.
        headroom = 0 if claim.running else admitted
        fits = claim.pages + headroom <= free_pages and admitted < max_sequences
        # A pinned job may not pass another, because it could not be preempted for it later.
        if fits and not (claim.pinned and any_denied):
            granted[index] = True
            free_pages -= claim.pages
            admitted += 1
        else:
            any_denied = True
    return granted


class Aging:
    """Promotes the oldest low-priority request once it has waited too long for pages.

    Without this, cameras that never pause would shut out for ever a request that needs the whole cache.
    A promoted request is admitted as if it had high priority, until it ends. No other is then promoted for `weight`
    times as long as that took, so that a stream of large requests cannot shut out the cameras either.
    A request is known here by its `arrival`.
    """

    def __init__(self, weight: float) -> None:
        self.promoted: int | None = None
        self._weight = weight
        self._promoted_at = 0.0
        self._no_promotion_before = -math.inf
        self._oldest: int | None = None
        self._waited = 0.0
        """How long the oldest request has been denied, in all."""
        self._denied_at: float | None = None
        """The time of the previous observation, if the oldest request was denied then."""

    def observe(self, oldest: int | None, is_denied: bool, now: float) -> None:
        """Takes the oldest low-priority request, if there is one, and whether admission has just denied it."""
        if oldest != self._oldest:
            self._end_promotion(now)
            self._oldest = oldest
            self._waited = 0.0
        elif self._denied_at is not None:
            self._waited += now - self._denied_at
        self._denied_at = now if is_denied else None
        if self.promoted is None and self._waited >= PATIENCE and now >= self._no_promotion_before:
            self.promoted = oldest
            self._promoted_at = now

    def _end_promotion(self, now: float) -> None:
        if self.promoted is not None:
            self._no_promotion_before = now + self._weight * (now - self._promoted_at)
            self.promoted = None
