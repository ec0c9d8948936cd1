"""Clips of video files show the very frames that the source gives for those times."""

import math

import numpy as np
import pytest

from nano.errors import InputError, NanoError
from nano_plugins import VideoSource
from tests.support import clips
from tests.support.footage import RATE, contents, has_index_first, numbered_video, probe

COPIED = ["H.265 in mkv", "turned right", "overridden by mkv", "restart", "edit list"]
ENCODED = ["H.264 in avi", "wide and turned, as MPEG-4"]


@pytest.fixture(scope="module")
def video(tmp_path_factory):
    return numbered_video(tmp_path_factory.mktemp("file_clips") / "a.mp4", range(100))


def cut(video, path, first, last, **options):
    return VideoSource(str(video), **options).footage.record(path, first).finish(last, 30)


def make_case(name, folder):
    if name == "wide and turned, as MPEG-4":
        wide = clips.clip(folder / "a.mp4", f"-c:v mpeg4 -q:v 2 -vf {clips.SOFT},setsar=2", seconds=1)
        return clips.with_matrix(wide, clips.ORIENTATIONS["turned right"])
    return next(case for case in clips.CASES if case.name == name).make(folder)


def test_a_clip_runs_from_the_keyframe_before_its_start_and_has_its_index_first(video, tmp_path):
    clip = cut(video, tmp_path / "new" / "clip.mp4", 1.0, 2.5)
    found = contents(clip.path)
    assert found.numbers == list(range(20, 20 + len(found.numbers)))
    assert found.times == pytest.approx(np.arange(len(found.numbers)) / RATE)
    assert clip.start == 0.8 and 2.5 < clip.end < 2.75 and clip.end == pytest.approx(0.8 + len(found.numbers) / RATE)
    stream = probe(clip.path)
    assert float(stream["start_time"]) == 0 and float(stream["duration"]) == pytest.approx(clip.end - clip.start)
    assert has_index_first(clip.path) and list(clip.path.parent.iterdir()) == [clip.path]


@pytest.mark.parametrize("name", COPIED + ENCODED)
def test_a_clip_has_the_frames_and_times_of_its_file(tmp_path, name):
    path = make_case(name, tmp_path)
    source, _ = clips.nano_frames(path)
    length = source[-1].time
    for start, end in [(source[0].time, length / 2), (0.7 * length, math.inf)]:
        clip = cut(path, tmp_path / "clip.mp4", start, end)
        frames, problems = clips.nano_frames(clip.path)
        expected = [frame for frame in source if clip.start - 0.001 < frame.time < clip.end - 0.001]
        assert [clip.start + frame.time for frame in frames] == pytest.approx([f.time for f in expected], abs=0.002)
        errors = [clips.pixel_error(a.pixels, b.pixels) for a, b in zip(frames, expected, strict=True)]
        assert max(errors) <= (0 if name in COPIED else 6) and not problems
        assert start - 1.01 < clip.start < start + (0.001 if name in COPIED else 0.1) and clip.end > min(end, length)


def test_a_clip_stays_within_the_part_of_the_file_that_is_read(video, tmp_path):
    clip = cut(video, tmp_path / "clip.mp4", -4, 9, start=1, end=2)
    assert contents(clip.path).numbers == list(range(25, 51))  # The B-frames before the end need the next picture.
    assert (clip.start, clip.end) == (1, 2.04)


def test_a_clip_opens_at_its_start_if_its_keyframe_is_far_back(tmp_path):
    video = numbered_video(tmp_path / "a.mp4", range(310), size=(64, 16), g="1000", bf="0")
    clip = cut(video, tmp_path / "clip.mp4", 11, 12)
    found = contents(clip.path)
    assert found.numbers == list(range(275, 301)) and found.times[0] == 0
    assert (clip.start, clip.end) == (11, pytest.approx(11 + found.duration))


def test_what_would_stop_a_browser_is_left_out_or_encoded(tmp_path):
    damaged = clips.zeroed(numbered_video(tmp_path / "a.mp4", range(30), bf="0"), 19)
    assert contents(cut(damaged, tmp_path / "clip.mp4", 0, 9).path).numbers == [*range(19), *range(20, 30)]
    open_gops = numbered_video(tmp_path / "b.mp4", range(30), **{"x264-params": "open-gop=1:b-adapt=0"})
    assert contents(cut(open_gops, tmp_path / "clip.mp4", 0.6, 9).path).numbers == [15, 18, 20, 23, 25, 28]


def test_a_recording_follows_a_running_source_and_is_cut_back_to_its_end(video, tmp_path):
    source = VideoSource(str(video), every_frame=True)
    recording = source.footage.record(tmp_path / "clip.mp4", 0)
    source.run()
    assert contents(recording.finish(1.15, 30).path).numbers == list(range(30))


def test_mistakes_are_named_and_leave_no_file(video, tmp_path, cat_file):
    source = VideoSource(str(video))
    with pytest.raises(InputError, match=r"must end in \.mp4"):
        source.footage.record(tmp_path / "clip.avi", 0)
    with pytest.raises(InputError, match="number of seconds"):
        source.footage.keep(-1)
    with pytest.raises(NanoError, match=r"Cannot write .*clip\.mp4: File exists"):
        cut(video, video / "clip.mp4", 0, 1)
    gone = numbered_video(tmp_path / "gone.mp4", range(2))
    footage = VideoSource(str(gone)).footage
    gone.unlink()
    with pytest.raises(NanoError, match=r"gone\.mp4: No such file"):
        footage.record(tmp_path / "clip.mp4", 0).finish(1, 30)
    assert not list(tmp_path.iterdir())
    assert VideoSource(str(cat_file)).footage is None


def test_a_camera_counts_as_lost_after_its_timeout_and_interval_and_a_file_never(video):
    assert VideoSource("rtsp://127.0.0.1/door", interval=60, timeout=5).silence_limit() == 65
    assert VideoSource("rtsp://127.0.0.1/door").silence_limit() == 11
    assert VideoSource(str(video)).silence_limit() == math.inf
