"""Recordings, as the ffmpeg program reads them."""

import itertools
import json
import os
import shutil
import subprocess
import sys

import numpy as np
import pytest

from nano import Agent, NanoError
from nano.graph.testing import run_plugin
from nano_llm.plugins.recording import Recording
from nano_plugins import VideoOutput
from nano_vision import recorder as recorders
from nano_vision.frame import Frame
from nano_vision.recorder import Recorder
from nano_vision.video_writer import VideoWriter, encoder_bytes
from tests.support.appliance import eventually
from tests.support.disks import small_disk
from tests.support.tools import require_program

NOISE = np.random.default_rng(0).integers(0, 256, (7, 96, 128, 3), np.uint8)
BITS = 12
both_containers = pytest.mark.parametrize("suffix", ["mp4", "mkv"])


@pytest.fixture
def disk(tmp_path, monkeypatch):
    monkeypatch.setattr(recorders, "_RETRY_SECONDS", 0)
    with small_disk(tmp_path / "disk") as mounted:
        yield mounted


def picture(number):
    """Noise, which takes about 10 kB a frame, under a strip that spells the number in binary."""
    pixels = NOISE[number % 7].copy()
    pixels[:16] = 0
    for bit in range(BITS):
        pixels[:16, 8 * bit : 8 * bit + 8] = 255 * (number >> bit & 1)
    return pixels


def camera(number, source="door"):
    return Frame(picture(number), source, number, 0.0, arrival=number / 10, live=True)


def decode(*paths, size=(96, 128)):
    """Returns the files' frames in grey, and fails on any complaint."""
    inputs = [argument for path in paths for argument in ("-i", path)]
    joined = ["-filter_complex", f"concat=n={len(paths)},settb=1/10,setpts=N", "-fps_mode", "passthrough"]
    command = [require_program("ffmpeg"), "-v", "error", *inputs, *joined, "-f", "rawvideo", "-pix_fmt", "gray", "-"]
    result = subprocess.run(command, capture_output=True, check=True)
    assert not result.stderr
    return np.frombuffer(result.stdout, np.uint8).reshape(-1, *size)


def numbers(*paths):
    return ((decode(*paths)[:, 8, 4 : 8 * BITS : 8] > 128) @ (1 << np.arange(BITS))).tolist()


def times(path):
    require_program("ffmpeg")
    command = ["ffprobe", "-v", "error", "-show_entries", "packet=pts_time", "-of", "json", path]
    packets = json.loads(subprocess.run(command, capture_output=True).stdout).get("packets", [])
    return [float(packet["pts_time"]) for packet in packets]


def series(folder):
    return sorted(folder.glob("door*"), key=lambda path: (len(path.name), path.name))


def record(path, frames, **options):
    run_plugin(VideoOutput(str(path), **options), frames)


@both_containers
def test_each_start_records_to_a_new_file(tmp_path, suffix):
    for start in (0, 20, 40):
        record(tmp_path / "new" / f"door.{suffix}", map(camera, range(start, start + 20)))
    files = series(tmp_path / "new")
    assert [path.stem for path in files] == ["door", "door-000002", "door-000003"]
    assert numbers(*files) == list(range(60))


@both_containers
def test_segments_keep_within_the_quota_across_restarts_and_spare_other_files(tmp_path, suffix):
    path = tmp_path / f"door.{suffix}"
    record(path, map(camera, range(30)), quota="1MB")
    # One is the recorder's own under another number, and one is another recorder's first file.
    others = [shutil.copy(path, tmp_path / f"door-000900.{suffix}"), tmp_path / f"door-000008.{suffix}"]
    record(others[1], map(camera, range(3)))
    others.append(tmp_path / f"door-000009.{suffix}")
    others[-1].write_text("precious")
    before = [each.read_bytes() for each in others]
    for start in (30, 130):
        for age, each in enumerate(series(tmp_path)):  # The clock starts earlier at each boot.
            os.utime(each, (1000 - age, 1000 - age))
        record(path, map(camera, range(start, start + 100)), quota="1MB")
    own = [each for each in series(tmp_path) if each not in others]
    assert 0.8e6 < sum(each.stat().st_size for each in own) <= 1e6
    kept = numbers(*own)
    assert kept == list(range(kept[0], 230)) and not path.exists()
    assert [each.read_bytes() for each in others] == before


@pytest.mark.parametrize("live", [False, True])
def test_a_clip_is_one_file_and_is_never_deleted(tmp_path, monkeypatch, live):
    monkeypatch.setattr(recorders, "DEFAULT_QUOTA", 300_000)
    record(tmp_path / "door.mp4", [Frame(picture(n), __file__, n, n / 10, n / 10, live) for n in range(60)])
    record(tmp_path / "door.mp4", map(camera, range(60)))
    assert numbers(tmp_path / "door.mp4") == list(range(60)) and not (tmp_path / "door-000002.mp4").exists()


def test_segments_of_a_given_length(tmp_path):
    record(tmp_path / "door.mkv", map(camera, range(45)), segment_seconds=2)
    assert [len(times(path)) for path in series(tmp_path)] == [20, 20, 5]


@both_containers
def test_a_recording_that_fills_its_disk_loses_only_its_oldest_frames(disk, suffix, caplog):
    record(disk.path / f"door.{suffix}", map(camera, range(400)))
    kept = numbers(*series(disk.path))
    assert kept == list(range(kept[0], 400)) and 100 < len(kept) < 400
    assert caplog.text.count("The disk is full, so the oldest recordings") == 1


@both_containers
@pytest.mark.parametrize("trouble", ["blocks", "inodes", "read-only"])
def test_a_recording_starts_on_a_disk_that_takes_nothing_and_recovers(disk, suffix, trouble, caplog):
    disk.fill(trouble)
    node = VideoOutput(str(disk.path / f"door.{suffix}"))
    node.threaded = False
    agent = Agent(node).start()
    for number in range(20):
        node(camera(number))
    assert "Cannot write" in node.runner.problem and len(caplog.records) == 1 and not series(disk.path)
    disk.free()
    for number in range(20, 30):
        node(camera(number))
    assert node.runner.problem is None
    agent.stop()
    assert numbers(disk.path / f"door.{suffix}") == list(range(20, 30))


@both_containers
def test_a_disk_that_others_fill_leaves_the_only_file_whole(disk, suffix):
    recorder = Recorder(disk.path / f"door.{suffix}")
    lost = []
    for number in range(70):
        if number in (28, 60):
            disk.fill() if number == 28 else disk.free()
        try:
            recorder.write(picture(number), number / 10)
        except NanoError:
            lost.append(number)
    recorder.close()
    kept = numbers(*series(disk.path))
    assert kept == [*range(len(kept) - 10), *range(60, 70)] and len(kept) >= 30 and lost[-1] == 59


def test_the_only_file_makes_room_once_the_disk_has_stayed_full(disk, monkeypatch):
    recorder = Recorder(disk.path / "door.mp4")
    for number in range(60):
        recorder.write(picture(number), number / 10)
    recorder.close()
    disk.fill()
    with pytest.raises(NanoError, match="No space left"):
        recorder.write(picture(60), 6)
    monkeypatch.setattr(recorders, "_SPARING_SECONDS", 0)
    for number in range(61, 200):
        recorder.write(picture(number), number / 10)
    recorder.close()
    kept = numbers(*series(disk.path))
    assert kept == list(range(kept[0], 200)) and len(kept) > 30


@pytest.mark.parametrize("change", ["removed", "mounted anew"])
def test_a_recording_follows_its_folder(disk, change):
    recorder = Recorder(disk.path / "videos" / "door.mp4")
    for number in range(20):
        if number == 10 and change == "removed":
            shutil.rmtree(disk.path / "videos")
        elif number == 10:
            disk.unmount()
            disk.mount()
        recorder.write(picture(number), number / 10)
    recorder.close()
    assert numbers(*series(disk.path / "videos")) == list(range(10, 20))


def test_a_program_for_nano_llm_runs_on_when_its_disk_is_full(disk, caplog):
    recording = Recording(str(disk.path / "door.mp4"))
    disk.fill()
    for number in range(10):
        if number == 5:
            disk.free()
        recording.Render(picture(number))
    recording.Close()
    assert numbers(disk.path / "door.mp4") == list(range(5, 10)) and caplog.text.count("No space left") == 1


def test_a_clip_that_does_not_fit_is_a_failure(disk):
    with pytest.raises(NanoError, match="No space left"):
        record(disk.path / "door.mp4", [Frame(picture(n), "clip", n, n / 10) for n in range(400)])
    assert numbers(disk.path / "door.mp4")[:100] == list(range(100))


def test_kill_9_loses_half_a_second_at_any_frame_rate(tmp_path):
    program = """
import os, sys, numpy, pathlib
from nano_vision.video_writer import VideoWriter
for path in map(pathlib.Path, sys.argv[1:]):
    writer = VideoWriter(path)
    for number in range(34):
        writer.write(numpy.full((96, 128, 3), number, numpy.uint8), number * float(path.stem))
os.kill(os.getpid(), 9)
"""
    paths = [tmp_path / f"{gap}.{suffix}" for gap in (0.04, 0.4, 600) for suffix in ("mp4", "mkv")]
    assert subprocess.run([sys.executable, "-c", program, *paths]).returncode == -9
    for path in paths:
        gap = float(path.stem)
        kept = times(path)
        assert kept == pytest.approx([number * gap for number in range(len(kept))]) and (34 - len(kept)) * gap < 0.81
    decode(*paths)


@both_containers
def test_the_last_frames_before_a_pause_are_flushed_to_the_disk(tmp_path, suffix, monkeypatch):
    path, survivor = tmp_path / f"door.{suffix}", tmp_path / f"after a power cut.{suffix}"
    flushed = []
    monkeypatch.setattr("nano_vision.video_writer._FLUSH_SECONDS", 0.1)
    monkeypatch.setattr(os, "fdatasync", lambda descriptor: flushed.append(path.read_bytes()))
    writer = VideoWriter(path)
    for number in range(8):
        writer.write(picture(number), number / 10)

    def all_survive():
        survivor.write_bytes(flushed[-1])
        return len(times(survivor)) == 8

    eventually(lambda: flushed and all_survive())
    assert numbers(survivor) == list(range(8))
    writer.write(picture(8), 0.8)
    writer.close()
    assert numbers(path) == list(range(9))


@both_containers
def test_clocks_that_restart_or_jump_keep_the_pace(tmp_path, suffix):
    stamps = [0, 0.1, 0.2, 0, 0.1, 1.7e9, 1.7e9 + 2]
    record(tmp_path / f"door.{suffix}", [Frame(picture(n), "clip", n, stamp) for n, stamp in enumerate(stamps)])
    assert times(tmp_path / f"door.{suffix}") == pytest.approx([0, 0.1, 0.2, 0.3, 0.4, 0.5, 2.5])


def test_frames_of_other_sizes_keep_their_shape(tmp_path):
    shapes = [(192, 256), (47, 63), (300, 200)]
    frames = [Frame(np.full((*shape, 3), 255, np.uint8), "clip", n, n) for n, shape in enumerate(shapes)]
    record(tmp_path / "door.mp4", frames, max_side=128)
    assert [(grey[48] > 128).sum() for grey in decode(tmp_path / "door.mp4")] == [128, 128, 64]


def test_several_cameras_are_recorded_in_turn_with_a_warning(tmp_path, caplog):
    record(tmp_path / "door.mp4", map(camera, range(10), itertools.cycle("ab")))
    assert numbers(tmp_path / "door.mp4") == list(range(10))
    assert caplog.text.count("Give each camera a VideoOutput") == 1


def test_the_encoder_takes_no_more_memory_than_it_claims(tmp_path):
    program = """
import sys, numpy, pathlib
from nano.device.memory import peak_resident_bytes, resident_bytes
from nano_vision.video_writer import VideoWriter
frames = numpy.random.default_rng(0).integers(100, 130, (2, 720, 1280, 3), numpy.uint8)
before, writer = resident_bytes(), VideoWriter(pathlib.Path(sys.argv[1]))
for number in range(20):
    writer.write(frames[number % 2], number / 30)
print(peak_resident_bytes() - before)
"""
    taken = int(subprocess.check_output([sys.executable, "-c", program, tmp_path / "door.mp4"]))
    assert 0.5 < taken / encoder_bytes(1280, 720) < 1.15


@pytest.mark.parametrize(
    ("name", "options", "message"),
    [
        ("door.avi", {}, "must end in"),
        ("rtsp://127.0.0.1/door.mp4", {}, "cannot send a stream"),
        (f"{__file__}/door.mp4", {}, "is a file"),
        ("door.mp4", {"quota": "5"}, "with a unit"),
        ("door.mp4", {"segment_seconds": 0}, "at least 1"),
    ],
)
def test_mistakes(name, options, message):
    with pytest.raises(NanoError, match=message):
        VideoOutput(name, **options)
