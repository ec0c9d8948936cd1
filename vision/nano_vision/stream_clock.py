"""Works out when a camera's packets were captured, from their timestamps and from how they arrive."""

import itertools
import statistics
from collections import deque
from typing import NamedTuple

LONGEST_BURST_SECONDS = 4.0
"""The most that is allowed for a camera that holds pictures back, to send them together."""
_DRIFT = 0.02
"""How much slower than ours a camera's clock may run, until it has proved slower."""
_DRIFT_MARGIN = 1.2
_PAUSE_SECONDS = 0.5
"""A longer silence ends a burst."""
_LATE_SECONDS = 0.5
_FEWEST_LATE_PACKETS = 10
_MOST_LATE_PACKETS = 300


class _Packet(NamedTuple):
    stamp: float
    arrival: float
    size: int


def _runs_on(last_stamp: float, stamp: float) -> bool:
    """Returns whether a clock has neither stopped nor started again."""
    return stamp != last_stamp and stamp > last_stamp - 1


def _peak_to_mean(values: list[float]) -> float:
    return max(values) / (statistics.fmean(values) or 1)


def _has_spare_bandwidth(packets: list[_Packet]) -> bool:
    """Returns whether large packets came about as quickly as small ones, which a full link does not allow."""
    gaps = [later.arrival - earlier.arrival for earlier, later in itertools.pairwise(packets)]
    # The demuxer may hold a packet until the next two have begun, so the time of those at the ends is not known.
    return _peak_to_mean([each.size for each in packets[2:-2]]) > 2 * _peak_to_mean(gaps)


class StreamClock:
    """Turns a stream's timestamps into times of capture, by taking its fastest packet to have had no delay."""

    def __init__(self) -> None:
        self.allowance = 0.0
        """The seconds by which the last packet may be late because the camera sends in bursts."""
        self.is_slow = False
        """Whether the timestamps have proved to fall behind although nothing holds the packets up."""
        self._count = 0
        self._offset = 0.0
        self._drift = _DRIFT
        self._last: _Packet | None = None
        self._burst_start: _Packet | None = None
        self._late: deque[_Packet] = deque(maxlen=_MOST_LATE_PACKETS)

    def captured(self, stamp: float | None, arrival: float, size: int = 0) -> float:
        """Returns when the next packet was captured, on the clock of `arrival`."""
        if stamp is None:
            return arrival
        packet = _Packet(stamp, arrival, size)
        last = self._last
        offset = arrival - stamp
        self._count += 1
        # A server may send its first picture at once, and hold each later one for as long as its pipeline takes.
        if last and self._count > 2 and _runs_on(last.stamp, stamp):
            offset = min(offset, self._offset + self._drift * (arrival - last.arrival))
        self._offset = offset
        self._follow_bursts(packet)
        self._follow_slow_clock(packet)
        self._last = packet
        return stamp + self._offset

    def _follow_bursts(self, packet: _Packet) -> None:
        """Allows for a burst like the one before it. What follows a stall in a steady stream gets no allowance."""
        start, last = self._burst_start, self._last
        if not start or not last:
            self._burst_start = packet
        elif (pause := packet.arrival - last.arrival) > _PAUSE_SECONDS:
            sending = last.arrival - start.arrival
            lead = last.stamp - start.stamp - sending
            self.allowance = min(max(lead, 0), LONGEST_BURST_SECONDS) if sending < pause else 0
            self._burst_start = packet
        elif packet.arrival - start.arrival > self.allowance:
            self.allowance = 0

    def _follow_slow_clock(self, packet: _Packet) -> None:
        """Tells a slow clock, such as one that counts 25 frames a second where there are 10, from a slow network."""
        delay = packet.arrival - packet.stamp - self._offset
        if delay <= _LATE_SECONDS + self.allowance:
            self._late.clear()
            return
        self._late.append(packet)
        if len(self._late) < _FEWEST_LATE_PACKETS:
            return
        first = self._late[0]
        elapsed = packet.arrival - first.arrival
        lost = elapsed - (packet.stamp - first.stamp)
        is_gradual = lost > 0 and delay - lost < 2 * _LATE_SECONDS  # A sudden delay comes from a stall.
        if elapsed > 0 and is_gradual and _has_spare_bandwidth(list(self._late)):
            self.is_slow = True
            self._drift = max(self._drift, _DRIFT_MARGIN * lost / elapsed)
            self._offset = packet.arrival - packet.stamp
            self._late.clear()
