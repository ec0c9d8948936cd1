"""Runs `nano-edge watch --alert` on a video whose visits are known, and compares its incidents and clips with them.

Flags that this does not know go to `watch`. With --live, GStreamer's RTSP server plays the video, which must be H.264.
"""

import argparse
import json
import signal
import subprocess
import sys
import tempfile
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path
from typing import Any

import av
import numpy as np

from tests.support.cameras import rtsp_server

Event = dict[str, Any]
Visit = tuple[float, float]

_MATCHED_FRAMES = 20


def visit(text: str) -> Visit:
    start, end = map(float, text.split("-"))
    return start, end


def thumbnails(path: str) -> Iterator[tuple[float, np.ndarray]]:
    with av.open(path) as video:
        for frame in video.decode(video=0):
            yield frame.time, frame.to_ndarray(width=96, height=54, format="gray").astype(np.int16)


def span_of(clip: str, times: np.ndarray, pictures: np.ndarray) -> Visit:
    """Returns the part of the video that a clip shows. It goes by the pictures, and not by what nano says."""
    shown = list(thumbnails(clip))
    places = np.linspace(0, len(shown) - 1, _MATCHED_FRAMES).astype(int)
    matches = [
        times[np.abs(pictures - shown[place][1]).sum(axis=(1, 2)).argmin()] - shown[place][0] for place in places
    ]
    offset = float(np.median(matches))
    return offset + shown[0][0], offset + shown[-1][0]


def watch(source: str, flags: list[str], folder: str, seconds: float | None) -> list[Event]:
    """Returns the events, each with the moment at which it was `printed`. A camera is watched for `seconds`."""
    command = [sys.executable, "-m", "nano", "watch", "--video-input", source, "--incidents", folder, *flags]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        assert process.stdout
        if seconds:
            threading.Timer(seconds, process.send_signal, [signal.SIGINT]).start()
        events = [json.loads(line) | {"printed": time.time()} for line in process.stdout]
    if process.returncode:
        raise SystemExit(process.returncode)
    return events


def clock_offset(ends: list[Event], times: np.ndarray, pictures: np.ndarray) -> float:
    """Returns the date of the video's first frame, from where the clips' ends lie in the video."""
    offsets = []
    for end in ends:
        with av.open(end["clip"]) as clip:
            length = clip.duration / av.time_base
        offsets.append(end["time"] + end["after"] - span_of(end["clip"], times, pictures)[0] - length)
    return float(np.median(offsets))


def report(events: list[Event], visits: list[Visit], video: str, is_live: bool, after: float) -> None:
    frames = list(thumbnails(video))
    times = np.array([moment for moment, _ in frames])
    pictures = np.stack([picture for _, picture in frames])
    starts = {event["incident"]: event for event in events if event["event"] == "start"}
    ends = [event | {"after": after} for event in events if event["event"] == "end"]
    zero = clock_offset([end for end in ends if end["clip"]], times, pictures) if is_live and ends else 0
    print("| Visit | Incident | Told after | Clip | Shows the entry | Description |\n|---|---|---|---|---|---|")
    found = set()
    false_alerts = 0
    for end in ends:
        first, last = end["start"] - zero, end["time"] - zero
        own = [each for each in visits if each[0] < last and first < each[1]]
        found.update(own)
        false_alerts += not own
        clip = span_of(end["clip"], times, pictures) if end["clip"] else None
        shows_entry = bool(clip and own and clip[0] < own[0][0] < clip[1])
        told = f"{starts[end['incident']]['printed'] - zero - own[0][0]:.1f} s" if is_live and own else ""
        cells = [", ".join(f"{a:g} to {b:g}" for a, b in own), f"{first:.1f} to {last:.1f}", told]
        cells += [f"{clip[0]:.1f} to {clip[1]:.1f}" if clip else "", "yes" if shows_entry else "no"]
        print(f"| {' | '.join(cells)} | {end['description'] or ''} |")
    print(f"{len(starts)} incidents, {len(found)} of {len(visits)} visits found, {false_alerts} false alerts")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, allow_abbrev=False)
    parser.add_argument("video")
    parser.add_argument("--visits", type=visit, nargs="*", default=[], metavar="START-END", help="in seconds")
    parser.add_argument("--live", action="store_true", help="serve it over RTSP")
    parser.add_argument("--after", type=float, default=3, help="as for watch")
    args, flags = parser.parse_known_args()
    with ExitStack() as stack:
        folder = stack.enter_context(tempfile.TemporaryDirectory())
        source, seconds = args.video, None
        if args.live:
            location = Path(args.video).resolve()
            pipeline = f'filesrc location="{location}" ! qtdemux ! h264parse ! rtph264pay name=pay0 config-interval=-1'
            (server,) = stack.enter_context(rtsp_server(pipelines={"/video": pipeline}))
            with av.open(args.video) as video:
                source, seconds = f"rtsp://{server}/video", video.duration / av.time_base + 6
        started = time.monotonic()
        events = watch(source, [*flags, "--after", str(args.after)], folder, seconds)
        print(f"watch ran for {time.monotonic() - started:.0f} s")
        report(events, args.visits, args.video, args.live, args.after)


if __name__ == "__main__":
    main()
