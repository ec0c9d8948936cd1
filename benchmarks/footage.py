"""Measures the processor time that keeping a camera's past takes, and that of writing a clip from it.

It takes a video file with H.264 or H.265, and feeds it to the footage as a camera would, but without waiting.
"""

import argparse
import itertools
import tempfile
import time
from collections.abc import Callable, Iterator
from pathlib import Path

from nano.media.video.decoding import decode_packet, open_video
from nano.media.video.display import displayed_rgb
from nano_vision.clips import Footage, FrameFootage
from nano_vision.clips.camera_footage import CameraFootage
from nano_vision.frame import Frame

KEPT_SECONDS = 35
FRAME_SIDE = 1280


def frames_of(path: str, seconds: float) -> Iterator[Frame]:
    with open_video(path) as (video, stream):
        pictures = itertools.chain.from_iterable(map(decode_packet, video.demux(stream)))
        for number, picture in enumerate(itertools.islice(pictures, round(seconds * stream.average_rate))):
            moment = float(number / stream.average_rate)
            yield Frame(displayed_rgb(picture, FRAME_SIDE), path, number, moment, moment, live=True)


def cpu_seconds(function: Callable[..., object], *arguments: object) -> float:
    before = time.process_time()
    function(*arguments)
    return time.process_time() - before


def keep_packets(path: str, seconds: float) -> tuple[Footage, float]:
    footage = CameraFootage(lambda: path)
    footage.keep(KEPT_SECONDS)
    spent = cpu_seconds(footage.add, next(frames_of(path, seconds)))
    with open_video(path) as (video, stream):
        listener = footage.tap(stream)
        if listener is None:
            raise SystemExit(f"{path} has no packets that a browser plays.")
        packets = (packet for packet in video.demux(stream) if packet.size)
        for number, packet in enumerate(itertools.islice(packets, round(seconds * stream.average_rate))):
            spent += cpu_seconds(listener, packet, float(number / stream.average_rate), False)
    return footage, spent


def keep_frames(path: str, seconds: float) -> tuple[Footage, float]:
    footage = FrameFootage()
    footage.keep(KEPT_SECONDS)
    return footage, sum(cpu_seconds(footage.add, frame) for frame in frames_of(path, seconds))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("--seconds", type=float, default=30, help="how much of it to use")
    arguments = parser.parse_args()
    print("| Footage | Keeping, % of a core | Recording, % of a core | Clip, MB a minute |\n|---|---|---|---|")
    for name, keep in {"Packets": keep_packets, "Frames": keep_frames}.items():
        footage, keeping = keep(arguments.video, min(arguments.seconds, KEPT_SECONDS))
        with tempfile.TemporaryDirectory() as folder:
            before = time.process_time()
            recording = footage.record(Path(folder) / "clip.mp4", 0)
            footage.close()
            clip = recording.finish(arguments.seconds, timeout=1)
            writing = time.process_time() - before
            length = clip.end - clip.start
            size = clip.path.stat().st_size / 1e6 * 60 / length
        print(f"| {name} | {100 * keeping / length:.2f} | {100 * writing / length:.1f} | {size:.1f} |")


if __name__ == "__main__":
    main()
