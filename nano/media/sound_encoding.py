"""Encodes sound as WAV, raw PCM, FLAC, MP3, Opus or AAC, for a stream or a file."""

import io
import itertools
import os
import tempfile
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from nano.errors import InputError, choose
from nano.files import user_path, write_atomically
from nano.media.sound import SPEECH_RATE, Resampler, Sound, check_rate


@dataclass(frozen=True)
class SoundFormat:
    """FFmpeg's names for a format, and what it can hold."""

    container: str
    codec: str
    media_type: str
    rates: tuple[int, ...] = ()
    """The only sample rates that it allows, if there is a limit."""
    bit_rate: int = 0


_MPEG_RATES = (8000, 11025, 12000, 16000, 22050, 24000, 32000, 44100, 48000)
FORMATS = {
    "wav": SoundFormat("wav", "pcm_s16le", "audio/wav"),
    "pcm": SoundFormat("s16le", "pcm_s16le", "audio/pcm"),
    "flac": SoundFormat("flac", "flac", "audio/flac"),
    "mp3": SoundFormat("mp3", "libmp3lame", "audio/mpeg", _MPEG_RATES, 64_000),
    "opus": SoundFormat("ogg", "libopus", "audio/ogg", (8000, 12000, 16000, 24000, 48000), 40_000),
    "aac": SoundFormat("adts", "aac", "audio/aac", _MPEG_RATES, 48_000),
}
_SUFFIXES = {f".{name}": name for name in FORMATS} | {".ogg": "opus"}
_BLOCK_BYTES = 1 << 20

_Write = tuple[int, bytes]
"""An offset in the file, and the bytes that go there."""


class _Sink(io.RawIOBase):
    """Collects what the muxer writes, since a failed write to a real file can crash it."""

    def __init__(self, can_seek: bool) -> None:
        self._can_seek = can_seek
        self._position = 0
        self._size = 0
        self._writes: list[_Write] = []

    def writable(self) -> bool:
        return True

    def seekable(self) -> bool:
        return self._can_seek

    def seek(self, offset: int, whence: int = os.SEEK_SET) -> int:
        self._position = offset + {os.SEEK_SET: 0, os.SEEK_CUR: self._position, os.SEEK_END: self._size}[whence]
        return self._position

    def write(self, data: bytes) -> int:  # type: ignore[override]
        self._writes.append((self._position, bytes(data)))
        self._position += len(data)
        self._size = max(self._size, self._position)
        return len(data)

    def take(self) -> list[_Write]:
        writes = self._writes
        self._writes = []
        return writes


def encode_sound(sounds: Iterable[Sound], format: str, rate: int | None = None) -> Iterator[bytes]:
    """Returns the bytes of one mono file, as the sounds come. Without a `rate`, it keeps that of the first sound.

    The header can give the length only if `sounds` is a list, for which all the bytes come at once.
    """
    chosen = _checked_format(format, rate)
    if isinstance(sounds, Sequence):
        return _whole_file(sounds, chosen, rate, io.BytesIO())
    batches = _encode(sounds, chosen, rate, can_seek=False)
    return (b"".join(data for _, data in writes) for writes in batches if writes)


def format_of(path: str | os.PathLike[str]) -> str:
    """Returns the format that a file's suffix names."""
    suffix = user_path(path).suffix.lower()
    if suffix not in _SUFFIXES:
        raise InputError(f"Cannot tell the format of {path}. End its name with one of: {', '.join(_SUFFIXES)}.")
    return _SUFFIXES[suffix]


def save_sound(sounds: Iterable[Sound], path: str | os.PathLike[str], rate: int | None = None) -> None:
    """Writes the sounds to one file, in the format of its suffix. After a failure, any older file is still there."""
    chosen = _checked_format(format_of(path), rate)
    target = user_path(path)
    write_atomically(target, _through_disk(sounds, chosen, rate, target.parent))


def _checked_format(name: str, rate: int | None) -> SoundFormat:
    chosen = FORMATS[choose("sound format", name, FORMATS)]
    if rate is not None:
        check_rate(rate)
        if chosen.rates and rate not in chosen.rates:
            raise InputError(f"{name} cannot have the rate {rate}. Choose from: {', '.join(map(str, chosen.rates))}.")
    return chosen


def _through_disk(sounds: Iterable[Sound], chosen: SoundFormat, rate: int | None, folder: Path) -> Iterator[bytes]:
    with tempfile.TemporaryFile(dir=folder) as scratch:
        yield from _whole_file(sounds, chosen, rate, scratch)


def _whole_file(sounds: Iterable[Sound], chosen: SoundFormat, rate: int | None, scratch: IO[bytes]) -> Iterator[bytes]:
    """Puts the file together in `scratch`, where the muxer can go back and complete the header."""
    for offset, data in itertools.chain.from_iterable(_encode(sounds, chosen, rate, can_seek=True)):
        scratch.seek(offset)
        scratch.write(data)
    scratch.seek(0)
    yield from iter(lambda: scratch.read(_BLOCK_BYTES), b"")


def _encode(sounds: Iterable[Sound], chosen: SoundFormat, rate: int | None, can_seek: bool) -> Iterator[list[_Write]]:
    """Yields what the muxer has written after each sound, and at the end."""
    import av

    pieces = iter(sounds)
    first = next(pieces, None) or Sound.from_pcm16(b"", SPEECH_RATE)
    if rate is None:
        rate = min((each for each in chosen.rates if each >= first.rate), default=max(chosen.rates or [first.rate]))
    sink = _Sink(can_seek)
    options = {"fflags": "+bitexact", "flush_packets": "1"}  # The first leaves the encoder's name out of the header.
    if chosen.container == "ogg":
        options["page_duration"] = "100000"  # in microseconds. By default a whole second is held back.
    with av.open(sink, "w", chosen.container, container_options=options) as container:
        stream = container.add_stream(chosen.codec, rate, layout="mono")
        assert isinstance(stream, av.AudioStream)
        stream.bit_rate = chosen.bit_rate
        container.start_encoding()
        position = 0
        for sound in _resampled(itertools.chain([first], pieces), rate):
            if len(sound.samples):
                frame = av.AudioFrame.from_ndarray(sound.pcm16()[None], "s16", "mono")
                frame.sample_rate = rate
                frame.pts = position
                position += frame.samples
                container.mux(stream.encode(frame))
                yield sink.take()
        container.mux(stream.encode(None))
    yield sink.take()


def _resampled(sounds: Iterable[Sound], rate: int) -> Iterator[Sound]:
    resampler = Resampler(rate)
    yield from map(resampler.convert, sounds)
    yield resampler.flush()
