"""`HeldOutput`, which lets a reply's first words be synthesized before it is certain that they will be said."""

import threading

from nano.media.sound import Sound
from nano.speech.output import SoundOutput


class HeldOutput:
    """A `SoundOutput` that keeps its sound back until `release`, and then passes everything on to another."""

    def __init__(self, output: SoundOutput) -> None:
        self._output = output
        self._lock = threading.Lock()
        self._held: list[Sound] = []
        self._origin: float | None = None
        """The other output's position at which this one's is 0, once it is released."""

    def release(self) -> None:
        with self._lock:
            if self._origin is None:
                starts = [self._output.play(sound) for sound in self._held]
                self._origin = starts[0] if starts else self._output.position
                self._held.clear()

    def play(self, sound: Sound) -> float:
        with self._lock:
            if self._origin is not None:
                return self._output.play(sound) - self._origin
            start = self._held_seconds()
            self._held.append(sound)
            return start

    def stop(self) -> None:
        with self._lock:
            self._held.clear()
            if self._origin is not None:
                self._output.stop()

    @property
    def position(self) -> float:
        with self._lock:
            return 0.0 if self._origin is None else self._output.position - self._origin

    @property
    def queued(self) -> float:
        with self._lock:
            return self._held_seconds() if self._origin is None else self._output.queued

    def _held_seconds(self) -> float:
        return sum(sound.duration for sound in self._held)
