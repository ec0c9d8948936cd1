"""The footage of a video file. Each recording reads the file again, so nothing is kept in memory."""

import math
import threading
from collections.abc import Generator, Iterator
from contextlib import closing, contextmanager

import av

from nano.device.shares import MemoryClaim
from nano.errors import InputError
from nano.media.video.decoding import open_video
from nano.media.video.file_reader import FileReader
from nano.media.video.nal_units import AnnexB
from nano_vision.address import Address
from nano_vision.clips.footage import Footage
from nano_vision.clips.pictures import PICTURE_RATE, PICTURE_SIDE
from nano_vision.clips.sample import RGB, Coding, Sample, Samples, Span, can_remux
from nano_vision.frame import Frame
from nano_vision.video_files import SEEK_LEADS, video_frames

_PRECISION = 1e-6
_FORMATS_WITHOUT_PTS = ("avi", "asf", "mpeg")
"""They do not say when each picture is shown, which only decoding finds out."""


def _go_towards(reader: FileReader, seconds: float) -> bool:
    """Seeks to a keyframe near a time if the file has an index, and returns whether it did."""
    if seconds <= 0 or reader.clock.may_jump:
        return False
    reader.seek(seconds)
    return True


def _count_to_keyframe(reader: FileReader, seconds: float) -> int | None:
    """Counts the packets before the last keyframe at or before a time, or returns None if there is none."""
    found = None
    for count, (packet, time) in enumerate(reader.packets()):
        if time > seconds + _PRECISION and (packet.is_keyframe or found is not None):
            break
        if packet.is_keyframe:
            found = count
    return found


class FileFootage(Footage):
    """The part of a video file from `start` to `end`."""

    def __init__(self, address: Address, start: float | None = None, end: float | None = None) -> None:
        super().__init__()
        self._address = address
        self._earliest = start or 0.0
        self._end = end or math.inf
        self._position = 0.0
        """The time of the source's latest frame. Until its end is known, a recording goes no further."""

    def add(self, frame: Frame) -> None:
        self._position = frame.time

    def close(self) -> None:
        """Does nothing, since the file stays."""

    def _samples(self, span: Span) -> Samples:
        with closing(self._read(max(span.start, self._earliest))) as samples:
            for sample in samples:
                while sample.time > self._position and not span.has_end:
                    yield None
                yield sample

    @contextmanager
    def _open(self) -> Iterator[FileReader]:
        try:
            with open_video(self._address.location) as (_, stream):
                yield FileReader(self._address.location, stream, threading.Event())
        except (av.FFmpegError, OSError) as cause:
            raise InputError(f"Cannot read {self._address.name}: {cause.strerror}.") from None

    def _find_keyframe(self, start: float) -> tuple[float, int]:
        """Returns where to seek for the last keyframe at or before a time, and the packets to pass over from there."""
        for lead in (*SEEK_LEADS, math.inf):
            with self._open() as scout:
                has_moved = _go_towards(scout, start - lead)
                count = _count_to_keyframe(scout, start)
            if count is not None or not has_moved:
                break
        return start - lead, count or 0

    def _read(self, start: float) -> Generator[Sample, None, None]:
        """Yields the file's own packets if a browser plays them from there, and otherwise its pictures."""
        with self._open() as reader:
            has_pts = not reader.clock.is_raw and reader.stream.container.format.name not in _FORMATS_WITHOUT_PTS
            may_copy = has_pts and can_remux(reader.stream)
        if not (may_copy and (yield from self._packets(start))):
            yield from self._pictures(start)

    def _packets(self, start: float) -> Generator[Sample, None, bool]:
        """Yields packets, or returns False at once if they begin with an open GOP, at which Chromium fails."""
        target, count = self._find_keyframe(start)
        with self._open() as reader:
            _go_towards(reader, target)
            reader.pass_over(count)
            decoder = reader.stream.codec_context
            annex_b = AnnexB(decoder.name, decoder.extradata)
            # The header of MPEG-TS describes only its beginning, so its keyframes have to describe themselves.
            coding = Coding(decoder.name, bool(decoder.has_b_frames), None if reader.clock.may_jump else reader.stream)
            latest = -math.inf
            for packet, time in reader.packets():
                data = bytes(packet)
                is_first = latest == -math.inf
                if not annex_b.is_whole(data) or (is_first and not packet.is_keyframe):
                    continue
                if is_first and annex_b.may_open_gop(data):
                    return False
                if time > latest and self._is_over(latest if coding.has_b_frames else time, packet.is_discard):
                    break
                latest = max(latest, time)
                payload = data if coding.template else annex_b.convert(data, packet.is_keyframe)
                yield Sample(payload, coding, time, time, packet.is_keyframe)
        return True

    def _is_over(self, time: float, is_hidden: bool) -> bool:
        """Returns whether a time is past the part that is read, or an edit list hides the rest."""
        return time >= self._end - _PRECISION or (is_hidden and time > 0)

    def _pictures(self, start: float) -> Generator[Sample, None, None]:
        memory = MemoryClaim(f"a clip of {self._address.name}")
        frames = video_frames(
            self._address,
            threading.Event(),
            1 / PICTURE_RATE,
            start=start,
            end=None if self._end == math.inf else self._end,
            max_side=lambda: PICTURE_SIDE,
            on_problem=lambda problem: None,  # The source reports the file's damage.
            claim=lambda size, picture_size: memory.resize(size),
        )
        try:
            for frame in frames:
                yield Sample(frame.pixels, RGB, frame.time, frame.time)
        finally:
            frames.close()
            memory.release()
