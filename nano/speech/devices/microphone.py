"""`SoundInput`, a microphone."""

import logging
import sys
import threading
from collections import deque
from collections.abc import Callable

from nano.errors import choose
from nano.media.sound import SPEECH_RATE, Resampler, Sound, join_sounds
from nano.speech.devices.played import StreamClock, played_during
from nano.speech.devices.process import DeviceProcess
from nano.speech.devices.stream import Block, DeviceStream
from nano.speech.echo import ECHO_MODES, echo_filter

MOST_UNREAD_BLOCKS = 500
"""Ten seconds."""

_log = logging.getLogger(__name__)


class _QuickSwitching:
    """Shortens Python's switch interval while a microphone is open.

    Cancelling a block's echo lets go of the GIL dozens of times. Beside a busy Python thread, winning it back takes
    up to that interval each time, and at the usual 5 ms the microphone would fall ever further behind.
    """

    SECONDS = 0.0002

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._microphones = 0
        self._usual = sys.getswitchinterval()

    def enter(self) -> None:
        with self._lock:
            if not self._microphones:
                self._usual = sys.getswitchinterval()
                sys.setswitchinterval(min(self._usual, self.SECONDS))
            self._microphones += 1

    def leave(self) -> None:
        with self._lock:
            self._microphones -= 1
            if not self._microphones:
                sys.setswitchinterval(self._usual)


_quick_switching = _QuickSwitching()


class SoundInput(DeviceStream):
    """A microphone that gives sound at 16 kHz, without what this process's speakers play.

    `device` is a part of its name, or its number. If it is lost, `on_problem` gets the reason, and None once it is
    back. `echo` is "cancel", "mute" (silence while a speaker plays) or "off" (for a headset).
    """

    _direction = "input"

    def __init__(
        self,
        device: str | int | None = None,
        on_problem: Callable[[str | None], None] | None = None,
        echo: str = "cancel",
    ) -> None:
        super().__init__(device, on_problem)
        self.echo = choose("echo mode", echo, ECHO_MODES)
        self._arrived = threading.Condition()
        self._unread: deque[Sound] = deque(maxlen=MOST_UNREAD_BLOCKS)
        self.overruns = 0
        """How often sound was lost, in the driver or because nobody read it for ten seconds."""

    def open(self) -> None:
        if not self._thread:
            self._filter = echo_filter(self.echo)
            self._unread.clear()
        super().open()

    def read(self, timeout: float | None = None) -> Sound | None:
        """Returns all that has been heard since the last call, or None if nothing comes in time or it is closed."""
        with self._arrived:
            self._arrived.wait_for(lambda: self._unread or self._closing.is_set(), timeout)
            pieces = list(self._unread)
            self._unread.clear()
        return join_sounds(pieces, SPEECH_RATE) if pieces else None

    def close(self) -> None:
        super().close()
        with self._arrived:
            self._arrived.notify_all()

    def _begin(self, process: DeviceProcess, rate: int) -> None:
        self._resampler = Resampler(SPEECH_RATE)
        self._clock = StreamClock()
        _quick_switching.enter()

    def _take(self, block: Block) -> None:
        sound = self._resampler.convert(block.sound)
        self._clock.advance(len(sound.samples), block.time, block.glitched)
        if self.echo != "off":
            sound = self._filter.process(sound, played_during(self._clock, len(sound.samples)))
        with self._arrived:
            if block.glitched or len(self._unread) == MOST_UNREAD_BLOCKS:
                self._count_overrun()
            self._unread.append(sound)
            self._arrived.notify_all()

    def _count_overrun(self) -> None:
        self.overruns += 1
        if self.overruns == 1:
            _log.warning(
                "The microphone %r lost sound that was not read in time. Later losses are only counted.", self.name
            )

    def _end(self) -> None:
        _quick_switching.leave()
