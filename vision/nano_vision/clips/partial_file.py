"""Turns the partial file of a recording into a clip."""

import itertools
import logging
import os
import statistics
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import Any

import av

from nano.files import DiskError, disk_errors, flush_folder
from nano_vision.clips.mp4_file import TICK, Mp4File
from nano_vision.clips.sample import PICTURE_RATE
from nano_vision.containers import end_of_whole_fragments
from nano_vision.muxing import Store, store_directly

logger = logging.getLogger(__name__)

_INDEX_BYTES = 2048
_INDEX_BYTES_PER_SAMPLE = 52
"""The most that one sample can add to all the tables of an index."""
_FLUSH_BYTES = 4_000_000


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


def usual_step(times: list[float]) -> float:
    """Returns the seconds for which a clip's last picture is shown, given the times of all."""
    steps = [later - earlier for earlier, later in itertools.pairwise(sorted(times))]
    return statistics.median_low(steps) if steps else 1 / PICTURE_RATE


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
    last_duration = max(round(usual_step([float(time * TICK) for time in times]) / TICK), 1)
    ends = [*in_order[1:], in_order[-1] + last_duration]
    delay = max(slot - time for slot, time in zip(in_order, times, strict=True))
    with _read_packets(partial_path(path), count) as (stream, packets):
        room = _INDEX_BYTES + len(stream.codec_context.extradata or b"") + _INDEX_BYTES_PER_SAMPLE * len(times)
        with closing(Mp4File(_copy_path(path), stream, {"moov_size": str(room)}, store)) as file:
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


def make_clip(path: Path, count: int | None, lead_in: float, store: Store, on_step: Callable[[], None]) -> float | None:
    """Makes `path` of the first `count` packets of its partial file, and returns its duration without the `lead_in`.

    If the disk has no room for a copy, or `on_step` raises OutOfTime, the whole partial file becomes the clip, and the
    result is None. It plays and seeks too, but a player has to read through its fragments first.
    """
    duration: float | None = None
    with suppress(DiskError, OutOfTime):
        duration = _copy_with_index(path, count, lead_in, store, on_step)
    with disk_errors(f"write {path}"):
        if duration is None:
            _copy_path(path).unlink(missing_ok=True)
        (partial_path(path) if duration is None else _copy_path(path)).replace(path)
    remove_leftovers(path)
    flush_folder(path.parent)
    return duration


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
