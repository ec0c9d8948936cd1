"""`SoundDevice`, a speaker."""

import threading
from collections.abc import Callable
from queue import SimpleQueue

from nano.errors import Busy, NanoError
from nano.media.sound import Resampler, Sound
from nano.speech.devices import played
from nano.speech.devices.process import DeviceProcess
from nano.speech.devices.stream import Block, DeviceStream

MOST_QUEUED_SECONDS = 300


class _Feed:
    """The sound on its way to one worker. A thread sends it, so that a stuck worker holds no caller up."""

    def __init__(self, process: DeviceProcess, rate: int) -> None:
        self._resampler = Resampler(rate)
        self._outbox: SimpleQueue[tuple[int, bytes] | None] = SimpleQueue()
        self._serial = 0
        self._unplayed = 0
        self._played = played.PlayedSound()
        played.speakers.append(self._played)
        threading.Thread(target=self._send, args=(process,), name="speaker feed", daemon=True).start()

    @property
    def seconds(self) -> float:
        return self._unplayed / self._resampler.rate

    def add(self, sound: Sound) -> None:
        samples = self._resampler.convert(sound).pcm16()
        self._unplayed += len(samples)
        self._played.is_sounding = self._unplayed > 0
        self._outbox.put((self._serial, samples.tobytes()))

    def clear(self) -> None:
        self._resampler.flush()
        self._serial += 1
        self._unplayed = 0
        self._outbox.put((self._serial, b""))

    def count(self, block: Block) -> None:
        if block.serial == self._serial:
            self._unplayed -= block.queued_samples
        self._played.is_sounding = self._unplayed > 0 or block.queued_samples > 0
        self._played.add(block.sound, block.time, block.glitched)

    def close(self) -> None:
        self._outbox.put(None)
        played.speakers.remove(self._played)

    def _send(self, process: DeviceProcess) -> None:
        while message := self._outbox.get():
            process.send("play", *message)


class SoundDevice(DeviceStream):
    """A speaker, as a `SoundOutput`. Sound counts as played once it is in the device's buffer, of about 0.1 s.

    `device` is a part of its name, or its number. If it is lost, `on_problem` gets the reason, and None once it is
    back. Meanwhile sound is skipped, so that nobody waits for it and nothing stale is said later.
    """

    _direction = "output"

    def __init__(self, device: str | int | None = None, on_problem: Callable[[str | None], None] | None = None) -> None:
        super().__init__(device, on_problem)
        self._lock = threading.RLock()
        self._feed: _Feed | None = None
        self._position = 0.0
        self._queue_end = 0.0
        self.underruns = 0
        """How often the device ran out of sound, which is heard as a gap."""
        self.skipped_seconds = 0.0
        """How much sound was not played because the device was lost."""

    def play(self, sound: Sound) -> float:
        with self._lock:
            if not self._thread:
                raise NanoError("The speaker is not open. Call open() first.")
            if self.queued + sound.duration > MOST_QUEUED_SECONDS:
                raise Busy(f"A speaker queues at most {MOST_QUEUED_SECONDS} s. Play long sounds a piece at a time.")
            start = self._queue_end
            self._queue_end += sound.duration
            if self._feed:
                self._feed.add(sound)
            else:
                self._skip_queue()
            return start

    def stop(self) -> None:
        with self._lock:
            self._queue_end = self._position
            if self._feed:
                self._feed.clear()

    @property
    def position(self) -> float:
        return self._position

    @property
    def queued(self) -> float:
        with self._lock:
            return self._queue_end - self._position

    def close(self) -> None:
        """Drops what is queued, and lets the device's buffer play out."""
        self.stop()
        super().close()

    def _skip_queue(self) -> None:
        self.skipped_seconds += self.queued
        self._position = self._queue_end

    def _begin(self, process: DeviceProcess, rate: int) -> None:
        with self._lock:
            self._feed = _Feed(process, rate)

    def _take(self, block: Block) -> None:
        with self._lock:
            assert self._feed
            self._feed.count(block)
            self._position = max(self._position, self._queue_end - self._feed.seconds)
            self.underruns += block.glitched

    def _end(self) -> None:
        with self._lock:
            assert self._feed
            self._feed.close()
            self._feed = None
            self._skip_queue()
