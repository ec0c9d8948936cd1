"""Lists the times of a video file's frames, by reading its packets without decoding them."""

import bisect
from array import array
from collections.abc import Sequence
from dataclasses import dataclass
from fractions import Fraction

import numpy as np

from nano.errors import InputError
from nano.media.video.file_reader import FileReader

MOST_PACKETS = 1_000_000
"""The most frames that are read to find a clip's, which is nine hours at 30 a second."""
PRECISION = 0.0015
"""The seconds by which two times may differ and still be one. Matroska rounds its times to milliseconds."""


@dataclass(frozen=True)
class FrameIndex:
    """The frames of a span of a file."""

    file_times: Sequence[float]
    """Each frame's seconds from the start of the file."""
    times: Sequence[float]
    """Each frame's seconds from the first of the span."""
    duration: float
    keyframe_times: Sequence[float]
    """Where decoding can begin, in seconds from the start of the file."""

    def keyframe_before(self, file_time: float) -> float:
        """Returns the time from which decoding must run to reach a frame."""
        place = bisect.bisect_right(self.keyframe_times, file_time + PRECISION)
        return self.keyframe_times[place - 1] if place else -np.inf


def _read_times(reader: FileReader, end: float) -> tuple["array[float]", "array[float]"]:
    """Returns the times of the frames that a player shows, and those of the keyframes, up to one after `end`."""
    shown = array("d")
    keyframes = array("d")
    for count, (packet, time) in enumerate(reader.packets()):
        reader.clock.skip_frame()
        if count == MOST_PACKETS:
            raise InputError(f"it has over {MOST_PACKETS:,} frames. Cut out the part that matters")
        if packet.is_keyframe:
            if keyframes and keyframes[-1] >= end:
                break
            keyframes.append(time)
        if not packet.is_discard and time > -PRECISION:  # An edit list hides the others.
            shown.append(time)
    return shown, keyframes


def read_index(reader: FileReader, start: float, end: float) -> FrameIndex:
    """Returns the frames from `start` to just before `end`. It uses up the reader."""
    shown, keyframes = _read_times(reader, end)
    if not shown:
        raise InputError("it has no frames")
    all_times = np.unique(shown)
    file_times = all_times[(all_times > start - PRECISION) & (all_times < end - PRECISION)]
    if not len(file_times):
        span = f"from {start:g} s on" if end == np.inf else f"from {start:g} s to {end:g} s"
        raise InputError(f"it has no frame {span}. Its last is at {all_times[-1]:g} s")

    count = len(file_times)
    times = file_times - file_times[0]
    duration = float(times[-1]) + reader.clock.period
    # transformers divides a frame's number by the rate. Where that is right, its very numbers are used.
    rate = Fraction(reader.stream.average_rate or 1 / reader.clock.period)
    regular_times = np.arange(count) / float(rate)
    if np.abs(times - regular_times).max() < PRECISION:
        times = regular_times
        duration = float(count / rate)
    return FrameIndex(array("d", file_times), array("d", times), duration, array("d", sorted(keyframes)))
