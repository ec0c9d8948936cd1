"""Reference counts for a fixed number of pages."""

from collections.abc import Iterable


class PagePool:
    """Hands out page numbers. A page is free again once the last sequence that shares it has released it."""

    def __init__(self, pages: int) -> None:
        self._references = [0] * pages
        self._free = list(reversed(range(pages)))

    @property
    def free(self) -> int:
        return len(self._free)

    def references(self, page: int) -> int:
        return self._references[page]

    def allocate(self) -> int:
        page = self._free.pop()
        self._references[page] = 1
        return page

    def retain(self, pages: Iterable[int]) -> None:
        for page in pages:
            self._references[page] += 1

    def release(self, pages: Iterable[int]) -> None:
        for page in pages:
            self._references[page] -= 1
            if self._references[page] == 0:
                self._free.append(page)
