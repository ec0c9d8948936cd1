"""The footage of a live camera: its own packets where it has them, and otherwise its frames."""

import math
import time
from collections.abc import Callable
from typing import Any

from av.format import Flags

from nano.media.video.nal_units import AnnexB
from nano_vision.capture import PacketListener
from nano_vision.clips.frame_footage import RingFootage
from nano_vision.clips.sample import Coding, Sample, can_remux
from nano_vision.frame import Frame

_JUMP_SECONDS = 5.0
"""Timestamps have jumped if they move this much further than the time of capture, or this far back."""
_SHORTEST_FRAME = 0.001


class _PresentationClock:
    """Gives packets times of presentation that run on through missing timestamps, jumps and reconnections.

    The camera's timestamps are used where they can be, since they have no jitter and give the order of B-frames.
    """

    def __init__(self) -> None:
        self.has_reordered = False
        self._latest = 0.0
        """The latest time of presentation so far."""
        self._latest_stamp: float | None = None
        self._captured = math.inf

    def restart(self) -> None:
        self._latest_stamp = None

    def pts(self, stamp: float | None, captured: float, is_keyframe: bool) -> float:
        passed = max(captured - self._captured, _SHORTEST_FRAME)
        self._captured = captured
        step = None if stamp is None or self._latest_stamp is None else stamp - self._latest_stamp
        if step is not None and -_JUMP_SECONDS < step < 0 and not is_keyframe:
            self.has_reordered = True
            return self._latest + step
        if step is None or not 0 < step < passed + _JUMP_SECONDS:
            step = passed
        self._latest += step
        if stamp is None:  # RTSP's first packet has no timestamp, and the others count from it.
            stamp = 0 if self._latest_stamp is None else self._latest_stamp + step
        self._latest_stamp = stamp
        return self._latest


class _PacketCopier:
    """Copies the packets of one connection into samples, which outlive it and which no decoder changes."""

    def __init__(self, stream: Any, clock: _PresentationClock) -> None:
        decoder = stream.codec_context
        self._codec: str = decoder.name
        self._has_b_frames = bool(decoder.has_b_frames)
        self._has_stamps = _has_timestamps(stream)
        self._annex_b = AnnexB(decoder.name, decoder.extradata)
        self._clock = clock
        self._needs_keyframe = True
        clock.restart()

    def copy(self, packet: Any, captured: float, has_slow_clock: bool, is_wanted: bool) -> Sample | None:
        """Returns a packet's sample, unless it is not wanted or could not be decoded."""
        if hasattr(packet, "has_sidedata") and packet.has_sidedata("new_extradata"):  # PyAV 14 lacks the method.
            self._annex_b.read_header(bytes(packet.get_sidedata("new_extradata")))
        if not is_wanted and not packet.is_keyframe:
            return None
        data = self._annex_b.convert(bytes(packet), packet.is_keyframe)  # It also notes new parameter sets.
        if not is_wanted or not data or not self._annex_b.has_parameter_sets:
            return None
        if self._needs_keyframe and not packet.is_keyframe:
            return None
        self._needs_keyframe = False
        has_b_frames = self._has_b_frames or self._clock.has_reordered
        has_stamp = self._has_stamps and packet.pts is not None and (has_b_frames or not has_slow_clock)
        stamp = float(packet.pts * packet.time_base) if has_stamp else None
        pts = self._clock.pts(stamp, captured, packet.is_keyframe)
        return Sample(data, Coding(self._codec, has_b_frames), captured, pts, packet.is_keyframe)


def _has_timestamps(stream: Any) -> bool:
    return not stream.container.format.flags & Flags.no_timestamps.value


class CameraFootage(RingFootage):
    """The footage of a camera that `live_frames` reads. Its clock is that of `Frame.arrival`."""

    def __init__(self, name: Callable[[], str]) -> None:
        super().__init__(name, claims_memory=True)
        self._presentation = _PresentationClock()
        self._has_packets = False
        self._clock.note(time.time(), time.monotonic())

    def tap(self, stream: Any) -> PacketListener | None:
        """Returns the listener for a new connection's packets, or None if the footage has to be made of frames."""
        decoder = stream.codec_context
        is_order_known = _has_timestamps(stream) or not decoder.has_b_frames
        self._has_packets = decoder.name == "mjpeg" or (can_remux(stream) and is_order_known)
        if not self._has_packets:
            return None
        if decoder.name == "mjpeg":
            return self._add_jpeg_packet
        copier = _PacketCopier(stream, self._presentation)

        def add_packet(packet: Any, captured: float, has_slow_clock: bool) -> None:
            if sample := copier.copy(packet, captured, has_slow_clock, is_wanted=self._seconds is not None):
                self._add_sample(sample)

        return add_packet

    def _add_jpeg_packet(self, packet: Any, captured: float, has_slow_clock: bool) -> None:
        if self._wants_picture(captured):
            self._add_jpeg(bytes(packet), captured)

    def add(self, frame: Frame) -> None:
        self._clock.note(frame.time, frame.arrival)
        if not self._has_packets:
            self._add_pixels(frame, frame.arrival)

    def free_memory(self) -> bool:
        """Forgets the past, for the sake of a claim that matters more. Returns whether that freed anything."""
        return self._ring.free_memory()
