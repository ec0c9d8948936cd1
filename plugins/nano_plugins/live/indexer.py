"""Decides when the server's snapshots are indexed, and tells the browsers how far that has got."""

import asyncio
import logging
import time
from collections.abc import Callable
from contextlib import suppress

from nano.builder.store import is_stored
from nano.device.memory import megabytes
from nano.device.plan import headroom
from nano.errors import NanoError
from nano.model.clip import parse_options
from nano.server.appliance import Appliance
from nano.server.graph import is_working
from nano.server.threads import Workers
from nano.weights.source import CheckpointSource
from nano_plugins.live.snapshot_index import SnapshotIndex

logger = logging.getLogger(__name__)

SETTLING_SECONDS = 60
"""How long after the start the default model waits, so that cameras and other models have claimed their memory."""
SPARE_BYTES = 1_500_000_000
"""The room that the memory plan must have for the default model to load unasked. It takes about a quarter of that."""
IDLE_SECONDS = 2
FIRST_RETRY_SECONDS = 5
LAST_RETRY_SECONDS = 3600
CATCH_UP_SECONDS = 3
_LONGEST_YIELD = 9
"""While other work goes on, a step is followed by a pause of so many times its length."""
_POLL_SECONDS = 0.05


def reason_to_wait(appliance: Appliance, seconds_up: float) -> str | None:
    """Returns why the default embedding model should not be loaded unless somebody searches, or None if it may be."""
    name = str(appliance.embedding_name)
    recipe = parse_options(appliance.choice.machine_options).recipe
    if not is_stored(CheckpointSource.parse(name), recipe):
        return f"The first search fetches and builds {name}. From then on, snapshots are indexed in the background."
    if seconds_up < SETTLING_SECONDS:
        return "Indexing begins a minute after the server's start, or with a search."
    if headroom()[0] < SPARE_BYTES:
        return f"Less than {megabytes(SPARE_BYTES)} of memory is to spare, so only a search loads {name}."
    return None


class Indexer:
    """Works on a snapshot index in the background, in the time that cameras and chats leave."""

    def __init__(self, appliance: Appliance, index: SnapshotIndex, hesitate: Callable[[float], str | None]) -> None:
        """`hesitate` takes the seconds since the start, and returns any reason not to load the model unasked."""
        self._appliance = appliance
        self.index = index
        self._hesitate = hesitate
        self._worker = Workers(1)
        self._started = time.monotonic()
        self._is_asked_for = False
        self._searched = asyncio.Event()
        self._problem: str | None = None

    def _show(self, state: str, note: str | None = None) -> None:
        message = {"type": "indexing", "state": state, "pending": self.index.pending, "note": note}
        self._appliance.hub.push("live", message, ("indexing",))

    def _show_failure(self, error: NanoError) -> None:
        if str(error) != self._problem:
            logger.warning("Snapshots are not being indexed. %s", error)
        self._problem = str(error)
        self._show("failed", self._problem)

    async def _open(self) -> None:
        self._show("loading")
        await self._appliance.embedding_worker.run(self.index.open)

    async def _round(self) -> bool:
        """Takes one step, and loads the model if that is due. Returns whether there is more to do now."""
        has_more = await self._worker.run(self.index.step)
        reason = None
        if self.index.pending and not self.index.is_open:
            seconds_up = time.monotonic() - self._started
            reason = None if self._is_asked_for else await self._worker.run(lambda: self._hesitate(seconds_up))
            if reason is None:
                await self._open()
                self._problem = None
                return True
        if reason:
            self._show("waiting", reason)
        else:
            self._show("indexing" if self.index.pending else "idle")
        self._problem = None
        return has_more

    async def _give_way(self, step_seconds: float) -> None:
        """Waits until nothing else is at work. A device that always is still gives indexing a tenth of its time."""
        deadline = time.monotonic() + _LONGEST_YIELD * step_seconds
        await asyncio.sleep(step_seconds / 2)
        while time.monotonic() < deadline and is_working(self._appliance):
            await asyncio.sleep(min(_POLL_SECONDS, step_seconds))

    async def _rest(self, seconds: float) -> None:
        with suppress(asyncio.TimeoutError):
            await asyncio.wait_for(self._searched.wait(), seconds)
        self._searched.clear()

    async def run(self) -> None:
        retry_seconds = FIRST_RETRY_SECONDS
        while True:
            began = time.monotonic()
            was_open = self.index.is_open
            try:
                has_more = await self._round()
            except NanoError as error:
                self._show_failure(error)
                await self._rest(retry_seconds)
                retry_seconds = min(2 * retry_seconds, LAST_RETRY_SECONDS)
                continue
            retry_seconds = FIRST_RETRY_SECONDS
            if not has_more:
                await self._rest(IDLE_SECONDS)
            elif was_open == self.index.is_open:  # The minutes that a model took to load earn no pause.
                await self._give_way(time.monotonic() - began)

    def _catch_up(self) -> None:
        deadline = time.monotonic() + CATCH_UP_SECONDS
        with suppress(NanoError):  # The background's next round shows it, and what is indexed can still be searched.
            while self.index.step() and time.monotonic() < deadline:
                pass

    async def prepare_search(self) -> bool:
        """Loads the model, and spends a moment on the newest snapshots. Returns False if there is nothing to search."""
        if not self.index.is_open:
            if not await self._appliance.workers.run(lambda: self.index.exists):
                await self._worker.run(self._catch_up)
                if not self.index.pending and not self.index.is_open:  # The background may have been quicker.
                    return False
            self._is_asked_for = True
            try:
                await self._open()
            except NanoError as error:
                self._show_failure(error)
                raise
        await self._worker.run(self._catch_up)
        self._searched.set()
        return True
