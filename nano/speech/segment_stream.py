"""Transcribes a recording of any length, a window at a time.

Windows meet at pauses, and never overlap. So no word depends on Whisper's timestamps, which may be a second out.
"""

import logging
from collections.abc import Callable, Generator, Iterator
from contextlib import closing, nullcontext
from dataclasses import replace
from itertools import groupby

import numpy as np

from nano.arrays import Array
from nano.device.arbiter import arbiter
from nano.media.sound import SPEECH_RATE, Sound
from nano.speech.mel import HOP
from nano.speech.speech_search import SpeechSearch
from nano.speech.transcript import Segment
from nano.speech.whisper_decoding import Attempt, Request, WindowDecoder

logger = logging.getLogger(__name__)

Reader = Callable[[Callable[[str], None]], Generator[Sound, None, None]]
"""Takes a function for warnings, and yields a recording in pieces at 16 kHz."""

_LEAD = SPEECH_RATE
"""The samples that are kept before the first speech of a window."""
_CUT_RANGE = 8 * SPEECH_RATE
"""A window ends at the best pause among its last so many samples."""
_SHORTEST_PART = SPEECH_RATE
_MOST_SPLITS = 2
_TIMESTAMP_ERROR = SPEECH_RATE // 2
_ONSET_DELAY = 0.2
_SKIPPED_SECONDS = 0.5
"""This much speech outside all segments shows that Whisper has left something out."""
_NOTABLE_SECONDS = 1.0
_SURE_OF_LANGUAGE = 0.8
_QUIETEST_PEAK = 0.1
_MOST_WARNINGS = 20


def _at_usual_level(samples: Array) -> Array:
    """Scales sound that is very quiet or beyond full scale, since Whisper's features depend on the level."""
    peak = float(np.abs(samples).max())
    return samples * np.float32(np.clip(peak, _QUIETEST_PEAK, 1) / peak) if peak else samples


def _index(seconds: float) -> int:
    return round(seconds * SPEECH_RATE)


class SegmentStream(Iterator[Segment]):
    """An iterator over a recording's segments, which reads and transcribes only as far as it is asked."""

    def __init__(self, decoder: WindowDecoder, read: Reader, request: Request) -> None:
        self.language = request.language
        """The code of the spoken language. Unless it was given, it is known from the first segment on."""
        self.duration = 0.0
        """The seconds that have been read so far, and at the end the recording's length."""
        self.warnings: list[str] = []
        self._decoder = decoder
        self._request = request
        self._search = SpeechSearch()
        self._window_size = decoder.model.max_frames * HOP
        self._pieces = read(self._warn)
        self._ahead: Array = np.empty(0, np.float32)
        self._position = 0
        """The index in the recording of the first sample in `_ahead`."""
        self._segments = self._transcribe()

    def __next__(self) -> Segment:
        return next(self._segments)

    def close(self) -> None:
        """Closes the file, if the iteration is given up before its end."""
        self._segments.close()

    def _warn(self, message: str) -> None:
        logger.warning("%s", message)
        if len(self.warnings) < _MOST_WARNINGS:
            self.warnings.append(message)

    def _read_ahead(self) -> bool:
        """Reads until there is more than a window of sound, and returns False if the recording ends before that."""
        parts = [self._ahead]
        size = len(self._ahead)
        while size <= self._window_size and (piece := next(self._pieces, None)) is not None:
            parts.append(piece.samples)
            size += len(piece.samples)
        self._ahead = np.concatenate(parts)
        self.duration = (self._position + size) / SPEECH_RATE
        return size > self._window_size

    def _advance(self, samples: int) -> None:
        self._ahead = self._ahead[samples:]
        self._position += samples

    def _transcribe(self) -> Generator[Segment, None, None]:
        with closing(self._pieces):
            while (has_more := self._read_ahead()) or len(self._ahead):
                self._request.check_cancelled()
                with arbiter.speech_first() if self._request.live else nullcontext():
                    segments = self._next_window(has_more)
                yield from segments

    def _next_window(self, has_more: bool) -> list[Segment]:
        """Passes over sound without speech, or else transcribes up to a pause."""
        samples = self._ahead[: self._window_size]
        onset = self._search.onset(samples)
        if onset is None:
            self._advance(len(samples) - _LEAD if has_more else len(samples))
            return []
        if onset > 2 * _LEAD:
            self._advance(onset - _LEAD)
            return []
        if has_more:
            samples = samples[: self._search.pause(samples, len(samples) - _CUT_RANGE, len(samples))]
            # In a full window Whisper tends to leave sentences out, and only its timestamps show that.
            self._request = replace(self._request, timestamps=True)
        segments = self._transcribe_part(samples, self._position, _MOST_SPLITS)
        self._advance(len(samples))
        return segments

    def _transcribe_part(self, samples: Array, position: int, splits_left: int) -> list[Segment]:
        """Returns the segments of some speech. If Whisper loops or leaves speech out, it gets two shorter parts."""
        # In a live turn, a much quieter voice is more likely a television than the speaker.
        evened = samples if self._request.live else self._search.with_quiet_speech_raised(samples)
        attempt = self._decoder.decode(_at_usual_level(evened), self._request)
        offset = position / SPEECH_RATE
        span = f"between {offset:.1f} s and {offset + len(samples) / SPEECH_RATE:.1f} s"
        if attempt.may_be_silence or attempt.is_doubtful:
            speech_seconds = self._search.speech_seconds(samples)
            if attempt.is_silence and speech_seconds >= _NOTABLE_SECONDS:
                self._warn(f"Somebody seems to speak {span}, but Whisper could make out no words.")
            if attempt.is_silence or not speech_seconds:
                return []
        segments = self._segments_of(attempt, samples)
        cut = self._find_cut(attempt, segments, samples)
        if cut and splits_left:
            parts = [(samples[:cut], position), (samples[cut:], position + cut)]
            spoken = [(part, start) for part, start in parts if self._search.onset(part) is not None]
            return [each for part, start in spoken for each in self._transcribe_part(part, start, splits_left - 1)]
        if not attempt.has_ended:
            self._warn(f"Whisper looped {span}. Some words there may be missing.")
        elif cut and not attempt.is_looping:
            self._warn(f"Whisper skipped what seems to be speech {span}. Some words there may be missing.")
        if segments:
            self._note_language(attempt)
        return [
            replace(each, start=round(offset + each.start, 3), end=round(offset + each.end, 3)) for each in segments
        ]

    def _note_language(self, attempt: Attempt) -> None:
        """Keeps to a language once it is plain. A first greeting is too little to go by."""
        self.language = attempt.language
        if attempt.language_prob >= _SURE_OF_LANGUAGE:
            self._request = replace(self._request, language=attempt.language)

    def _segments_of(self, attempt: Attempt, samples: Array) -> list[Segment]:
        """Divides a window's tokens at the timestamps, and leaves out text that Whisper has put where nobody speaks."""
        tokens = self._decoder.tokens
        length = len(samples) / SPEECH_RATE
        runs = [list(run) for _, run in groupby(attempt.tokens, lambda token: token < tokens.end)]
        segments: list[Segment] = []
        for place, run in enumerate(runs):
            text = tokens.text(run)
            if not any(map(str.isalnum, text)):
                continue
            start = tokens.seconds(runs[place - 1][-1]) if place else 0.0
            end = min(tokens.seconds(runs[place + 1][0]), length) if place + 1 < len(runs) else length
            if not segments:
                # The first timestamp is nearly always 0, even after a second of silence.
                onset = max((self._search.onset(samples) or 0) / SPEECH_RATE - _ONSET_DELAY, 0.0)
                start = max((time for time in (start, onset) if time < end), default=0.0)
            elif start >= end or not self._has_speech(samples, start, end):
                continue
            scores = (attempt.temperature, attempt.avg_logprob, attempt.compression_ratio, attempt.no_speech_prob)
            segments.append(Segment(start, end, text, tuple(run), *scores))
        return segments

    def _has_speech(self, samples: Array, start: float, end: float) -> bool:
        around = samples[max(_index(start) - _TIMESTAMP_ERROR, 0) : _index(end) + _TIMESTAMP_ERROR]
        return self._search.onset(around) is not None

    def _find_cut(self, attempt: Attempt, segments: list[Segment], samples: Array) -> int | None:
        """Returns the pause at which to divide a window whose text is incomplete, or None if all is well."""
        if len(samples) < 4 * _SHORTEST_PART:
            return None
        if attempt.is_looping:
            return self._search.pause(samples, len(samples) // 3, len(samples) * 2 // 3)
        ends = [0, *(_index(segment.end) for segment in segments)]
        starts = [*(_index(segment.start) for segment in segments), len(samples)]
        for end, start in zip(ends, starts, strict=True):
            if self._search.speech_seconds(samples[end + _TIMESTAMP_ERROR : start]) >= _SKIPPED_SECONDS:
                middle = int(np.clip(end, 2 * _SHORTEST_PART, len(samples) - 2 * _SHORTEST_PART))
                return self._search.pause(samples, middle - _SHORTEST_PART, middle + _SHORTEST_PART)
        return None
