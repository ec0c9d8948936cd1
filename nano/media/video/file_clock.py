"""Gives a video file's frames their times, whatever its timestamps do."""

import math
from typing import Any

import av
from av.format import Flags

_DEFAULT_RATE = 25
"""The frames a second that FFmpeg assumes for a stream that states none."""
_LONGEST_GAP = 10.0
"""The seconds beyond which a gap is a jump of the clock, in a format that allows jumps. It is ffmpeg's limit too."""
_ABSURD_GAP = 30 * 3600
"""The seconds beyond which a gap in any format comes from a damaged timestamp, as ffmpeg also holds."""
_JITTER = 0.1
"""The seconds by which a timestamp may fall back without counting as a restart."""


class FileClock:
    """The seconds since a file's start. They run on when its timestamps restart, jump or are absent.

    Every packet goes through `mend` before it is decoded or skipped, and every frame through `time_of`.
    """

    def __init__(self, stream: Any) -> None:
        video = stream.container
        self.is_raw = bool(video.format.flags & Flags.no_timestamps.value)
        """Whether the file has no timestamps at all."""
        self.may_jump = bool(video.format.flags & Flags.ts_discont.value)
        """Whether the format allows its clock to jump, as MPEG-TS does."""
        own_rate = stream.codec_context.framerate if self.is_raw else None
        self.period = 1 / float(own_rate or stream.guessed_rate or stream.average_rate or _DEFAULT_RATE)
        """The usual seconds from one frame to the next."""
        self.tick = float(stream.time_base)
        self.origin = 0.0
        """The timestamp of the file's start, in seconds."""
        if self.may_jump and stream.start_time is not None:
            self.origin = stream.start_time * self.tick
        elif video.start_time is not None:
            self.origin = video.start_time / av.time_base
        self.next_time = 0.0
        """The time at which the last frame ends."""
        self.has_jumped = False
        """Whether the timestamps restarted or jumped at the last packet."""

        self._duration = self.period
        self._shift = 0
        self._last_dts: int | None = None
        self._latest_pts: int | None = None
        self._last_time = -math.inf
        self._frame_stamps = {"pts": -math.inf, "dts": -math.inf}
        self._faults = {"pts": 0, "dts": 0}

    def _jump(self, pts: int | None, dts: int | None, is_keyframe: bool) -> int:
        """Returns the ticks by which a packet has jumped away from those before it, or 0 if it follows them."""
        step = round(self._duration / self.tick)
        dts_gap = None if dts is None or self._last_dts is None else dts - self._last_dts - step
        if is_keyframe and pts is not None and self._latest_pts is not None:  # It is shown after all earlier packets.
            gap = pts - self._latest_pts - step
            restarts = pts <= self._latest_pts and (dts_gap is None or dts_gap < -step)
            return gap if restarts or (self.may_jump and gap * self.tick > _LONGEST_GAP) else 0
        if self.may_jump and dts_gap is not None:
            return 0 if -self._duration - _JITTER < dts_gap * self.tick < _LONGEST_GAP else dts_gap
        return 0

    def mend(self, packet: Any) -> float:
        """Moves a packet's timestamps so that they go on from the earlier ones, and returns its time."""
        if self.is_raw:
            packet.pts = packet.dts = None
            return self.next_time
        stamps = [None if stamp is None else stamp + self._shift for stamp in (packet.pts, packet.dts)]
        jump = self._jump(stamps[0], stamps[1], packet.is_keyframe)
        self._shift -= jump
        self.has_jumped = bool(jump)
        pts, dts = (None if stamp is None else stamp - jump for stamp in stamps)
        packet.pts = pts
        packet.dts = dts
        self._duration = packet.duration * self.tick if (packet.duration or 0) > 0 else self.period
        if dts is not None:
            self._last_dts = dts
        elif self._last_dts is not None:
            self._last_dts += round(self._duration / self.tick)
        if pts is not None:
            self._latest_pts = pts if self._latest_pts is None else max(pts, self._latest_pts)
        stamp = dts if pts is None else pts
        return self.next_time if stamp is None else stamp * self.tick - self.origin

    def _best_stamp(self, frame: Any) -> int | None:
        """Returns a frame's pts, or its dts if that has been in order more often. FFmpeg's own tools choose so."""
        stamps: dict[str, int | None] = {"pts": frame.pts, "dts": frame.dts}
        for kind, stamp in stamps.items():
            if stamp is not None:
                self._faults[kind] += stamp <= self._frame_stamps[kind]
                self._frame_stamps[kind] = stamp
        trusts_pts = frame.dts is None or self._faults["pts"] <= self._faults["dts"]
        return stamps["pts" if frame.pts is not None and trusts_pts else "dts"]

    def time_of(self, frame: Any) -> float:
        """Returns the time of the next frame that the decoder has given. It is always after that of the last."""
        stamp = self._best_stamp(frame)
        seconds = self.next_time if stamp is None else max(stamp * self.tick - self.origin, 0)
        is_absurd = math.isfinite(self._last_time) and seconds > self._last_time + _ABSURD_GAP
        if seconds <= self._last_time or is_absurd:
            seconds = self.next_time
        self._last_time = seconds
        self.next_time = seconds + (self.period if stamp is None else self._duration)
        return round(seconds, 6)

    def skip_frame(self) -> None:
        """Lets the time of a frame pass that was not decoded. Frames with timestamps need no such help."""
        if self.is_raw:
            self.next_time += self.period
