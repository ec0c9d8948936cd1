"""The pages of the layers with a sliding window, which need only a sequence's latest rows.

Those layers have a smaller pool of their own. Each page of the KV cache either has a *window page* from that pool,
with those layers' part of the same rows, or has lost it. So sequences that share a page share its window page too.
A sequence can go on from any length at which all the pages in the window before it still have theirs.
"""

from collections.abc import Iterable

from nano.arrays import ceil_div
from nano.cache.pages import PagePool
from nano.cache.sequence import Sequence

LOST = 0
"""The window page that stands in for every lost one. Attention may read it, but only where it masks the result."""
_FULL_WINDOWS = 2
"""The pool has room for so many sequences that fill their window. Shorter ones take less."""


def _pages_in_window(window: int, page_size: int) -> int:
    """Returns the most pages that a sequence holds on to, besides those of a step's new rows."""
    return ceil_div(window, page_size) + 2


def _reserved_pages(step_rows: int, page_size: int) -> int:
    """Returns the pages that no job may claim: those of a step's rows, the source of a copy, and LOST."""
    return ceil_div(step_rows, page_size) + 2


def window_pool_size(window: int, step_rows: int, page_size: int) -> int:
    return _FULL_WINDOWS * (_pages_in_window(window, page_size) + 1) + _reserved_pages(step_rows, page_size)


class WindowPages:
    """Says which window page each page has. The engine reads that, and the prefix cache changes it."""

    def __init__(self, window: int, pages: int, step_rows: int, page_size: int) -> None:
        self.window = window
        self._page_size = page_size
        size = window_pool_size(window, step_rows, page_size)
        self.claimable = size - _reserved_pages(step_rows, page_size)
        """The window pages that admission may promise to jobs."""
        self.of_page = [page + 1 if page + 1 < size else LOST for page in range(pages)]
        self._owners = dict.fromkeys(range(size - 1))
        """The pages that have a window page, with the least recently used first."""
        self._unused: list[int] = []

    def claim(self, pages: int) -> int:
        """Returns the most window pages that a job with so many pages holds between two steps."""
        return min(pages + 1, _pages_in_window(self.window, self._page_size))

    def in_window(self, sequence: Sequence, length: int) -> list[int]:
        """Returns the pages of the earlier rows that the row after the first `length` sees."""
        return sequence.pages[self._first_page(length) : ceil_div(length, self._page_size)]

    def usable_length(self, sequence: Sequence, length: int) -> int:
        """Returns the greatest length, up to `length`, from which the sequence can go on."""
        for index in reversed(range(ceil_div(length, self._page_size))):
            if index < self._first_page(length):
                break
            if self.of_page[sequence.pages[index]] == LOST:
                length = index * self._page_size
        return length

    def touch(self, pages: Iterable[int]) -> None:
        for page in pages:
            if page in self._owners:
                self._owners[page] = self._owners.pop(page)

    def attach(self, page: int, pool: PagePool, active: Iterable[Sequence], source: int | None = None) -> None:
        """Gives a page that is about to be written a window page, if it has none.

        That is one of a free page, or else the least recently used that no active sequence needs.
        `source` is a page that is about to be copied, and so must keep its own.
        """
        if page in self._owners:
            return self.touch([page])
        if not self._unused:
            needed = {each for sequence in active for each in sequence.pages[self._first_page(len(sequence)) :]}
            spare = [owner for owner in self._owners if owner not in needed and owner != source]
            self.detach(min(spare, key=lambda owner: pool.references(owner) > 0))
        self.of_page[page] = self._unused.pop()
        self._owners[page] = None

    def detach(self, page: int) -> None:
        """Takes a page's window page away, if it has one."""
        if page in self._owners:
            self._unused.append(self.of_page[page])
            self.of_page[page] = LOST
            del self._owners[page]

    def _first_page(self, length: int) -> int:
        return max(length - self.window + 1, 0) // self._page_size
