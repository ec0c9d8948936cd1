"""Reads the sound of any audio or video file that FFmpeg knows, a piece at a time."""

import logging
import os
import re
from collections.abc import Callable, Generator, Iterator
from contextlib import ExitStack
from functools import cache
from typing import IO, Any

import av
import numpy as np

from nano.arrays import Array
from nano.errors import InputError
from nano.files import user_path
from nano.media.sound import HIGHEST_RATE, LOWEST_RATE, SPEECH_RATE, Resampler, Sound
from nano.media.sound_source import SoundSource

logger = logging.getLogger(__name__)

SoundFile = str | os.PathLike[str] | IO[bytes]

_PIECE_VALUES = 32_768
"""Frames are gathered until they hold this many samples in all their channels, as each piece has a cost in Python."""
_SHORTEST_GAP = 0.1
_LONGEST_GAP = 10.0
"""A longer jump in a file's timestamps is taken for a new clock, and is not filled with silence."""
_LENGTH_TOLERANCE = 0.5
_CANCELLED_POWER = 0.25
"""Channels cancel out if their mean has less than this share of the power that the mean of unrelated ones has."""
_LOUDEST_SAMPLE = 1e6
_BARE_SAMPLES = re.compile(r"alaw|mulaw|[su](8|16[bl]e)")
"""The formats that FFmpeg chooses by suffix alone, and then reads at 44.1 kHz whatever their real rate."""


@cache
def _audio_decoders() -> str:
    names = set()
    for name in av.codecs_available:
        try:
            codec = av.Codec(name, "r")
        except ValueError:  # It only encodes.
            continue
        if codec.type == "audio":
            names.add(codec.name)
    return ",".join(names)


def _open_container(source: SoundSource) -> Any:
    # With no protocol, a playlist can open no file or URL. With no video decoder, no huge picture is decoded.
    options = {"protocol_whitelist": "none", "codec_whitelist": _audio_decoders()}
    try:
        return av.open(source, "r", container_options=options, metadata_errors="replace")
    except av.FFmpegError:
        if source.error:
            raise source.error from None
        if not source.head:
            raise InputError("it is empty") from None
        raise InputError("it is damaged, or is not an audio or video file. Playlists are not followed") from None


def _mix_down(channels: Array) -> Array:
    """Returns the mean of [samples, channels]. If they cancel out, as with a miswired plug, it returns the loudest."""
    if channels.shape[1] == 1:
        return channels[:, 0]
    mean = np.einsum("sc->s", channels) / np.float32(channels.shape[1])
    powers = np.einsum("sc,sc->c", channels, channels)
    if np.square(mean).sum() < _CANCELLED_POWER * powers.mean() / len(powers):
        return channels[:, powers.argmax()]
    return np.asarray(mean)


class _Decoder:
    """Decodes a container's main audio stream to one channel, and keeps account of what is lost."""

    def __init__(self, container: Any) -> None:
        if not container.streams.audio:
            raise InputError("it holds no sound")
        if _BARE_SAMPLES.fullmatch(container.format.name):
            raise InputError("it has no header that gives its sample rate. Convert it to WAV")
        self._container = container
        self._stream = container.streams.best("audio") or container.streams.audio[0]
        if self._stream.codec_context is None:
            raise InputError("FFmpeg has no decoder for its sound. Convert it to WAV")
        self.seconds = 0.0
        self.first_damage: float | None = None
        self._clock_offset = (container.start_time or 0) / av.time_base

    def _note_damage(self) -> None:
        if self.first_damage is None:
            self.first_damage = self.seconds

    def _frames(self) -> Iterator[Any]:
        try:
            for packet in self._container.demux(self._stream):
                # A WAV that states no size always ends in the middle of a packet.
                if packet.is_corrupt and self._container.format.name != "wav":
                    self._note_damage()
                try:
                    yield from packet.decode()
                except av.FFmpegError:
                    self._note_damage()
        except (av.FFmpegError, IndexError):  # PyAV raises the second for a stream that appears late.
            self._note_damage()

    def _gap_before(self, frame: Any) -> float:
        """Returns the seconds that are missing before a frame. Silence in their place keeps subtitles in step."""
        if frame.time is None:
            return 0.0
        gap = float(frame.time - self._clock_offset - self.seconds)
        if abs(gap) < _SHORTEST_GAP:
            return 0.0
        if gap > 0 and self.seconds:
            self._note_damage()
        if 0 < gap <= _LONGEST_GAP:
            return gap
        self._clock_offset += gap
        return 0.0

    def _joined(self, blocks: list[Array], rate: int) -> Sound:
        channels = np.concatenate(blocks)
        if not (np.abs(channels) <= _LOUDEST_SAMPLE).all():
            self._note_damage()
            channels = np.where(np.abs(channels) <= _LOUDEST_SAMPLE, channels, np.float32(0))
        return Sound(_mix_down(channels), rate)

    def sounds(self) -> Iterator[Sound]:
        """Yields the sound at the file's own rate, which may change on the way, as may its channels."""
        blocks: list[Array] = []
        values = rate = 0
        form = None
        for frame in self._frames():
            if not LOWEST_RATE <= frame.sample_rate <= HIGHEST_RATE:
                self._note_damage()
                continue
            gap = self._gap_before(frame)
            frame_form = (frame.sample_rate, frame.format.name, frame.layout.name)
            if blocks and (gap or frame_form != form or values >= _PIECE_VALUES):
                yield self._joined(blocks, rate)
                blocks, values = [], 0
            if gap:
                yield Sound(np.zeros(round(gap * SPEECH_RATE), np.float32))
            if frame_form != form:
                form, rate = frame_form, frame.sample_rate
                to_floats = av.AudioResampler("flt")
            self.seconds += gap + frame.samples / rate
            frame.pts = None
            for converted in to_floats.resample(frame):
                blocks.append(converted.to_ndarray().reshape(converted.samples, -1))
                values += blocks[-1].size
        if blocks:
            yield self._joined(blocks, rate)

    def stated_seconds(self) -> float:
        """Returns the length that the file states for its sound, or 0."""
        if self._stream.duration:
            return float(self._stream.duration * self._stream.time_base)
        if match := re.fullmatch(r"(\d{1,6}):(\d\d):(\d\d(\.\d+)?)", self._stream.metadata.get("DURATION", "")):
            end = int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3])  # Matroska's tag
            return end - self._clock_offset
        return float((self._container.duration or 0) / av.time_base) if len(self._container.streams) == 1 else 0.0


def _read(source: SoundSource, rate: int) -> Generator[Sound, None, str | None]:
    """Yields the pieces, and returns what is wrong with the file, if anything."""
    resampler = Resampler(rate)
    with _open_container(source) as container:
        decoder = _Decoder(container)
        for sound in decoder.sounds():
            yield resampler.convert(sound)
        if decoder.seconds:
            yield resampler.flush()
        is_short = decoder.seconds < decoder.stated_seconds() - _LENGTH_TOLERANCE
        format_name = container.format.name
    if source.error:
        raise source.error
    if not decoder.seconds:
        if "mp4" in format_name and not source.seekable():
            raise InputError("an MP4 or M4A whose index comes last cannot be piped. Give the file's name")
        raise InputError("it holds no sound" if decoder.first_damage is None else "its sound is damaged")
    if source.is_truncated(format_name, is_short):
        return f"is cut short or damaged. Only {decoder.seconds:.1f} s of it could be read"
    if decoder.first_damage is not None:
        return f"is damaged, first at {decoder.first_damage:.1f} s. Some of its sound is missing"
    return None


def read_sound(
    file: SoundFile, rate: int = SPEECH_RATE, warn: Callable[[str], None] = logger.warning
) -> Generator[Sound, None, None]:
    """Yields the sound of a path or a binary file in pieces, mixed down to one channel. It opens nothing else.

    A file with no readable sound raises InputError. If only a part is lost, `warn` gets a message at the end.
    """
    is_path = isinstance(file, str | os.PathLike)
    if not is_path and not (hasattr(file, "read") and isinstance(file.read(0), bytes)):
        raise InputError(f"Audio must be a Sound, a path or a file that is open in binary mode, not {type(file)}.")
    name = os.fspath(file) if isinstance(file, str | os.PathLike) else getattr(file, "name", None)
    name = name if isinstance(name, str) else ""
    shown = name if is_path else "the file"
    try:
        with ExitStack() as stack:
            if isinstance(file, str | os.PathLike):
                file = stack.enter_context(user_path(file).open("rb"))
            problem = yield from _read(SoundSource(file, name), rate)
    except (OSError, av.FFmpegError) as error:
        raise InputError(f"Cannot read {shown}: {error.strerror or error}.") from None
    except InputError as error:
        raise InputError(f"Cannot read {shown}: {str(error).rstrip('.')}.") from None
    if problem:
        warn(f"{name if is_path else 'The file'} {problem}.")
