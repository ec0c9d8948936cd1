"""The server's index of snapshots: what is embedded, when, and at what cost. It runs the Live feature in process."""

import asyncio
import json
import shutil
import sqlite3
import time
from contextlib import asynccontextmanager
from dataclasses import replace
from functools import wraps
from urllib.parse import quote

import numpy as np
import pytest

from nano import ClipModel, NanoError
from nano.errors import ModelError
from nano.server.appliance import Appliance
from nano.server.guard import Access
from nano.server.hub import Call, Client
from nano.server.models import ModelChoice
from nano_plugins.incidents.record import Incident, new_id
from nano_plugins.incidents.store import IncidentStore
from nano_plugins.live import indexer
from nano_plugins.live.search import Search
from nano_plugins.live.timeline import Timeline
from nano_vision.frame import Frame
from nano_vision.index import ImageIndex
from tests.support.events import noise_jpeg, write_event

QUERY = "a red door"


def in_a_loop(test):
    return wraps(test)(lambda *arguments, **keys: asyncio.run(test(*arguments, **keys)))


@pytest.fixture(scope="module")
def clip(tiny_clip_folder):
    with ClipModel.from_pretrained(tiny_clip_folder) as model:
        yield model


class Device:
    """A server's state folder, with a record of what its embedding model has been asked to do."""

    def __init__(self, folder, clip, monkeypatch):
        self.folder, self.events, self.clip = folder, folder / "events", clip
        self.index_folder = folder / "index" / quote(clip.name, safe="")[-200:]
        self.embedded, self.loads, self.failure = [], 0, None
        embed = clip.embed_image
        self.score = lambda jpeg: float(embed(jpeg) @ clip.embed_text(QUERY))
        monkeypatch.setattr(clip, "embed_image", lambda image: self.embedded.append(image) or embed(image))

    def _load(self):
        self.loads += 1
        if self.failure:
            raise ModelError(self.failure)
        return self.clip

    def add_events(self, jpegs, first=0, prompts=1):
        for number in range(len(jpegs) * prompts):
            record = {"source": "door", "time": first + number // prompts, "text": f"answer {number % prompts}"}
            write_event(self.events, first + number, record, jpegs[number // prompts])

    def entries(self):
        with ImageIndex(self.index_folder, self.clip, create=False) as index:
            return sorted(path.rpartition("/")[2] for path in index.catalog.stamps())

    @asynccontextmanager
    async def serving(self, model="named", graph=None):
        """`model` says how --embedding-model was given: "named", "default" or "none"."""
        choice = ModelChoice("unused", {}, {})
        name = None if model == "none" else self.clip.name
        graph = graph and choice.open_graph(graph)
        self.appliance = appliance = Appliance(choice, name, graph, self.folder, Access(None, "127.0.0.1", ()))
        appliance.embedding_model = self._load
        appliance.preparations += [self._load] if model == "named" else []
        appliance.hub.add_topic("live")
        self.timeline = Timeline(appliance)
        Search(appliance, self.timeline)
        self.shown = []
        push = appliance.hub.push
        appliance.hub.push = lambda topic, message, *slot: (self.shown.append(message), push(topic, message, *slot))
        appliance._start_graph()
        appliance.ready = True
        (chore,) = (asyncio.create_task(chore()) for chore in appliance.chores)
        try:
            yield
        finally:
            chore.cancel()
            for node in (appliance.nodes | appliance.own_nodes).values():
                node.stop()

    async def ask(self, kind, **keys):
        return await self.appliance.hub._handlers[kind](Call(Client(), None), **keys)

    async def search(self):
        return await self.ask("live.search", text=QUERY)

    async def shows(self, state, times=1):
        """Waits until a round that begins from now on has ended in that state."""
        self.shown.clear()
        deadline = time.monotonic() + 60
        while len(found := [each for each in self.shown if each.get("state") == state]) < times + (state == "idle"):
            assert time.monotonic() < deadline, self.shown[-3:]
            await asyncio.sleep(0.002)
        return found[-1]


@pytest.fixture
def device(tmp_path, clip, monkeypatch):
    monkeypatch.setattr(indexer, "IDLE_SECONDS", 0.002)
    monkeypatch.setattr("nano_plugins.live.search.default_folder", lambda: tmp_path / "incidents")
    return Device(tmp_path, clip, monkeypatch)


@in_a_loop
async def test_the_first_search_finds_the_oldest_of_200_events_and_a_restart_embeds_nothing(device, monkeypatch):
    monkeypatch.setattr(indexer, "CATCH_UP_SECONDS", 0)
    jpegs = sorted(map(noise_jpeg, range(50)), key=device.score, reverse=True)
    device.add_events(jpegs, prompts=4)
    async with device.serving():
        await device.shows("idle")
        progress = [each["pending"] for each in device.shown if each["state"] == "indexing"]
        assert progress == sorted(progress, reverse=True) and progress[0] > 190
        assert device.embedded == jpegs[::-1], "each frame once, newest first"
        found = await device.search()
    assert found["pending"] == 0
    assert [result["time"] for result in found["results"]] == list(range(12))
    assert [result["score"] for result in found["results"]] == pytest.approx(
        list(map(device.score, jpegs[:12])), abs=2e-3
    )
    assert [event["id"] for event in found["results"][0]["events"]] == [f"answers/{number}" for number in range(4)]

    device.embedded.clear()
    device.loads = 0
    async with device.serving("default"):
        await device.shows("idle")
        assert device.loads == 0, "there is nothing to index"
        assert await device.search() == found
    assert device.embedded == []


@in_a_loop
async def test_a_round_and_a_start_cost_the_same_however_much_is_indexed(device, monkeypatch):
    async def database_work(length):
        """Counts the instructions that SQLite runs from a start until one more event has been indexed."""
        device.add_events([noise_jpeg(0)] * length)
        async with device.serving():
            await device.shows("idle")
        device.add_events([noise_jpeg(length)], first=length)
        work, connect = [], sqlite3.connect

        def counted(*arguments, **keys):
            connection = connect(*arguments, **keys)
            connection.set_progress_handler(lambda: work.append(1), 1)
            return connection

        with monkeypatch.context() as patch:
            patch.setattr(sqlite3, "connect", counted)
            patch.setattr(indexer, "IDLE_SECONDS", 60)
            async with device.serving():
                while not any(each["state"] == "idle" for each in device.shown):
                    await asyncio.sleep(0.002)
        assert device.embedded[-1] == noise_jpeg(length)
        return len(work)

    monkeypatch.setattr("nano_plugins.live.index_queue._SWEPT_AT_ONCE", 5)
    assert await database_work(10) == await database_work(60)


@in_a_loop
async def test_an_index_of_the_first_release_is_kept(device):
    device.add_events([noise_jpeg(number) for number in range(3)])
    with ImageIndex(device.index_folder, device.clip) as index:
        for path in sorted(device.events.glob("*.jpg"))[1:]:
            index.add_photo(path)
    device.embedded.clear()
    async with device.serving():
        await device.shows("idle")
        assert len((await device.search())["results"]) == 3
    assert device.embedded == [noise_jpeg(0)]


@in_a_loop
async def test_the_index_follows_a_log_that_loses_events_or_is_made_anew(device):
    device.add_events([noise_jpeg(number) for number in range(4)])
    device.events.joinpath("event-000000000002.jpg").write_bytes(b"cut off by a power cut")
    async with device.serving():
        await device.shows("idle")
        await device.ask("live.delete_event", event="answers/3")
        assert device.entries() == ["event-000000000000.jpg", "event-000000000001.jpg"]
        device.timeline.logs["answers"].files.delete_oldest()
        await device.shows("idle")
        assert device.entries() == ["event-000000000001.jpg"]
        for event in ("other/1", "../answers/1", "answers/x"):
            with pytest.raises(NanoError, match=r"event log|not the id"):
                await device.ask("live.delete_event", event=event)

    shutil.rmtree(device.events)
    device.add_events([noise_jpeg(10), noise_jpeg(11)])
    async with device.serving():
        await device.shows("idle")
        scores = [result["score"] for result in (await device.search())["results"]]
    assert scores == pytest.approx(sorted((device.score(noise_jpeg(n)) for n in (10, 11)), reverse=True), abs=2e-3)


@in_a_loop
async def test_an_incident_is_indexed_when_it_has_ended_and_until_it_is_deleted(device):
    store = IncidentStore(device.folder / "incidents")
    visit, later = (Incident(new_id(date), "visitor", "door", date, 5.0, 5.0) for date in (1e9, 1e3))
    store.put(visit, noise_jpeg(0))
    store.put(replace(later, end=6.0), noise_jpeg(1))
    async with device.serving():
        await device.shows("idle")
    assert device.embedded == [noise_jpeg(1)]

    store.put(replace(visit, end=9.0, description="A man."), noise_jpeg(2))
    async with device.serving():
        await device.shows("idle")
        assert device.embedded == [noise_jpeg(1), noise_jpeg(2)]
        store.delete(later.id)
        (result,) = (await device.search())["results"]
        assert result["incident"] == {"id": visit.id, "rule": "visitor", "description": "A man."}
        assert (result["snapshot"], result["date"]) == (f"/incidents/{visit.id}.jpg", 1e9)
        await device.shows("idle")
    assert device.entries() == [f"{visit.id}.jpg"]


@in_a_loop
async def test_the_default_model_loads_unasked_only_if_it_is_built_and_memory_is_to_spare(device, monkeypatch):
    device.add_events([noise_jpeg(0)])
    monkeypatch.setattr(indexer, "SPARE_BYTES", 10**15)
    async with device.serving("default"):
        with monkeypatch.context() as patch:
            patch.setenv("NANO_HOME", str(device.folder / "another home"))
            assert "The first search fetches" in (await device.shows("waiting", 2))["note"]
        assert "a minute after" in (await device.shows("waiting", 2))["note"]
        monkeypatch.setattr(indexer, "SETTLING_SECONDS", 0)
        shown = await device.shows("waiting", 2)
        assert "memory" in shown["note"] and shown["pending"] == 1
        assert device.loads == 0 and not device.index_folder.exists()
        monkeypatch.setattr(indexer, "SPARE_BYTES", 0)
        await device.shows("idle")
    assert device.embedded == [noise_jpeg(0)]


@in_a_loop
async def test_a_model_that_cannot_load_is_shown_and_tried_ever_more_rarely(device, monkeypatch):
    pauses, rest = [], indexer.Indexer._rest
    monkeypatch.setattr(indexer.Indexer, "_rest", lambda self, seconds: pauses.append(seconds) or rest(self, 0.002))
    device.add_events([noise_jpeg(0)])
    device.failure = "Cannot download it."
    async with device.serving("default"):
        with pytest.raises(NanoError, match="Cannot download"):
            await device.search()
        assert (await device.shows("failed", 13))["note"] == "Cannot download it."
        assert [pause for pause in pauses if pause > 1][:12] == [min(5 * 2**n, 3600) for n in range(12)]
        device.failure = None
        await device.shows("idle")
    assert device.embedded == [noise_jpeg(0)]


@in_a_loop
async def test_no_model_loads_when_it_is_turned_off_or_there_is_nothing_to_search(device):
    async with device.serving("default"):
        assert await device.search() == {"results": [], "pending": 0}
    device.add_events([noise_jpeg(0)])
    async with device.serving("none"):
        assert "--embedding-model none" in (await device.shows("off"))["note"]
        with pytest.raises(NanoError, match="--embedding-model none"):
            await device.search()
    assert device.loads == 0 and not device.index_folder.exists()


@pytest.mark.parametrize(("is_working", "expected"), [(False, 0.5), (True, 9)])
@in_a_loop
async def test_indexing_gives_way_to_other_work_but_not_for_ever(is_working, expected, monkeypatch):
    class Clock:
        now = 0.0
        monotonic = staticmethod(lambda: Clock.now)

        @staticmethod
        async def sleep(seconds):
            Clock.now += seconds

    worker = indexer.Indexer(None, None, None)
    monkeypatch.setattr(indexer, "is_working", lambda appliance: is_working)
    monkeypatch.setattr(indexer, "time", Clock)
    monkeypatch.setattr(indexer, "asyncio", Clock)
    await worker._give_way(step_seconds=1.0)
    assert Clock.now == pytest.approx(expected, abs=0.1)


@in_a_loop
async def test_a_graphs_own_index_is_searched_and_deleted_from(device, tmp_path):
    nodes = {
        "webcam": {"type": "BrowserCamera"},
        "index": {"type": "ClipIndex", "index": str(tmp_path / "frames"), "model": device.clip.name},
        "log": {"type": "EventLog", "folder": str(device.events)},
    }
    (graph := tmp_path / "graph.json").write_text(
        json.dumps({"version": 1, "nodes": nodes, "edges": ["webcam -> index -> log"]})
    )
    device.add_events([noise_jpeg(0)])
    with ImageIndex(tmp_path / "frames", device.clip) as index:
        for number in range(3):
            index.add_frame(Frame(np.full((20, 20, 3), 90 * number, np.uint8), "door", number, float(number)))
    incident = Incident(new_id(1e9), "visitor", "door", 1e9, 7.0, 7.0, end=8.0)
    IncidentStore(tmp_path / "incidents").put(incident, noise_jpeg(1))
    async with device.serving("default", graph):
        results = {result["time"]: result for result in (await device.search())["results"]}
        assert results.keys() == {0, 1, 2, 7} and device.loads == 0
        await device.ask("live.delete_event", event="log/0")
        await device.ask("live.delete_frame", frame=results[1]["frame"])
        assert {result["time"] for result in (await device.search())["results"]} == {2, 7}
        device.appliance.nodes["index"].index.model.close()
    assert [path.name for path in tmp_path.glob("frames/frames/*")] == [results[2]["snapshot"].rpartition("/")[2]]
