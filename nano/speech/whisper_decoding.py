"""Writes the tokens of one window of sound, and tries again at higher temperatures if they look wrong."""

import math
import threading
from dataclasses import dataclass

import numpy as np

from nano.arrays import Array, ceil_div
from nano.device.arbiter import arbiter
from nano.errors import NanoError
from nano.media.sound import SPEECH_RATE
from nano.model.whisper import WhisperModel, Window
from nano.speech.mel import HOP, log_mel
from nano.speech.whisper_rules import compression_ratio, is_doubled, log_sum_exp, loop_start, mask_logits
from nano.speech.whisper_tokens import WhisperTokens

TEMPERATURES = (0.0, 0.2, 0.4, 0.6, 0.8, 1.0)
_HIGHEST_COMPRESSION = 2.4
_LOWEST_LOGPROB = -1.0
_HIGHEST_NO_SPEECH = 0.6
_SPARE_TOKENS = 12
_USUAL_TOKENS_PER_SECOND = 4
"""Text that repeats itself is a loop once it is longer than this. Up to then, the speaker may really be repeating."""
_MOST_TOKENS_PER_SECOND = 50
"""Scripts that the vocabulary spells byte by byte come near this."""
_LOOP_CHECK_INTERVAL = 4
_FEWEST_FRAMES = 1000
_MARGIN_FRAMES = 400
"""A live turn is padded with this much silence, and not to 30 s. With less, Whisper makes more mistakes."""


class Cancelled(NanoError):
    """A transcription whose `cancel` event was set."""


@dataclass(frozen=True)
class Request:
    """The checked options of one transcription."""

    language: str | None
    translate: bool
    context: list[int]
    timestamps: bool
    temperature: float | None
    live: bool
    cancel: threading.Event | None

    def check_cancelled(self) -> None:
        if self.cancel and self.cancel.is_set():
            raise Cancelled("The transcription was cancelled.")


@dataclass(frozen=True)
class Attempt:
    """The result of decoding a window once."""

    tokens: list[int]
    language: str
    language_prob: float
    temperature: float
    avg_logprob: float
    compression_ratio: float
    no_speech_prob: float
    has_ended: bool
    """False if it was stopped in a loop or at the token limit."""

    @property
    def may_be_silence(self) -> bool:
        return self.no_speech_prob > _HIGHEST_NO_SPEECH

    @property
    def is_silence(self) -> bool:
        return self.may_be_silence and self.avg_logprob <= _LOWEST_LOGPROB

    @property
    def is_looping(self) -> bool:
        return not self.has_ended or self.compression_ratio > _HIGHEST_COMPRESSION

    @property
    def is_doubtful(self) -> bool:
        return self.is_looping or self.avg_logprob < _LOWEST_LOGPROB


class _Decoding:
    """The state of one attempt, which lasts while the engine is lent to more urgent speech."""

    def __init__(
        self, tokens: WhisperTokens, request: Request, temperature: float, seconds: float, max_tokens: int
    ) -> None:
        self._tokens = tokens
        self._request = request
        self._temperature = temperature
        self._seconds = seconds
        self._max_tokens = max_tokens
        self._random = np.random.default_rng(round(temperature * 1000)) if temperature else None
        self._language = request.language
        self._language_prob = 1.0
        self._no_speech_prob = 0.0
        self._prompt: list[int] = []
        self._written: list[int] = []
        self._logprobs: list[float] = []
        self._has_ended = False
        self.is_done = False

    def _detect_language(self, window: Window) -> str:
        logits = window.logits([self._tokens.start])[0, list(self._tokens.languages.values())]
        self._language_prob = math.exp(logits.max() - log_sum_exp(logits))
        return list(self._tokens.languages)[int(logits.argmax())]

    def _read_prompt(self, window: Window) -> Array:
        """Returns the logits of the first token. On the way, it notes the probability that nobody speaks."""
        request = self._request
        self._language = self._language or self._detect_language(window)
        self._prompt = request.context + self._tokens.instruction(self._language, request.translate, request.timestamps)
        at_start, at_end = window.logits(self._prompt, [len(request.context), len(self._prompt) - 1])
        self._no_speech_prob = math.exp(at_start[self._tokens.no_speech] - log_sum_exp(at_start))
        return np.asarray(at_end)

    def _choose(self, logits: Array) -> int:
        if self._random is None:
            return int(logits.argmax())
        return int((logits + self._temperature * self._random.gumbel(size=len(logits))).argmax())

    def _stop_any_loop(self) -> None:
        """Ends the attempt if it repeats itself beyond what fits the sound, and keeps the first round only."""
        places = [place for place, token in enumerate(self._written) if token < self._tokens.end]
        if len(places) <= _SPARE_TOKENS + _USUAL_TOKENS_PER_SECOND * self._seconds:
            return
        start = loop_start([self._written[place] for place in places])
        if start is not None:
            del self._written[places[start] :]
            del self._logprobs[places[start] :]
            self.is_done = True

    def step(self, window: Window) -> None:
        """Writes one token."""
        logits = window.logits(self._prompt + self._written)[0] if self._prompt else self._read_prompt(window)
        mask_logits(logits, self._written, self._tokens, self._request.timestamps)
        token = self._choose(logits)
        self._logprobs.append(float(logits[token]) - log_sum_exp(logits))
        if token == self._tokens.end:
            self.is_done = self._has_ended = True
            return
        self._written.append(token)
        room = min(self._max_tokens - len(self._prompt), _SPARE_TOKENS + _MOST_TOKENS_PER_SECOND * self._seconds)
        self.is_done = len(self._written) >= room
        if self.is_done or len(self._written) % _LOOP_CHECK_INTERVAL == 0:
            self._stop_any_loop()

    def result(self) -> Attempt:
        assert self._language
        return Attempt(
            tokens=self._written,
            language=self._language,
            language_prob=self._language_prob,
            temperature=self._temperature,
            avg_logprob=sum(self._logprobs) / len(self._logprobs),
            compression_ratio=compression_ratio(self._tokens.text(self._written)),
            no_speech_prob=self._no_speech_prob,
            has_ended=self._has_ended,
        )


class WindowDecoder:
    """Turns up to 30 s of sound into tokens. Any number of threads may use one."""

    def __init__(self, model: WhisperModel) -> None:
        self.model = model
        self.tokens = WhisperTokens(model.folder, model.vocab_size, model.max_tokens)

    def _attempt(self, features: Array, seconds: float, request: Request, temperature: float) -> Attempt:
        decoding = _Decoding(self.tokens, request, temperature, seconds, self.model.max_tokens)
        while not decoding.is_done:
            request.check_cancelled()
            with self.model.window(features) as window:
                while not decoding.is_done:
                    request.check_cancelled()
                    decoding.step(window)
                    if arbiter.seconds_to_wait():  # A person waits, perhaps for this very engine.
                        break
        return decoding.result()

    def _attempt_in_short_context(self, samples: Array, request: Request) -> Attempt | None:
        """Encodes only a little more than the sound, which is several times quicker. Returns None on any doubt."""
        frames = max(2 * ceil_div(len(samples), 2 * HOP) + _MARGIN_FRAMES, _FEWEST_FRAMES)
        if frames > self.model.max_frames * 2 // 3 or request.temperature or request.timestamps:
            return None
        features = log_mel(samples, self.model.mel_bins, frames)
        attempt = self._attempt(features, len(samples) / SPEECH_RATE, request, temperature=0.0)
        if attempt.is_doubtful or attempt.may_be_silence or is_doubled(self.tokens.text(attempt.tokens)):
            return None
        return attempt

    def decode(self, samples: Array, request: Request) -> Attempt:
        """Returns the first attempt that looks right, or else the best one."""
        if request.live and (quick := self._attempt_in_short_context(samples, request)):
            return quick
        seconds = len(samples) / SPEECH_RATE
        features = log_mel(samples, self.model.mel_bins, self.model.max_frames)
        attempts = []
        for temperature in TEMPERATURES if request.temperature is None else [request.temperature]:
            attempt = self._attempt(features, seconds, request, temperature)
            attempts.append(attempt)
            # Sampling gets out of a loop, but seldom mends an unsure text, and so nobody is kept waiting for that.
            if attempt.is_silence or not (attempt.is_looping if request.live else attempt.is_doubtful):
                break
        return max(attempts, key=lambda attempt: (attempt.has_ended, not attempt.is_looping, attempt.avg_logprob))
