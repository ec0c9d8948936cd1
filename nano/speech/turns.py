"""Finds where a person's turns start and end in a stream of sound. It has no threads, and counts only audio time."""

import math
from collections import deque
from dataclasses import dataclass

import numpy as np

from nano.arguments import check_number
from nano.arrays import Array
from nano.media.sound import SPEECH_RATE, Resampler, Sound
from nano.speech.background import Background
from nano.speech.vad import FRAME, VoiceDetector

FRAME_SECONDS = FRAME / SPEECH_RATE
_HYSTERESIS = 0.7
"""Speech that has begun goes on while its probability stays above this share of the threshold."""


@dataclass(frozen=True)
class TurnOptions:
    """What starts and ends a turn. Lengths are in seconds."""

    threshold: float = 0.5
    """The probability of speech from which a frame counts."""
    min_speech: float = 0.09
    """The speech that starts a turn, or resumes one. It is shorter than any word."""
    lead: float = 0.3
    """The sound that is kept from before the onset."""
    pause: float = 0.15
    """The silence after which work on the turn may begin."""
    silence: float = 0.5
    """The silence that ends a turn."""
    patience: float = 2.0
    """The silence that a `Listener` waits for instead, if the sentence is unfinished."""
    longest: float = 20.0
    """A turn is ended at this length."""
    follow_up: float = 8.0
    """How long after a turn a `Listener` needs no wake phrase."""
    ignore_background: bool = True
    """Whether talk that is much quieter than the speaker, or that outlasts the longest turn, counts as silence."""

    def __post_init__(self) -> None:
        check_number("threshold", self.threshold, "number between 0 and 1", lambda value: 0 < value < 1)
        check_number("longest", self.longest, "number of seconds from 1 to 120", lambda value: 1 <= value <= 120)
        for name in ("min_speech", "lead", "pause", "silence", "patience"):
            check_number(name, getattr(self, name), "number of seconds from 0 to 30", lambda value: 0 <= value <= 30)
        check_number("follow_up", self.follow_up, "number of seconds, 0 or more", lambda value: value >= 0)


@dataclass(frozen=True)
class SpeechStarted:
    """A turn has begun. `time` is the moment of an event's detection, in seconds of the stream."""

    time: float


@dataclass(frozen=True)
class Paused:
    """The speaker has fallen silent, and the turn may be over. `sound` is the turn so far."""

    time: float
    sound: Sound


@dataclass(frozen=True)
class Resumed:
    """The speaker has gone on after a pause."""

    time: float


@dataclass(frozen=True)
class TurnEnded:
    """The turn is over. If it ends in a pause, `sound` is the very object that `Paused` had."""

    time: float
    sound: Sound
    speech_end: float
    """The time of the last speech."""
    cut_off: bool = False
    """Whether it was ended for its length."""


TurnEvent = SpeechStarted | Paused | Resumed | TurnEnded


def _frames(seconds: float) -> int:
    return max(math.ceil(round(seconds / FRAME_SECONDS, 6)), 1)


class TurnDetector:
    """Turns a stream of sound, in pieces of any length and rate, into events. One thread may use it at a time."""

    def __init__(self, options: TurnOptions | None = None) -> None:
        self.options = options or TurnOptions()
        self._voice = VoiceDetector()
        self._resampler = Resampler(SPEECH_RATE)
        self._background = Background(FRAME_SECONDS) if self.options.ignore_background else None
        self._remainder: Array = np.empty(0, np.float32)
        self._frame_count = 0
        self._before: deque[Array] = deque(maxlen=_frames(self.options.lead) + _frames(self.options.min_speech))
        self._turn: list[Array] | None = None
        self._paused_sound: Sound | None = None
        self._is_held = False
        self._speech_run = 0
        self._last_speech = 0
        """The frame count at the turn's last speech."""

    @property
    def time(self) -> float:
        """The seconds of sound that have been judged."""
        return self._frame_count * FRAME_SECONDS

    def feed(self, sound: Sound) -> list[TurnEvent]:
        """Takes the next piece of the stream, and returns the events in it."""
        samples = np.concatenate([self._remainder, self._resampler.convert(sound).samples])
        whole = len(samples) - len(samples) % FRAME
        self._remainder = samples[whole:].copy()
        events: list[TurnEvent] = []
        if whole:
            probabilities = self._voice.probabilities(Sound(samples[:whole]))
            for frame, probability in zip(samples[:whole].reshape(-1, FRAME), probabilities, strict=True):
                events += self._step(frame.copy(), float(probability))
        return events

    def hold(self) -> list[TurnEvent]:
        """Keeps a turn open through any silence, as a pressed button does, until `flush` or the longest turn."""
        self._is_held = True
        if self._turn is not None:
            return []
        events = self._start()
        self._paused_sound = Sound(np.empty(0, np.float32))  # Nothing has been said yet.
        return events

    def flush(self) -> list[TurnEvent]:
        """Ends any open turn now, as at the end of the stream."""
        events: list[TurnEvent] = [] if self._turn is None else [self._end(cut_off=False)]
        self._before.clear()
        self._speech_run = 0
        self._voice.reset()
        return events

    def _step(self, frame: Array, probability: float) -> list[TurnEvent]:
        self._frame_count += 1
        is_speaking = self._turn is not None and self._paused_sound is None
        is_speech = probability >= self.options.threshold * (_HYSTERESIS if is_speaking else 1)
        if self._background:
            is_speech = self._background.is_foreground(frame, is_speech) or (is_speech and self._is_held)
        self._speech_run = self._speech_run + 1 if is_speech else 0
        is_onset = self._speech_run >= _frames(self.options.min_speech)

        if self._turn is None:
            self._before.append(frame)
            return self._start() if is_onset else []
        self._turn.append(frame)
        events: list[TurnEvent] = []
        if is_onset and not is_speaking:
            self._paused_sound = None
            events.append(Resumed(self.time))
        if is_speech and self._paused_sound is None:
            self._last_speech = self._frame_count
        return events + self._check_for_end(self._turn)

    def _check_for_end(self, turn: list[Array]) -> list[TurnEvent]:
        if len(turn) >= _frames(self.options.longest):
            return [self._end(cut_off=self._paused_sound is None)]
        silent_frames = self._frame_count - self._last_speech
        # A turn stays open for a sound that may yet prove to be speech.
        if silent_frames >= _frames(self.options.silence) and not self._speech_run and not self._is_held:
            return [self._end(cut_off=False)]
        if silent_frames >= _frames(self.options.pause) and self._paused_sound is None:
            self._paused_sound = self._sound()
            return [Paused(self.time, self._paused_sound)]
        return []

    def _start(self) -> list[TurnEvent]:
        self._turn = list(self._before)
        self._before.clear()
        self._last_speech = self._frame_count
        if self._background:
            self._background.start_turn()
        return [SpeechStarted(self.time)]

    def _sound(self) -> Sound:
        return Sound(np.concatenate([np.empty(0, np.float32), *(self._turn or [])]))

    def _end(self, cut_off: bool) -> TurnEnded:
        sound = self._paused_sound or self._sound()
        silent_frames = self._frame_count - self._last_speech
        if self._turn and silent_frames:
            self._before.extend(self._turn[-silent_frames:])
        if self._background:
            self._background.end_turn(is_endless=cut_off and not self._is_held)
        self._turn = None
        self._paused_sound = None
        self._is_held = False
        self._speech_run = 0
        return TurnEnded(self.time, sound, self._last_speech * FRAME_SECONDS, cut_off)
