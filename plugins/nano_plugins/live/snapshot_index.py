"""The server's own image index, which follows the snapshots of its event logs and incidents."""

import logging
import threading
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from nano.errors import InputError, NanoError, TooLarge
from nano.files import DiskError
from nano.model.clip import ClipModel
from nano.server.hub import Json
from nano_plugins.live.index_queue import IndexQueue
from nano_plugins.live.snapshot_sources import SnapshotSource
from nano_vision.catalog import DATABASE, Catalog, DamagedIndex
from nano_vision.index import ImageIndex, is_gone, open_anyway

logger = logging.getLogger(__name__)

_WIDENING = 8


class SnapshotIndex:
    """An index that is brought up to date a step at a time, by any thread.

    Until `open` it has no model. It then makes no file, and only notes what an index from an earlier run lacks.
    """

    def __init__(
        self, folder: Path, load_model: Callable[[], ClipModel], sources: Callable[[], Sequence[SnapshotSource]]
    ) -> None:
        self._folder = folder
        self._load_model = load_model
        self._sources = sources
        self._index: ImageIndex | None = None
        self._queue: IndexQueue | None = None
        self._lock = threading.Lock()
        self._unindexed: dict[Path, tuple[int, object]] = {}
        """While there is no index: for each source's folder, its snapshots so far and the bookmark after them."""
        self.pending = 0
        """How many snapshots were waiting at the last step."""

    @property
    def is_open(self) -> bool:
        return self._index is not None

    @property
    def exists(self) -> bool:
        return (self._folder / DATABASE).is_file()

    def open(self) -> None:
        """Loads the model, which may have to be fetched and built, and makes the index if need be."""
        model = self._load_model()
        with self._lock:
            if self._index is None:
                self._close_queue()
                self._index = open_anyway(self._folder, model)

    def _close_queue(self) -> None:
        if self._queue:
            self._queue.catalog.close()
        self._queue = None

    def _current_queue(self) -> IndexQueue | None:
        """Returns the queue of the database that is now in the folder, or None if only `open` could make one."""
        if self._index is not None:
            catalog = self._index.catalog
            if not self._queue or self._queue.catalog is not catalog:
                self._queue = IndexQueue(catalog)
            return self._queue
        if self._queue and (self._queue.catalog.is_damaged or not self._queue.catalog.is_in_place):
            self._close_queue()
        if not self._queue and self.exists:
            with suppress(DamagedIndex):
                self._queue = IndexQueue(Catalog(self._folder, create=False))
        return self._queue

    def _count_news(self) -> bool:
        has_more = False
        for source in self._sources():
            count, bookmark = self._unindexed.get(source.folder, (0, None))
            news = source.news(bookmark)
            self._unindexed[source.folder] = count + len(news.snapshots), news.bookmark
            has_more |= news.has_more
        self.pending = sum(count for count, _ in self._unindexed.values())
        return has_more

    def _queue_news(self, queue: IndexQueue) -> bool:
        has_more = False
        for source in self._sources():
            bookmark = queue.bookmark(source.folder)
            news = source.news(bookmark)
            if news.snapshots or news.bookmark != bookmark:
                queue.extend(source.folder, news.snapshots, news.bookmark)
            has_more |= news.has_more
        return has_more

    def _index_newest(self, queue: IndexQueue, model: ClipModel) -> None:
        snapshot = queue.newest()
        if snapshot is None:
            return
        try:
            queue.index(snapshot, model.embed_image)
        except TooLarge:  # The memory may come back.
            raise
        except (InputError, DiskError) as error:
            if not is_gone(str(snapshot)):
                if isinstance(error, DiskError):
                    raise
                logger.warning("Searches leave out %s. %s", snapshot, error)
            queue.forget([snapshot])

    def step(self) -> bool:
        """Looks for new and deleted snapshots, and indexes the newest that waits. Returns whether more can be done."""
        with self._lock:
            queue = self._current_queue()
            if queue is None:
                return self._count_news()
            try:
                queue.sweep()
                has_news = self._queue_news(queue)
                if self._index is not None and not has_news:
                    self._index_newest(queue, self._index.model)
            finally:
                self.pending = queue.count()
            return has_news or (self.is_open and self.pending > 0)

    def forget(self, snapshots: Sequence[Path]) -> None:
        """Removes snapshots from the index. If its disk refuses, a later step does, and no search shows them."""
        with self._lock, suppress(NanoError):
            if queue := self._current_queue():
                queue.forget(snapshots)

    def _results(self, matches: list[Json], count: int) -> list[Json]:
        """Describes the best matches. The events about one frame become one result."""
        sources = {source.folder: source for source in self._sources()}
        results: dict[object, Json] = {}
        lowest_score = None
        for match in matches:
            if len(results) >= count and match["score"] != lowest_score:
                break
            path = Path(match["path"])
            result = sources[path.parent].describe(path) if path.parent in sources else None
            if result is None:
                continue
            lowest_score = match["score"]
            key = path if "incident" in result else repr((result["source"], result["time"], match["score"]))
            if key in results:
                results[key]["events"] += result["events"]
            else:
                results[key] = result | {"score": match["score"]}
        for result in results.values():
            result.get("events", []).sort(key=lambda event: (event["date"], event["id"]))
        return list(results.values())[:count]

    def search(self, text: str, count: int) -> list[Json]:
        """Returns the best results. It looks further for as long as copies and deleted snapshots leave too few."""
        assert self._index is not None
        query = self._index.model.embed_text(text)
        wanted = _WIDENING * count
        while True:
            matches = self._index.catalog.search(query, wanted)
            results = self._results(matches, count)
            if len(matches) < wanted or (len(results) == count and matches[-1]["score"] < results[-1]["score"]):
                return results
            wanted *= _WIDENING
