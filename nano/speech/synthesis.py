"""`Voice`, which turns text into speech with a Piper voice."""

import itertools
import logging
import math
import os
import time
import unicodedata
from collections.abc import Iterable, Iterator
from pathlib import Path

import numpy as np

from nano.arguments import check_integer, check_number
from nano.arrays import Array
from nano.device.cpu import default_threads
from nano.errors import InputError, unknown
from nano.media.sound import Sound, join_sounds
from nano.model.sharing import Shared
from nano.speech.loudness import gain_for, levelled, without_leading_silence
from nano.speech.phonemes import Phonemizer, find_espeak
from nano.speech.piper import GROWING_WINDOWS, MOST_PHONEMES, PiperNetwork, check_onnxruntime
from nano.speech.sentences import Sentence, SentenceSplitter
from nano.speech.voice_files import VoiceConfig, find_voice, local_voice

logger = logging.getLogger(__name__)

DEFAULT_VOICE = "en_US-ljspeech-medium"
"""It was trained on recordings in the public domain, so that anyone may ship it."""
SLOWEST = 0.25
FASTEST = 4.0

_MOST_THREADS = 4
_CLAUSE_MARKS = tuple(",;:")
_SENTENCE_MARKS = tuple(".!?")
_CLAUSE_PAUSE = 0.03
_SENTENCE_PAUSE = 0.22
"""The seconds that are added to the voice's own short silence at the end."""
_MARGIN_SECONDS = 0.02
_LOUDNESS_SAMPLE = "1 2 3 a"
"""espeak-ng says digits in any language, and a voice that reads letters has the last."""
STREAMING_LOAD = 0.5
"""A sentence is given out in pieces only if making its first took at most this share of the time to play it."""
_FED_AT_ONCE = 200


def check_speed(speed: object) -> None:
    check_number("speed", speed, f"number from {SLOWEST:g} to {FASTEST:g}", lambda value: SLOWEST <= value <= FASTEST)


class Voice:
    """A Piper voice. Any thread may use it."""

    def __init__(self, path: Path, threads: int) -> None:
        self._config = config = VoiceConfig.read(path)
        self.name = path.stem
        self.rate = config.rate
        self.language = config.language
        self.speakers = tuple(config.speakers)
        """The names of its speakers. It is empty for a voice that has only one."""
        self._phonemizer = Phonemizer(config.espeak_language) if config.espeak_language else None
        self._network = PiperNetwork(path, threads)
        self._gains: dict[int | None, float] = {}
        try:
            self._gain(self.speaker_number(None), live=False)  # This also finds a voice that cannot work.
        except BaseException:
            self.close()
            raise

    @classmethod
    def from_pretrained(
        cls, voice: str | os.PathLike[str] = DEFAULT_VOICE, use_cache: bool = False, threads: int | None = None
    ) -> "Voice":
        """Loads a voice by its Piper name, or from an .onnx file. With `use_cache`, callers share one instance."""
        count = min(default_threads(), _MOST_THREADS) if threads is None else check_integer("threads", threads, 1)
        cls.check(voice)
        path = find_voice(voice)
        return _shared.get((path, count), lambda: cls(path, count)) if use_cache else cls(path, count)

    @staticmethod
    def check(voice: str | os.PathLike[str] = DEFAULT_VOICE) -> None:
        """Raises the error for a malformed name or a missing file, package or program. It loads nothing."""
        local_voice(voice)
        check_onnxruntime()
        find_espeak()

    def close(self) -> None:
        self._network.close()
        if self._phonemizer:
            self._phonemizer.close()

    def __enter__(self) -> "Voice":
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def synthesize(
        self, text: str, *, speed: float = 1.0, speaker: str | int | None = None, live: bool = False
    ) -> Sound:
        """Returns the whole text as one sound. `live` says that a person is waiting, so other models give way."""
        return join_sounds(self._stream(text, speed, speaker, live, in_pieces=False), self.rate)

    def stream(
        self, text: str | Iterable[str], *, speed: float = 1.0, speaker: str | int | None = None, live: bool = False
    ) -> Iterator[Sound]:
        """Returns the sound of a text, or of its pieces, a sentence at a time, or sooner and shorter if `live`."""
        return self._stream(text, speed, speaker, live, in_pieces=live)

    def speaker_number(self, speaker: str | int | None) -> int | None:
        """Returns the number of a speaker who is given by name or number, or None if the voice has only one."""
        speakers = self._config.speakers
        if speaker is None:
            return 0 if speakers else None
        if isinstance(speaker, str) and speaker in speakers:
            return speakers[speaker]
        if str(speaker) in map(str, range(len(speakers) or 1)):
            return int(speaker) if speakers else None
        if not speakers:
            raise InputError(f"The voice {self.name} has only one speaker, so leave out the speaker {speaker!r}.")
        raise unknown("speaker", speaker, speakers)

    def _stream(
        self, text: str | Iterable[str], speed: float, speaker: str | int | None, live: bool, in_pieces: bool
    ) -> Iterator[Sound]:
        """Checks the arguments at once, and leaves the work to the iterator."""
        check_speed(speed)
        number = self.speaker_number(speaker)
        if not isinstance(text, Iterable):
            raise InputError(f"The text to say must be a string, not {type(text).__name__}.")
        sentences = _sentences([text] if isinstance(text, str) else text, SentenceSplitter(self.language))
        most = int(MOST_PHONEMES * min(speed / self._config.length_scale, 1))
        parts = (part for each in sentences if each.text for part in _parts(self._phonemes(each.text), most))
        return (sound for part in parts for sound in self._say(part, speed, number, live, in_pieces))

    def _say(self, phonemes: str, speed: float, speaker: int | None, live: bool, in_pieces: bool) -> Iterator[Sound]:
        config = self._config
        gain = self._gain(speaker, live)
        scales = (config.noise_scale, config.length_scale / speed, config.noise_width)
        frames = self._network.encode(config.phoneme_ids(phonemes), scales, speaker, live)
        windows = self._network.vocode(frames, live, GROWING_WINDOWS if in_pieces else ())
        if in_pieces:
            windows = _joined_if_slow(windows, self.rate)
        pieces = without_leading_silence((levelled(each, gain) for each in windows), int(_MARGIN_SECONDS * self.rate))
        pause = _SENTENCE_PAUSE if phonemes.endswith(_SENTENCE_MARKS) else _CLAUSE_PAUSE
        silence = np.zeros(round(pause / speed * self.rate), np.float32)
        sounds = (Sound(piece, self.rate) for piece in itertools.chain(pieces, [silence]))
        try:
            yield from sounds if in_pieces else [join_sounds(sounds, self.rate)]
        finally:
            self._prepare()

    def _gain(self, speaker: int | None, live: bool) -> float:
        """Returns the factor for a speaker's samples, and measures it at first use. Voices differ widely in it."""
        if speaker not in self._gains:
            ids = self._config.phoneme_ids(self._phonemes(_LOUDNESS_SAMPLE))
            frames = self._network.encode(ids, (0, 1, 0), speaker, live)
            self._gains[speaker] = gain_for(np.concatenate(list(self._network.vocode(frames, live))))
            self._prepare()
        return self._gains[speaker]

    def _prepare(self) -> None:
        if self._phonemizer:
            self._phonemizer.prepare()

    def _phonemes(self, sentence: str) -> str:
        if self._phonemizer:
            phonemes = self._phonemizer.phonemes(sentence)
        else:
            phonemes = unicodedata.normalize("NFD", sentence.casefold())
        is_unfinished = phonemes and not phonemes.endswith(_CLAUSE_MARKS + _SENTENCE_MARKS)
        return f"{phonemes}." if is_unfinished else phonemes


_shared: Shared[Voice] = Shared(lambda voice: voice._network.is_open)


def _sentences(pieces: Iterable[str], splitter: SentenceSplitter) -> Iterator[Sentence]:
    for piece in pieces:
        if not isinstance(piece, str):
            raise InputError(f"The text to say must be a string or strings, not {type(piece).__name__}.")
        for start in range(0, len(piece), _FED_AT_ONCE):
            yield from splitter.feed(piece[start : start + _FED_AT_ONCE])
    if splitter.is_in_block:
        logger.warning("The end of a text was not said, as it follows code, JSON or thinking that was never closed.")
    yield from splitter.flush()


def _parts(phonemes: str, most: int) -> Iterator[str]:
    """Cuts phonemes into parts of at most `most`: after a clause if it can, or else into even parts between words."""
    most = max(most, 1)
    while len(phonemes) > most:
        even = len(phonemes) // math.ceil(len(phonemes) / most)
        clause_end = max(phonemes.rfind(f"{mark} ", most // 4, most) for mark in _CLAUSE_MARKS) + 1
        end = clause_end or phonemes.rfind(" ", 0, even + 1) + 1 or even
        yield phonemes[:end].strip()
        phonemes = phonemes[end:].strip()
    if phonemes:
        yield phonemes


def _joined_if_slow(pieces: Iterator[Array], rate: int) -> Iterator[Array]:
    """Passes the pieces on, unless they come too slowly to be played without gaps within words."""
    started = time.monotonic()
    first = next(pieces)
    if time.monotonic() - started <= STREAMING_LOAD * len(first) / rate:
        yield first
        yield from pieces
    else:
        yield np.concatenate([first, *pieces])
