"""Turns the partial file of a recording into a clip."""

import itertools
import logging
import os
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any, NamedTuple

import av

from nano.files import DiskError, disk_errors, flush_folder
from nano.media.video.containers import end_of_whole_fragments
from nano_vision.clips.mp4_file import DEFAULT_DURATION, TICK, Mp4File
from nano_vision.muxing import Store, store_directly

logger = logging.getLogger(__name__)

_INDEX_BYTES = 2048
_INDEX_BYTES_PER_SAMPLE = 52
"""The most that one sample can add to all the tables of an index."""
_FLUSH_BYTES = 4_000_000
_TAGS = {"hevc": "hvc1"}
"""Safari needs this tag. A partial file lacks it, since its muxer would then drop the parameter sets of a new size."""


class Extent(NamedTuple):
    """The part of a recording that its clip shows, in seconds from the first sample."""

    start: float
    duration: float


class OutOfTime(Exception):
    """There is no time left to copy a partial file."""


def partial_path(path: Path) -> Path:
    return path.with_name(f".{path.stem}.partial.mp4")


def _copy_path(path: Path) -> Path:
    return path.with_name(f".{path.stem}.indexed.mp4")


def remove_leftovers(path: Path) -> None:
    """Deletes the temporary files of a clip, as far as the disk allows."""
    for leftover in (_copy_path(path), partial_path(path)):
        with suppress(OSError):
            leftover.unlink()


@contextmanager
def _read_packets(partial: Path, count: int | None) -> Iterator[tuple[Any, Iterator[Any]]]:
    """Yields a partial file's stream and its first packets. Nothing is decoded."""
    with av.open(str(partial), "r", "mp4", container_options={"codec_whitelist": "none"}) as video:
        packets = (packet for packet in video.demux() if packet.size)
        yield video.streams.video[0], itertools.islice(packets, count)


def _copy_with_index(path: Path, count: int | None, lead_in: float, store: Store, on_step: Callable[[], None]) -> float:
    """Copies the first packets to a plain MP4 that has its index first, and returns its duration."""
    times = []
    with _read_packets(partial_path(path), count) as (_, packets):
        for packet in packets:
            on_step()
            times.append(round(packet.pts * packet.time_base / TICK))
    origin = times[0] + round(lead_in / TICK)  # The muxer hides what comes before zero, with an edit list.
    times = [time - origin for time in times]
    in_order = sorted(times)
    steps = [later - earlier for earlier, later in itertools.pairwise(in_order)]
    ends = [*in_order[1:], in_order[-1] + statistics.median_low(steps or [DEFAULT_DURATION])]
    delay = max(slot - time for slot, time in zip(in_order, times, strict=True))
    with _read_packets(partial_path(path), count) as (stream, packets):
        room = _INDEX_BYTES + len(stream.codec_context.extradata or b"") + _INDEX_BYTES_PER_SAMPLE * len(times)
        tag = _TAGS.get(stream.codec_context.name, "")
        with closing(Mp4File(_copy_path(path), stream, {"moov_size": str(room)}, store, tag)) as file:
            flushed = 0
            last_dts = in_order[0] - delay - 1
            for packet, pts, slot, end in zip(packets, times, in_order, ends, strict=True):
                on_step()
                last_dts = max(slot - delay, last_dts + 1)
                file.write(bytes(packet), max(pts, last_dts), last_dts, end - slot, packet.is_keyframe)
                if file.nbytes > flushed + _FLUSH_BYTES:  # So no single flush takes long.
                    file.flush()
                    flushed = file.nbytes
            file.finish()
    return float(ends[-1] * TICK)


def cut_to_whole_fragments(path: Path) -> bool:
    """Cuts off what a kill or a failed write has torn from a clip's partial file. Returns whether any video is left."""
    with disk_errors(f"write {path}"):
        if not partial_path(path).exists():
            return False
        end = end_of_whole_fragments(partial_path(path))
        os.truncate(partial_path(path), end)
    return end > 0


def make_clip(path: Path, count: int | None, lead_in: float, store: Store, on_step: Callable[[], None]) -> Extent:
    """Makes `path` of the first `count` packets of its partial file. A player skips the first `lead_in` seconds.

    If the disk has no room for a copy, or `on_step` raises OutOfTime, the whole partial file becomes the clip. It plays
    and seeks too, but a player has to look through its fragments first.
    """
    try:
        extent = Extent(lead_in, _copy_with_index(path, count, lead_in, store, on_step))
        finished = _copy_path(path)
    except (DiskError, OutOfTime):
        with _read_packets(partial_path(path), 0) as (stream, _):
            extent = Extent(0, float(stream.duration * stream.time_base))
        finished = partial_path(path)
    with disk_errors(f"write {path}"):
        finished.replace(path)
    remove_leftovers(path)
    flush_folder(path.parent)
    return extent


def recover_clip(path: str | os.PathLike[str]) -> bool:
    """Makes `path` of what a killed process has left of its recording, and returns whether there is such a clip now."""
    path = Path(path)
    try:
        if not os.path.isfile(path) and cut_to_whole_fragments(path):
            make_clip(path, None, 0, store_directly, on_step=lambda: None)
    except DiskError as error:  # The partial file stays, since the disk may get better.
        logger.warning("%s", error)
        return False
    except (av.FFmpegError, IndexError):
        logger.warning("Cannot recover %s: what was left of it is damaged.", path)
    remove_leftovers(path)
    return os.path.isfile(path)
