"""The image index on disks that fill and vanish, and after a power cut."""

import gc
import os
import shutil
import threading

import numpy as np
import pytest
from PIL import Image

from nano import Agent, ClipModel, NanoError
from nano.device import plan, shares
from nano.graph.agent import allow_late_nodes
from nano_plugins import ClipIndex
from nano_plugins.nodes import clip as clip_nodes
from nano_vision.frame import Frame
from nano_vision.index import ImageIndex
from tests.support.disks import small_disk


@pytest.fixture(scope="module")
def clip(tiny_clip_folder):
    with ClipModel(tiny_clip_folder, threads=1) as model:
        yield model


@pytest.fixture
def disk(tmp_path):
    with small_disk(tmp_path / "disk") as mounted:
        yield mounted


def frame(number):
    return Frame(
        np.random.default_rng(number).integers(0, 256, (120, 160, 3), np.uint8), "door", number, number, 0, True
    )


def add(index, numbers):
    for number in numbers:
        index.add_frame(frame(number))


def found(index):
    results = [each for each in index.search("anything", count=1000) if "time" in each]
    assert {each["path"] for each in results} == set(map(str, (index.path / "frames").iterdir()))
    return sorted(each["time"] for each in results)


@pytest.mark.parametrize("what", ["blocks", "inodes"])
def test_a_full_disk_costs_the_oldest_frames_and_no_photo(clip, disk, tmp_path, what):
    Image.new("RGB", (32, 32)).save(tmp_path / "photo.png")
    with ImageIndex(disk.path / "index", clip) as index:
        index.add_photo(tmp_path / "photo.png")
        add(index, range(50))
    disk.fill(what)
    with ImageIndex(disk.path / "index", clip) as index:
        add(index, range(50, 80))
        kept = found(index)
        assert kept == list(range(80 - len(kept), 80)) and 30 <= len(kept) <= 50
        assert len(index) == len(kept) + 1


@pytest.mark.parametrize("trouble", ["blocks", "inodes", "read-only"])
def test_the_node_starts_without_its_disk_passes_its_input_on_and_recovers(clip, disk, trouble):
    disk.fill(trouble)
    node, passed = ClipIndex(str(disk.path / "index"), clip), []
    agent = Agent(node.add(passed.append)).start()
    for number in range(6):
        if number == 3:
            assert "Cannot use the image index" in node.runner.problem
            disk.free()
        node(frame(number))
        assert agent.wait(60)
    assert len(passed) == 6 and found(node.index) == [3, 4, 5] and node.runner.problem is None
    agent.stop()


def test_the_node_does_not_wait_for_a_disk_that_hangs(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(clip_nodes, "_WAIT_SECONDS", 0.05)
    answers = threading.Event()
    monkeypatch.setattr(os, "fsync", lambda descriptor: answers.wait())
    node, passed = ClipIndex(str(tmp_path), clip), []
    agent = Agent(node.add(passed.append)).start()
    for number in range(3):
        node(frame(number))
        assert agent.wait(60)
    assert len(passed) == 3 and "not keeping up" in node.runner.problem
    answers.set()
    agent.stop()


def test_a_burst_of_live_answers_does_not_wait_for_a_disk_that_hangs(clip, tmp_path, monkeypatch):
    monkeypatch.setattr(clip_nodes, "_WAIT_SECONDS", 600)
    answers = threading.Event()
    node, passed = ClipIndex(str(tmp_path), clip), []
    agent = Agent(node.add(passed.append)).start()
    monkeypatch.setattr(os, "fsync", lambda descriptor: answers.wait())
    for number in range(12):
        node({"n": number}, frame=frame(number), timestamp=number)
    assert agent.wait(60) and [answer["n"] for answer in passed] == list(range(12))
    answers.set()
    agent.stop()


def test_a_file_in_place_of_the_folder_is_refused_in_a_live_graph_too(clip):
    allow_late_nodes(agent := Agent(ClipIndex(__file__, clip)))
    with pytest.raises(NanoError, match="Cannot use the image index"):
        agent.start()


def test_the_vectors_are_in_the_memory_plan_and_a_search_works_without_room(clip, tmp_path, monkeypatch, caplog):
    def planned():
        return sum(share.size for share in plan.committed_shares() if share.name == "image index")

    gc.collect()
    before = planned()
    with ImageIndex(tmp_path, clip) as index:
        add(index, range(3))
        assert len(found(index)) == 3 and planned() - before == 3 * (8 + len(clip.embed_text("a")))
        add(index, [3])
        monkeypatch.setattr(shares.MemoryClaim, "try_resize", lambda claim, size: False)
        assert len(found(index)) == 4 and "memory plan has no room" in caplog.text
    assert planned() == before


def test_an_index_follows_its_folder(clip, tmp_path):
    with ImageIndex(tmp_path / "index", clip) as index:
        add(index, range(3))
        shutil.rmtree(index.path)
        add(index, [3])
    with ImageIndex(tmp_path / "index", create=False) as index:
        assert found(index) == [3]


DAMAGE = {
    "empty": lambda data: b"",
    "zeros": lambda data: bytes(len(data)),
    "cut off": lambda data: data[:5000],
    "cut off in its header": lambda data: data[:9],
    "zeros after a page": lambda data: data[:4096].ljust(len(data), b"\0"),
}


@pytest.mark.parametrize("damage", DAMAGE)
def test_a_damaged_index_is_set_aside_with_its_frames(clip, tmp_path, damage, caplog):
    with ImageIndex(tmp_path, clip) as index:
        add(index, range(3))
    database = tmp_path / "index.sqlite"
    database.write_bytes(DAMAGE[damage](database.read_bytes()))
    with ImageIndex(tmp_path, clip) as index:
        add(index, [3])
        assert found(index) == [3]
    assert len(list((tmp_path / "frames.damaged").iterdir())) == 3 and "made anew" in caplog.text


def test_damage_that_shows_later_is_set_aside_too(clip, tmp_path):
    with ImageIndex(tmp_path, clip) as index:
        add(index, range(3))
    database = tmp_path / "index.sqlite"
    database.write_bytes(database.read_bytes()[:8192].ljust(database.stat().st_size, b"\0"))
    with ImageIndex(tmp_path, clip) as index:
        with pytest.raises(NanoError, match="malformed"):
            add(index, [3])
        add(index, [4])
        assert found(index) == [4]


def test_the_node_starts_on_a_database_of_garbage(clip, tmp_path):
    (tmp_path / "index.sqlite").write_text("garbage" * 100)
    Agent(ClipIndex(str(tmp_path), clip)).start().stop()
    assert (tmp_path / "index.sqlite.damaged").read_text() == "garbage" * 100
