import argparse
import os
import threading

import pytest
from PIL import Image

from nano import Agent, NanoError
from nano_plugins import VideoSource
from nano_plugins.commands import watch
from nano_plugins.commands.watch.inputs import make_sources
from nano_vision.address import parse_address
from nano_vision.camera_options import CameraOptions
from nano_vision.photos import photo_frames
from nano_vision.video_files import video_frames
from tests.support.video import write_video


def grey(level):
    return Image.new("RGB", (64, 48), (level,) * 3)


@pytest.mark.parametrize(("interval", "numbers"), [(0, range(12)), (0.3, [0, 3, 6, 9]), (0.25, [0, 3, 5, 8, 10])])
def test_a_file_goes_by_its_own_clock(tmp_path, interval, numbers):
    address = parse_address(write_video(tmp_path / "a clip.MP4", [grey(20 * n) for n in range(12)]))
    frames = list(video_frames(address, threading.Event(), interval))
    assert [(f.number, f.time, round(f.pixels.mean() / 20)) for f in frames] == [(n, n / 10, n) for n in numbers]


def test_photos_come_in_natural_order_and_a_broken_one_is_reported(tmp_path):
    for name in ("f10.png", "f9.JPG", "._f9.JPG"):
        grey(0).save(tmp_path / name, "PNG")
    (tmp_path / "f11.png").write_text("broken")
    (tmp_path / "notes.txt").touch()
    for name in (tmp_path, tmp_path / "f*", f"file://{tmp_path}"):
        frames = list(photo_frames(parse_address(str(name)), threading.Event(), (skipped := []).append))
        assert [os.path.basename(frame.source) for frame in frames] == ["f9.JPG", "f10.png"]  # noqa: PTH119
        assert len(skipped) == 1 and "f11.png" in str(skipped[0])


def test_a_part_of_a_file_is_read_and_shrunk(tmp_path):
    clip, frames = write_video(tmp_path / "clip.mp4", [grey(20 * n) for n in range(12)]), []
    source = VideoSource(clip, every_frame=True, start="0:00:00.3", end=0.6, max_side=160)
    Agent(source.connect(lambda frame: frames.append(frame))).run()
    assert [(frame.time, round(frame.pixels.mean() / 20)) for frame in frames] == [(0.3, 3), (0.4, 4), (0.5, 5)]
    assert frames[0].pixels.shape == (120, 160, 3)


def test_watch_gives_each_input_the_flags_that_are_for_it(tmp_path):
    def sources(*flags):
        watch.add_arguments(parser := argparse.ArgumentParser())
        return make_sources(parser.parse_args(flags), None)

    clip = write_video(tmp_path / "clip.mp4", [grey(20 * n) for n in range(12)])
    inputs = [f"--video-input={name}" for name in (clip, "/dev/video9", "rtsp://127.0.0.1:1/")]
    flags = "--start 0:01 --video-size 1280x720 --video-format MJPEG --rtsp-transport udp --no-hardware-decoding"
    file, device, stream = sources(*inputs, *flags.split(), "--interval=0.1")
    assert [frame.time for frame in file._frames()] == [1.0, 1.1]
    assert device._options == CameraOptions(size=(1280, 720), format="mjpeg", hardware_decoding=False)
    assert stream._options == CameraOptions(transport="udp", hardware_decoding=False)
    with pytest.raises(NanoError, match="--end is for a video file"):
        sources(inputs[1], "--end=5")
