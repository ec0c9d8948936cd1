"""The image index on disks that fill and vanish, and after a power cut."""

import os
import shutil
import threading

import numpy as np
import pytest
from PIL import Image

from nano import Agent, ClipModel, NanoError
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
    assert len(passed) == 3 and "not answering" in node.runner.problem
    answers.set()
    agent.stop()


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
