"""Reads a video file's frames in order from any time on, past damage, and notes what was wrong with it."""

import itertools
import threading
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import replace
from pathlib import Path
from typing import Any, NamedTuple

import av

from nano.media.video.containers import container_crop
from nano.media.video.decoding import Damage, DecodedFrame, decode_packet, is_end
from nano.media.video.file_clock import FileClock

_MOST_ERRORS_IN_A_ROW = 1000
_LENGTH_TOLERANCE = 0.25
"""The seconds by which a file may be shorter than its header says, beyond the length of one frame."""
_UNREAD_SHARE = 0.1
_UNREAD_BYTES = 65536
"""A file without a stated length is reported if both this share and this many bytes follow its last picture."""


class TimedFrame(NamedTuple):
    decoded: DecodedFrame
    number: int
    time: float


def _count(number: int, singular: str, plural: str) -> str:
    return f"1 {singular}" if number == 1 else f"{number} {plural}"


class FileReader:
    """One pass over an open video file."""

    def __init__(self, path: str, stream: Any, stopping: threading.Event) -> None:
        self.stream = stream
        self.clock = FileClock(stream)
        self.crop = container_crop(path, stream)
        self.damage = Damage()
        self.skipped = 0
        """The packets that `frames` was told to leave out."""
        self._video = stream.container
        self._file_size = Path(path).stat().st_size
        self._stopping = stopping
        self._packets = self._video_packets()
        self._number: int | None = 0
        """The number of the next frame. It is None after a seek."""
        self._patched_frames = 0
        self._patched_packets = 0
        self._packets_before_keyframe = 0
        self._read_errors = 0
        self._reached_end = False
        self._gave_up = False
        self._read_until = 0.0
        """The time at which the latest packet of any stream ends."""
        self._last_byte = 0

    def _all_packets(self) -> Iterator[Any]:
        """Yields the packets of all streams. After an error it reads on, since most formats find their step again."""
        errors_in_a_row = 0
        while errors_in_a_row < _MOST_ERRORS_IN_A_ROW:
            try:
                for packet in self._video.demux():
                    if self._stopping.is_set():
                        return
                    if is_end(packet):
                        break
                    errors_in_a_row = 0
                    yield packet
                self._reached_end = True
                return
            except av.FFmpegError:
                self._read_errors += not errors_in_a_row
                errors_in_a_row += 1
        self._gave_up = True

    def _video_packets(self) -> Iterator[tuple[Any, float]]:
        """Yields the packets of the stream that is shown, with their times."""
        for packet in self._all_packets():
            stamp = packet.dts if packet.pts is None else packet.pts
            if stamp is not None:
                ends = float((stamp + (packet.duration or 0)) * packet.time_base) - self.clock.origin
                self._read_until = max(self._read_until, ends)
            if packet.stream is self.stream and packet.size:
                self._last_byte = max(self._last_byte, (packet.pos or 0) + packet.size)
                yield packet, self.clock.mend(packet)

    def packets(self) -> Iterator[tuple[Any, float]]:
        """Returns the rest of this pass undecoded: each packet, with the time at which it is shown."""
        return self._packets

    def count_to_keyframe(self, seconds: float) -> int:
        """Counts the packets before the last keyframe at or before a time. It uses up this pass."""
        found = 0
        for count, (packet, time) in enumerate(self._packets):
            if packet.is_keyframe:
                if time > seconds:
                    break
                found = count
        return found

    def pass_over(self, packets: int) -> None:
        """Reads packets without decoding them. That is how to seek in a file whose clock may jump."""
        self._number = sum(1 for _ in itertools.islice(self._packets, packets))

    def seek(self, seconds: float) -> None:
        """Goes to a keyframe near a time by the file's index. If that fails, this pass gives no frames."""
        self._number = None
        try:
            self._video.seek(int((seconds + self.clock.origin) / self.clock.tick), stream=self.stream)
        except (av.FFmpegError, OverflowError):
            self._packets = iter(())

    def _pass_frames(self, count: int) -> None:
        for _ in range(count):
            self.clock.skip_frame()
        if self._number is not None:
            self._number += count

    def _decoded(self, skips: Callable[[float, bool], bool]) -> Iterator[DecodedFrame]:
        is_skipping = False
        had_keyframe = False
        incomplete: deque[bool] = deque(maxlen=3)
        for packet, time in self._packets:
            had_keyframe |= packet.is_keyframe
            self._packets_before_keyframe += not had_keyframe
            if skips(time, packet.is_keyframe):
                if not is_skipping:
                    yield from self._drain()
                    self.stream.codec_context.flush_buffers()
                is_skipping = True
                self.skipped += 1
                self._pass_frames(1)
                continue
            is_skipping = False
            damaged_before = self.damage.packets
            frames = decode_packet(packet, self.damage)
            is_skipped = self.damage.packets > damaged_before
            self._pass_frames(is_skipped)
            if self.clock.has_jumped:  # Where two MPEG-TS files were joined, a sound packet is marked as incomplete.
                incomplete.clear()
            incomplete.append(packet.is_corrupt and not is_skipped)
            self._patched_packets += len(incomplete) == incomplete.maxlen and incomplete[0]
            while frames:  # Nothing here may hold a frame while the next is decoded, or the decoder makes another.
                yield frames.pop(0)
        yield from self._drain()

    def _drain(self) -> list[DecodedFrame]:
        end: Any = av.Packet()
        end.stream = self.stream
        return decode_packet(end)

    def frames(self, skips: Callable[[float, bool], bool]) -> Iterator[TimedFrame]:
        """Yields the frames. `skips` gets a packet's time and whether it is a keyframe, and may have it left out."""
        aspect = None
        for decoded in self._decoded(skips):
            time = self.clock.time_of(decoded.frame)
            if self._number is None:
                if decoded.frame.pts is None and decoded.frame.dts is None:  # Nothing says where the seek has landed.
                    return
                first_time = (self.stream.start_time or 0) * self.clock.tick - self.clock.origin
                self._number = round((time - first_time) * float(self.stream.average_rate or 1 / self.clock.period))
            if aspect is None and decoded.frame.key_frame:  # A decoder drops what comes before it without an error.
                self.damage.packets = max(self.damage.packets, self._packets_before_keyframe)
            # The decoder announces a new pixel aspect while it still holds frames from before that keyframe.
            if aspect is None or decoded.frame.key_frame:
                aspect = decoded.pixel_aspect
            self._patched_frames += decoded.frame.is_corrupt
            self._number += 1
            yield TimedFrame(replace(decoded, pixel_aspect=aspect, crop=self.crop), self._number - 1, time)

    def forget_damage(self) -> None:
        """Forgets the damage so far. After a seek, frames that refer to earlier ones would count as such."""
        self.damage.packets = 0
        self._patched_frames = 0
        self._patched_packets = 0
        self._read_errors = 0

    def stated_length(self) -> float:
        """Returns the seconds that the file's header promises, or 0."""
        if self._video.format.name == "avi":  # FFmpeg shortens the duration of an AVI that is cut short.
            return float(self.stream.frames * self.clock.tick)
        if self.clock.is_raw or self.clock.may_jump:
            return 0
        # Some formats count their duration from 0, and others from their start.
        return float((self._video.duration or 0) / av.time_base - max(self.clock.origin, 0))

    def early_end(self) -> str | None:
        if self._gave_up:
            return f"it cannot be read past {self.clock.next_time:.1f} s"
        if not self._reached_end:
            return None
        stated = self.stated_length()
        if self._read_until < stated - self.clock.period - _LENGTH_TOLERANCE:
            return f"it is cut short, and ends at {self._read_until:.1f} s of {stated:.1f} s"
        unread = self._file_size - self._last_byte
        if self.clock.may_jump and unread > max(_UNREAD_BYTES, _UNREAD_SHARE * self._file_size):
            return f"its last {unread / self._file_size:.0%} holds no more of its video"
        return None

    def faults(self) -> list[str]:
        """Returns a clause for each kind of fault that was found so far."""
        found = []
        if self.damage.packets:
            found.append(str(self.damage))
        if patched := max(self._patched_frames, self._patched_packets):  # The demuxer or the decoder may notice.
            found.append(_count(patched, "frame was", "frames were") + " partly lost")
        if self._read_errors > self._gave_up:
            found.append(
                _count(self._read_errors - self._gave_up, "unreadable part was", "unreadable parts were") + " skipped"
            )
        if early_end := self.early_end():
            found.append(early_end)
        return found
