"""The program that holds one PortAudio stream. It imports neither nano nor numpy, and so stays small.

In a process of its own, the stream never waits for nano's GIL, PortAudio lists the devices afresh at each start,
ALSA's messages stay off nano's stderr, and a driver that hangs or aborts takes nothing else with it.

It talks over the socket that is its stdin, in tuples that start with a word. Samples are 16-bit, in one channel.

    It sends     ("devices", [(name, inputs, outputs, is default input, is default output), ...])
    It gets      ("open", "input" or "output", number)
    It sends     ("opened", rate), and for each block ("block", time, samples, glitched, serial, queued samples in it)
    It gets      ("play", serial, samples). A new serial drops what is queued under the one before
    It may send  ("failed", "package" or "library" or "device", message), and then ends
"""

import signal
import threading
import time
from array import array
from multiprocessing.connection import Connection
from typing import Any

_RATES = (48_000, 44_100, 16_000)
_BLOCKS_A_SECOND = 50
_BUFFER_SECONDS = {"input": 0.2, "output": 0.08}
"""A full input buffer is never waited for. The output's is what still sounds after a stop."""


def _describe_devices(sounddevice: Any) -> list[tuple[str, int, int, bool, bool]]:
    default_input, default_output = sounddevice.default.device
    return [
        (
            device["name"],
            device["max_input_channels"],
            device["max_output_channels"],
            number == default_input,
            number == default_output,
        )
        for number, device in enumerate(sounddevice.query_devices())
    ]


def _open_stream(sounddevice: Any, direction: str, number: int) -> Any:
    """Opens the device at the first rate that it takes.

    Many take only stereo, and a microphone may be on either side. Of more inputs than two, only one is asked for: a
    sound server then mixes them itself, and a microphone array has its processed sound in the first.
    """
    device = sounddevice.query_devices(number)
    is_stereo = device["max_input_channels"] == 2 if direction == "input" else device["max_output_channels"] >= 2
    channels = 2 if is_stereo else 1
    stream_type = sounddevice.RawInputStream if direction == "input" else sounddevice.RawOutputStream
    errors = []
    for rate in (*_RATES, round(device["default_samplerate"])):
        try:
            return stream_type(rate, rate // _BLOCKS_A_SECOND, number, channels, "int16", _BUFFER_SECONDS[direction])
        except sounddevice.PortAudioError as error:
            errors.append(error)
    raise errors[-1]


def _to_mono(data: bytes) -> bytes:
    samples = array("h", data)
    return array("h", [(left + right) // 2 for left, right in zip(samples[::2], samples[1::2], strict=True)]).tobytes()


def _to_stereo(data: bytes) -> bytes:
    samples = array("h", data * 2)
    samples[::2] = samples[1::2] = array("h", data)
    return samples.tobytes()


def _record(stream: Any, parent: Connection) -> None:
    while True:
        data, overran = stream.read(stream.blocksize)
        samples = _to_mono(bytes(data)) if stream.channels == 2 else bytes(data)
        parent.send(("block", time.monotonic(), samples, overran, 0, 0))


class _Player:
    """Plays what the parent sends, and silence in between, which keeps the echo's delay steady."""

    def __init__(self, stream: Any, parent: Connection) -> None:
        self._stream = stream
        self._parent = parent
        self._lock = threading.Lock()
        self._queue = bytearray()
        self._serial = 0

    def _receive(self) -> None:
        while True:
            try:
                _, serial, samples = self._parent.recv()
            except (EOFError, OSError):
                return
            with self._lock:
                if serial != self._serial:
                    self._queue.clear()
                    self._serial = serial
                self._queue += samples

    def run(self) -> None:
        threading.Thread(target=self._receive, daemon=True).start()
        size = 2 * self._stream.blocksize
        while True:
            with self._lock:
                serial = self._serial
                samples = bytes(self._queue[:size])
                del self._queue[:size]
            block = samples.ljust(size, b"\0")
            underran = self._stream.write(_to_stereo(block) if self._stream.channels == 2 else block)
            self._parent.send(("block", time.monotonic(), block, underran, serial, len(samples) // 2))


def _serve(parent: Connection) -> None:
    try:
        import sounddevice
    except (ImportError, OSError) as error:
        parent.send(("failed", "package" if isinstance(error, ImportError) else "library", str(error)))
        return
    parent.send(("devices", _describe_devices(sounddevice)))
    _, direction, number = parent.recv()
    with _open_stream(sounddevice, direction, number) as stream:  # Leaving this plays the device's buffer out.
        parent.send(("opened", round(stream.samplerate)))
        if direction == "input":
            _record(stream, parent)
        else:
            _Player(stream, parent).run()


def main() -> None:
    # Ctrl-C reaches the whole process group, but the parent decides when this ends.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    parent = Connection(0)
    try:
        _serve(parent)
    except (EOFError, ConnectionError):
        pass
    except Exception as error:
        parent.send(("failed", "device", str(error)))


if __name__ == "__main__":
    main()
