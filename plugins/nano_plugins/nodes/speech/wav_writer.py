"""Writes a stream of sound to a WAV file, which is complete after every piece."""

import wave
from pathlib import Path

import numpy as np

from nano.errors import InputError
from nano.files import DiskError, disk_errors
from nano.media.sound import SPEECH_RATE, Resampler, Sound

_MOST_BYTES = 4_000_000_000


def check_wav_path(path: Path) -> None:
    if path.suffix.lower() != ".wav":
        raise InputError(f"Sound is recorded as WAV, so {path.name!r} must end in .wav.")


class WavWriter:
    """Replaces a file with 16-bit sound. Without a `rate`, it has that of the first piece."""

    def __init__(self, path: Path, rate: int | None = None, channels: int = 1) -> None:
        self._path = path
        self._channels = channels
        self._resampler = None if rate is None else Resampler(rate)
        with disk_errors(f"write {path}"):
            self._file = path.open("wb")
        self._wav = wave.open(self._file, "wb")  # noqa: SIM115 - It stays open until close.
        self._wav.setparams((channels, 2, rate or SPEECH_RATE, 0, "NONE", ""))

    def write(self, sound: Sound) -> None:
        if self._resampler is None:
            self._resampler = Resampler(sound.rate)
            self._wav.setframerate(sound.rate)
        self._append(self._resampler.convert(sound))

    def close(self) -> None:
        with disk_errors(f"write {self._path}"), self._file, self._wav:
            if self._resampler:
                self._append(self._resampler.flush())

    def _append(self, sound: Sound) -> None:
        data = np.repeat(sound.pcm16(), self._channels).tobytes()
        with disk_errors(f"write {self._path}"):
            if self._file.tell() + len(data) > _MOST_BYTES:
                raise DiskError(f"{self._path} is full, since a WAV file holds 4 GB.")
            self._wav.writeframes(data)
            self._file.flush()
