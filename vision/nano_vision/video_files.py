"""Frames from video files."""

import logging
import math
import threading
import time
from collections.abc import Callable, Generator, Iterator
from contextlib import contextmanager
from dataclasses import dataclass

from nano.device.shares import MemoryClaim
from nano.errors import InputError
from nano.media.video.decoding import decoder_bytes, open_video
from nano.media.video.display import conversion_bytes, displayed_rgb, displayed_size, fitted_size
from nano.media.video.file_reader import FileReader, TimedFrame
from nano.media.video.refusals import check_span as check_span
from nano.media.video.refusals import refusing_unreadable
from nano_vision.address import Address
from nano_vision.capture import DAMAGED, SKIPPED
from nano_vision.frame import Frame

log = logging.getLogger(__name__)

_MAX_DELAY = 1.0
"""The seconds after its time beyond which a frame of a file that plays live is too old to be put out."""
SEEK_LEADS = (0, 2, 30)
"""The seconds before `start` that are tried in turn, since a seek may land too late."""
_PRECISION = 1e-6
_CHECKED_SIDE = 64

Claim = Callable[[int, tuple[int, int]], None]
"""Takes the bytes that decoding needs, and the width and height of the frames that are put out."""


class _RealTime:
    """Plays a file in real time from its first frame on, and decides what is left out when it falls behind."""

    def __init__(self) -> None:
        self.late_frames = 0
        self._zero: float | None = None
        self._least_delay = math.inf
        """The least delay since frames began to be late."""
        self._awaits_keyframe = False

    def due(self, seconds: float) -> float:
        """Returns the moment, by `time.monotonic`, for a time of the file."""
        if self._zero is None:
            self._zero = time.monotonic() - seconds
        return self._zero + seconds

    def is_late(self, seconds: float) -> bool:
        """Returns whether a frame is too old. If leaving out such frames does not catch up, decoding stops too."""
        delay = time.monotonic() - self.due(seconds)
        if delay <= _MAX_DELAY:
            self._least_delay = math.inf
            return False
        self.late_frames += 1
        self._least_delay = min(self._least_delay, delay)
        if delay > self._least_delay + _MAX_DELAY:
            self._awaits_keyframe = True
            self._least_delay = math.inf
        return True

    def skips(self, seconds: float, is_keyframe: bool) -> bool:
        if self._awaits_keyframe and is_keyframe and self.due(seconds) >= time.monotonic():
            self._awaits_keyframe = False
        return self._awaits_keyframe


@dataclass
class _Playback:
    """One reading of a file from `start` to `end`."""

    address: Address
    stopping: threading.Event
    interval: float | None
    start: float
    end: float
    max_side: Callable[[], int | None]
    report: Callable[[str], None]
    claim: Claim | None
    on_early_end: Callable[[str], None]
    count_drop: Callable[[str], None]

    def __post_init__(self) -> None:
        self._real_time = _RealTime()
        self._claimed: tuple[int, tuple[int, int]] | None = None
        self._due = self.start

    def _claim(self, size: int, picture_size: tuple[int, int]) -> None:
        if self.claim and (size, picture_size) != self._claimed:
            self.claim(size, picture_size)
            self._claimed = size, picture_size

    @contextmanager
    def _open(self, options: dict[str, str] | None = None) -> Iterator[FileReader]:
        with open_video(self.address.location, options=options) as (_, stream):
            width = float(stream.codec_context.width * (stream.sample_aspect_ratio or 1))
            self._claim(decoder_bytes(stream), fitted_size(width, stream.codec_context.height, self.max_side()))
            yield FileReader(self.address.location, stream, self.stopping)

    def _go_to(self, reader: FileReader, seconds: float) -> bool:
        """Moves a new reader to a keyframe before a time, and returns whether it has left the beginning."""
        if seconds <= 0 or reader.clock.is_raw:
            return False
        if not reader.clock.may_jump:
            reader.seek(seconds)
            return True
        with self._open() as scout:
            packets = scout.count_to_keyframe(seconds)
        reader.pass_over(packets)
        return packets > 0

    def frames(self) -> Iterator[Frame]:
        # FFmpeg decodes a few frames when it opens a file. So the size is first checked and claimed without that.
        with self._open({"codec_whitelist": "none"}) as reader:
            last_seek = reader.stated_length() or math.inf
        for lead in (*SEEK_LEADS, math.inf):
            with self._open() as reader:
                has_moved = self._go_to(reader, min(self.start, last_seek) - lead)
                frames = reader.frames(self._real_time.skips)
                timed = next(frames, None)
                if self.stopping.is_set():
                    return
                if has_moved and (timed is None or timed.time > self.start + _PRECISION):
                    continue
                if timed is None:
                    raise InputError(" and ".join(["none of its frames can be decoded", *reader.faults()[-1:]]))
                while timed and timed.time < self.start - _PRECISION:
                    reader.forget_damage()
                    timed = next(frames, None)
                self._check_first(reader, timed)
                try:
                    while timed and timed.time < self.end - _PRECISION and not self.stopping.is_set():
                        if self._is_wanted(timed.time):
                            yield self._frame(reader, timed)
                        timed = next(frames, None)
                finally:
                    self._report_faults(reader)
                return

    def _check_first(self, reader: FileReader, first: TimedFrame | None) -> None:
        """Refuses a span that has no frame, and warns of colours that will be wrong."""
        if self.stopping.is_set():
            return
        if first is None:
            last = f"start is {self.start:g} s, but its video ends at {reader.clock.next_time:g} s"
            raise InputError(", and ".join([last, *reader.faults()[-1:]]))
        if first.time >= self.end - _PRECISION:
            raise InputError(
                f"it has no frame from {self.start:g} s to {self.end:g} s. The next is at {first.time:g} s"
            )
        if reader.stream.codec_context.codec_tag in ("dvh1", "dvhe") and first.decoded.transfer == 2:
            self.report(
                f"{self.address.name} is Dolby Vision without an HDR10 or HLG layer. Its colours will be wrong."
            )

    def _is_wanted(self, seconds: float) -> bool:
        """Returns whether the frame at a time is put out. In a file that plays live, it waits for that time."""
        if self.interval is None:
            if self.stopping.wait(self._real_time.due(seconds) - time.monotonic()):
                return False
            is_late = self._real_time.is_late(seconds)
            if is_late and self._real_time.late_frames == 1:
                self.report(
                    f"{self.address.name} cannot be played in real time here, so frames are skipped. "
                    "With an interval, or every frame, it is read at its own pace."
                )
            return not is_late
        if self.interval:
            if seconds < self._due - _PRECISION:
                return False
            intervals_passed = math.floor((seconds - self.start + _PRECISION) / self.interval)
            self._due = self.start + (intervals_passed + 1) * self.interval
        return True

    def _frame(self, reader: FileReader, timed: TimedFrame) -> Frame:
        max_side = self.max_side()
        needed = decoder_bytes(reader.stream, timed.decoded) + conversion_bytes(timed.decoded, max_side)
        self._claim(needed, displayed_size(timed.decoded, max_side))
        pixels = displayed_rgb(timed.decoded, max_side)
        live = self.interval is None
        arrival = self._real_time.due(timed.time) if live else time.monotonic()
        return Frame(pixels, self.address.name, timed.number, timed.time, arrival, live)

    def _report_faults(self, reader: FileReader) -> None:
        if faults := reader.faults():
            report = self.on_early_end if reader.early_end() else self.report
            report(f"{self.address.name} is damaged: {'; '.join(faults)}.")
        for _ in range(reader.damage.packets):
            self.count_drop(DAMAGED)
        if skipped := self._real_time.late_frames + reader.skipped:
            self.report(f"{self.address.name} fell behind real time, and {skipped} of its frames were skipped.")
            for _ in range(skipped):
                self.count_drop(SKIPPED)


def video_frames(
    address: Address,
    stopping: threading.Event,
    interval: float | None,
    *,
    start: float | None = None,
    end: float | None = None,
    max_side: Callable[[], int | None] = lambda: None,
    on_problem: Callable[[str], None] | None = None,
    claim: Claim | None = None,
    on_early_end: Callable[[str], None] | None = None,
    count_drop: Callable[[str], None] = lambda reason: None,
) -> Generator[Frame, None, None]:
    """Yields one frame for each `interval` of the file's own clock, or with an interval of 0, every frame.

    Without an interval the file plays in real time, and its frames are live. Only frames from `start` to just before
    `end` are taken. Damage is told to `on_problem`, or else logged. `claim` is called before decoding, and again
    whenever its arguments change. It may raise TooLarge. Damage that ends the file early goes to `on_early_end`.
    """
    check_span(start, end)
    report = on_problem or log.warning
    playback = _Playback(
        address,
        stopping,
        interval,
        start or 0,
        end or math.inf,
        max_side,
        report,
        claim,
        on_early_end or report,
        count_drop,
    )
    with refusing_unreadable(address.location, address.name):
        yield from playback.frames()


def check_video(address: Address, start: float | None, end: float | None) -> None:
    """Raises InputError unless the file has a frame in that span. It says nothing of other damage."""
    memory = MemoryClaim(address.name)
    frames = video_frames(
        address,
        threading.Event(),
        0,
        start=start,
        end=end,
        max_side=lambda: _CHECKED_SIDE,
        on_problem=lambda problem: None,
        claim=lambda size, picture_size: memory.resize(size),
    )
    try:
        next(frames, None)
    finally:
        frames.close()
        memory.release()
