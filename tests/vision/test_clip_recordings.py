"""A recording's limits, and what becomes of it on a full or stalled disk, at a stop and after a kill."""

import gc
import threading

import pytest

from nano.errors import NanoError
from nano_vision.clips import FrameFootage, clip_job, recover_clip, ring
from nano_vision.clips.partial_file import partial_path
from tests.support.footage import WALL, PlayedCamera, contents, has_index_first, numbered_frame, numbered_video, probe
from tests.support.graphs import until


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return numbered_video(tmp_path_factory.mktemp("recordings") / "a.ts", range(100), bf="0")


@pytest.fixture
def camera(video):
    camera = PlayedCamera()
    camera.play(video)
    return camera


def clip_threads():
    return [thread for thread in threading.enumerate() if thread.name.startswith("clip ")]


def names_in(folder):
    return sorted(path.name for path in folder.iterdir())


def is_a_beginning(numbers):
    return 0 < len(numbers) < 100 and numbers == list(range(len(numbers)))


@pytest.mark.parametrize(("limit", "value"), [("LONGEST_CLIP_SECONDS", 1.5), ("LARGEST_CLIP_BYTES", 5000)])
def test_a_clip_is_cut_at_its_limits_and_its_thread_ends_unasked(camera, tmp_path, monkeypatch, limit, value):
    monkeypatch.setattr(clip_job, limit, value)
    open_clip = camera.footage.record(tmp_path / "clip.mp4", WALL)
    until(lambda: not clip_threads())
    clip = open_clip.finish(WALL + 600, 30)
    found = contents(clip.path)
    assert is_a_beginning(found.numbers) and clip.end - clip.start == pytest.approx(found.duration, abs=0.001)


@pytest.mark.parametrize("how", ["abandoned", "dropped"])
def test_a_recording_that_is_not_finished_leaves_nothing(camera, tmp_path, how):
    open_clip = camera.footage.record(tmp_path / "clip.mp4", WALL)
    until(lambda: list(tmp_path.iterdir()))
    if how == "abandoned":
        open_clip.abandon()
        with pytest.raises(NanoError, match="already over"):
            open_clip.finish(WALL + 1, 0)
    del open_clip
    gc.collect(0)
    until(lambda: not clip_threads())
    assert not list(tmp_path.iterdir())


def test_finishing_waits_for_the_footage_to_reach_the_end(video, tmp_path):
    camera = PlayedCamera()
    packets = camera.connection(video)
    next(packets)
    open_clip = camera.footage.record(tmp_path / "clip.mp4", WALL)
    sender = threading.Thread(target=lambda: (until(lambda: len(clip_threads()) == 2), list(packets)))
    sender.start()
    clip = open_clip.finish(WALL + 1.99, 30)
    sender.join()
    open_clip.abandon()
    assert contents(clip.path).numbers == list(range(51))


@pytest.mark.parametrize("has_packets", [True, False])
def test_what_a_kill_leaves_at_any_moment_is_recovered_or_removed(camera, tmp_path, has_packets):
    footage = camera.footage if has_packets else FrameFootage()
    footage.keep(35)
    for number in range(0 if has_packets else 30):
        footage.add(numbered_frame(number, WALL + number / 10))
    open_clip = footage.record(tmp_path / "open" / "clip.mp4", WALL)
    footage.close()
    until(lambda: not clip_threads())
    data = partial_path(open_clip.path).read_bytes()
    path = tmp_path / "clip.mp4"
    counts = []
    for size in range(0, len(data), len(data) // 12):
        partial_path(path).write_bytes(data[:size] + bytes(size % 2 * 4096))  # A power cut may leave zeros.
        is_recovered = recover_clip(path)
        assert list(tmp_path.glob("*.mp4")) == [path] * is_recovered
        if is_recovered:
            assert recover_clip(path) and has_index_first(path)
            numbers = contents(path).numbers
            assert numbers == list(range(len(numbers)))
            counts.append(len(numbers))
            path.unlink()
    assert counts == sorted(counts) and len(set(counts)) > 3 and not recover_clip(path)


def test_a_full_disk_keeps_the_beginning_of_a_clip(camera, disk, caplog):
    (disk.path / "room").write_bytes(bytes(4096))
    disk.fill()
    with pytest.raises(NanoError, match="No space left"):
        camera.footage.record(disk.path / "clip.mp4", WALL).finish(WALL + 3.9, 30)
    (disk.path / "room").unlink()
    clip = camera.footage.record(disk.path / "clip.mp4", WALL).finish(WALL + 3.9, 30)
    found = contents(clip.path)
    assert is_a_beginning(found.numbers) and "ends early" in caplog.text
    assert clip.end - clip.start == pytest.approx(float(probe(clip.path)["duration"]), abs=0.001)
    assert names_in(disk.path) == ["clip.mp4", "filler"]


def test_a_stalled_disk_holds_up_neither_the_camera_nor_a_stop(video, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(ring, "CLIP_MEMORY_BYTES", 15_000)
    monkeypatch.setattr(clip_job, "_STOP_WAITING", 0.05)
    is_stalled, may_write = threading.Semaphore(0), threading.Event()

    def store(size, write):
        is_stalled.release()
        may_write.wait()
        write()

    camera = PlayedCamera(seconds_kept=0)
    packets = camera.connection(video)
    next(packets)
    stopped, patient = (camera.footage.record(tmp_path / f"{name}.mp4", WALL, store) for name in "ab")
    assert is_stalled.acquire(timeout=30) and is_stalled.acquire(timeout=30)
    list(packets)
    with pytest.raises(NanoError, match="does not answer"):
        stopped.finish(WALL + 4, 0)
    may_write.set()
    numbers = contents(patient.finish(WALL + 3.9, 30).path).numbers
    assert numbers == [0, *range(numbers[1], 99)] and numbers[1] in range(20, 100, 10) and "has a gap" in caplog.text
    until(lambda: not clip_threads())
    assert names_in(tmp_path) == ["b.mp4"]


def test_a_stop_with_no_time_for_a_copy_keeps_the_partial_file(camera, tmp_path, monkeypatch):
    monkeypatch.setattr(clip_job, "_STOP_COPY_BYTES", 1000)
    monkeypatch.setattr(clip_job, "_STOP_WAITING", 30)
    open_clip = camera.footage.record(tmp_path / "clip.mp4", WALL)
    camera.footage.close()
    until(lambda: not clip_threads())
    clip = open_clip.finish(WALL + 2, 0)
    assert contents(clip.path).numbers == list(range(100)) and not has_index_first(clip.path)
    assert clip.end - clip.start == pytest.approx(float(probe(clip.path)["duration"]), abs=0.001)
    assert names_in(tmp_path) == ["clip.mp4"]
