"""`Listener`, which turns a microphone's sound into what people have said, and starts on it before they have ended."""

import logging
import math
import threading
from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import TYPE_CHECKING

from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.speech.own_voice import Spoken
from nano.speech.phrases import WakePhrase, is_unfinished, says_nothing
from nano.speech.turns import Paused, Resumed, TurnDetector, TurnEnded, TurnEvent, TurnOptions
from nano.speech.turns import SpeechStarted as SpeechStarted

if TYPE_CHECKING:
    from nano.speech.recognition import SpeechRecognizer

logger = logging.getLogger(__name__)

_WAKE_SECONDS = 6.0
"""How long the wake phrase, said alone, waits for a request."""
_MOST_WAITING_EVENTS = 32


@dataclass(frozen=True)
class Guess:
    """What the turn says if the speaker does not go on. `Withdrawn`, or `Heard` with the same text, comes next."""

    text: str


@dataclass(frozen=True)
class Withdrawn:
    """The speaker has gone on, so the last guess is void."""


@dataclass(frozen=True)
class Heard:
    """A turn has ended, and this is what it said, without the wake phrase."""

    text: str
    language: str | None


@dataclass(frozen=True)
class NothingHeard:
    """A turn has ended that had no words, lacked the wake phrase, was an echo, or failed with `error`."""

    error: Exception | None = None
    is_echo: bool = False


ListenerEvent = SpeechStarted | Guess | Withdrawn | Heard | NothingHeard


@dataclass(eq=False)
class _Attempt:
    """One transcription of the turn so far."""

    sound: Sound
    cancel: threading.Event = field(default_factory=threading.Event)
    outcome: Heard | NothingHeard | None = None
    is_unfinished: bool = False


@dataclass(eq=False)
class _Turn:
    """One turn of the listener's. With pauses for thought, it has several of the detector's."""

    is_addressed: bool
    """Whether it needs no wake phrase."""
    start: float
    """The time at which its sound begins."""
    talked_over: Spoken | None = None
    """Our own words during which it began."""
    parts: list[Sound] = field(default_factory=list)
    attempt: _Attempt | None = None
    ending: TurnEnded | None = None
    """The end of its last part, unless somebody is speaking."""
    is_closed: bool = False
    """Whether nothing more may be added to it."""


class Listener:
    """Transcribes each turn at its first pause, on a thread of its own, and starts again if the speaker goes on.

    Each `SpeechStarted` is followed by one `Heard` or `NothingHeard` before the next. `on_event` gets one event at a
    time, on that thread or on the caller's, and must return quickly. Any thread may use a listener.
    """

    def __init__(
        self,
        recognizer: "SpeechRecognizer",
        on_event: Callable[[ListenerEvent], object],
        options: TurnOptions | None = None,
        language: str | None = None,
        wake_phrase: str | None = None,
        push_to_talk: bool = False,
    ) -> None:
        """Starts the listener's thread. With `push_to_talk`, it hears only between `press` and `release`."""
        self._recognizer = recognizer
        self._on_event = on_event
        self._language = None if language is None else recognizer.check_language(language)
        self._wake_phrase = None if wake_phrase is None else WakePhrase(wake_phrase)
        self._push_to_talk = push_to_talk
        self._detector = TurnDetector(options)
        self._options = self._detector.options
        self._changed = threading.Condition()
        self._turn: _Turn | None = None
        self._waiting: deque[tuple[TurnEvent, bool]] = deque()
        """The events that follow a closed turn whose text is not known yet, and whether each was made by hand."""
        self._awake_until = -math.inf
        self._is_pressed = False
        self._is_behind = False
        self._is_closed = False
        self._thread = threading.Thread(target=self._transcribe_attempts, name="nano-listener", daemon=True)
        self._thread.start()

    def hear(self, sound: Sound) -> None:
        """Takes the next piece of the microphone's sound. It never waits for a transcription."""
        with self._changed:
            if self._is_closed or (self._push_to_talk and not self._is_pressed):
                return
            was_behind = self._is_behind
            self._is_behind = len(self._waiting) >= _MOST_WAITING_EVENTS
            if not self._is_behind:
                self._take(self._detector.feed(sound), by_hand=self._is_pressed)
            elif not was_behind:
                logger.warning("Speech recognition is too far behind, so sound is dropped until it has caught up.")

    def press(self) -> None:
        """Starts a turn that needs no wake phrase, and that no silence ends."""
        with self._changed:
            if self._is_closed or len(self._waiting) >= _MOST_WAITING_EVENTS:
                return
            self._is_pressed = True
            if self._turn and not self._turn.is_closed:
                self._turn.is_addressed = True
            self._take(self._detector.hold(), by_hand=True)

    def release(self) -> None:
        """Ends the turn now, as when the button is let go or the sound has ended."""
        with self._changed:
            self._is_pressed = False
            self._take(self._detector.flush(), by_hand=True)
            if self._turn:
                self._turn.is_closed = True
                self._advance()

    @property
    def is_addressed(self) -> bool:
        """Whether a turn is open that needs no wake phrase."""
        turn = self._turn
        return turn is not None and turn.is_addressed

    def keep_awake(self) -> None:
        """Starts the follow-up window afresh, as at the end of a reply."""
        with self._changed:
            self._awake_until = max(self._awake_until, self._detector.time + self._options.follow_up)

    def expect_echo(self, text: str, last_sounds: tuple[Sound, ...]) -> None:
        """Says that our own voice has only just fallen silent. The open turn is ignored if it is that voice again."""
        with self._changed:
            if self._turn and not self._is_pressed:
                self._turn.talked_over = Spoken(text, -math.inf, self._detector.time, last_sounds)

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until no transcription is under way, and returns whether that came in time.

        Calling it after each piece makes the events of a recording the same at any speed.
        """
        with self._changed:
            return self._changed.wait_for(lambda: self._is_closed or not self._open_attempt(), timeout)

    def close(self) -> None:
        """Drops any open turn. No event comes after this."""
        with self._changed:
            self._is_closed = True
            if attempt := self._open_attempt():
                attempt.cancel.set()
            self._turn = None
            self._waiting.clear()
            self._detector.flush()
            self._changed.notify_all()
        if threading.current_thread() is not self._thread:
            self._thread.join(10)

    def _take(self, events: list[TurnEvent], by_hand: bool) -> None:
        self._waiting.extend((event, by_hand) for event in events)
        self._advance()

    def _advance(self) -> None:
        """Applies the detector's events, and ends each turn whose time has come."""
        while True:
            self._end_if_due(self._waiting[0][0].time if self._waiting else self._detector.time)
            if not self._waiting or (self._turn and self._turn.is_closed):
                break
            self._apply(*self._waiting.popleft())
        self._changed.notify_all()

    def _apply(self, event: TurnEvent, by_hand: bool) -> None:
        turn = self._turn
        if turn is None:
            is_addressed = by_hand or not self._wake_phrase or event.time < self._awake_until
            self._turn = _Turn(is_addressed, start=event.time - self._options.min_speech - self._options.lead)
            self._on_event(SpeechStarted(event.time))
        elif isinstance(event, SpeechStarted | Resumed):
            turn.ending = None
            attempt, turn.attempt = turn.attempt, None
            if attempt:
                attempt.cancel.set()
                if isinstance(attempt.outcome, Heard):
                    self._on_event(Withdrawn())
        elif isinstance(event, Paused):
            turn.attempt = _Attempt(join_sounds([*turn.parts, event.sound], SPEECH_RATE))
        else:
            turn.parts.append(event.sound)
            turn.attempt = turn.attempt or _Attempt(join_sounds(turn.parts, SPEECH_RATE))
            turn.ending = event
            turn.is_closed = by_hand or event.cut_off or turn.attempt.sound.duration >= self._options.longest
            if event.cut_off and not by_hand:
                self._note_endless_talk(turn)

    def _note_endless_talk(self, turn: _Turn) -> None:
        if self._wake_phrase:
            turn.is_addressed = False  # Otherwise a television would follow up on every reply.
        else:
            logger.info("The turn was ended after %g s without a pause.", self._options.longest)

    def _end_if_due(self, now: float) -> None:
        turn = self._turn
        if not (turn and turn.ending and turn.attempt and turn.attempt.outcome):
            return
        if turn.attempt.is_unfinished and not turn.is_closed and now < turn.ending.speech_end + self._options.patience:
            return
        self._turn = None
        if isinstance(turn.attempt.outcome, Heard):
            self.keep_awake()
        self._on_event(turn.attempt.outcome)

    def _open_attempt(self) -> _Attempt | None:
        attempt = self._turn.attempt if self._turn else None
        return attempt if attempt and attempt.outcome is None else None

    def _transcribe_attempts(self) -> None:
        while True:
            with self._changed:
                self._changed.wait_for(lambda: self._is_closed or self._open_attempt())
                attempt = self._open_attempt()
            if attempt is None:
                return
            outcome = self._transcribe(attempt)
            with self._changed:
                if self._turn and self._turn.attempt is attempt:
                    try:
                        self._record(self._turn, attempt, outcome)
                    except Exception as error:
                        logger.exception("A transcript could not be passed on.")
                        attempt.outcome = attempt.outcome or NothingHeard(error)  # An open attempt would run again.
                    self._changed.notify_all()

    def _transcribe(self, attempt: _Attempt) -> Heard | NothingHeard:
        if not attempt.sound.duration:
            return NothingHeard()
        prompt = self._wake_phrase.prompt if self._wake_phrase and self._language == "en" else None
        try:
            transcript = self._recognizer.transcribe(
                attempt.sound, language=self._language, prompt=prompt, live=True, cancel=attempt.cancel
            )
        except Exception as error:
            if not attempt.cancel.is_set():
                logger.error("A turn could not be transcribed: %s", error)
            return NothingHeard(error)
        return Heard(transcript.text.strip(), transcript.language)

    def _record(self, turn: _Turn, attempt: _Attempt, outcome: Heard | NothingHeard) -> None:
        own = turn.talked_over
        if isinstance(outcome, Heard) and own and own.is_echoed_by(outcome.text, attempt.sound, turn.start):
            outcome = NothingHeard(is_echo=True)
        elif isinstance(outcome, Heard):
            attempt.is_unfinished = is_unfinished(outcome.text, outcome.language)
            outcome = self._request_in(outcome, turn)
        attempt.outcome = outcome
        if isinstance(outcome, Heard):
            self._on_event(Guess(outcome.text))
        self._advance()

    def _request_in(self, heard: Heard, turn: _Turn) -> Heard | NothingHeard:
        """Returns what a transcript asks of us, if anything."""
        text = heard.text
        request = self._wake_phrase.request(text) if self._wake_phrase else None
        if request is not None:
            text = request
            turn.is_addressed = True  # The next transcript of this turn may spell the phrase past recognition.
            if not text:
                self._awake_until = max(self._awake_until, self._detector.time + _WAKE_SECONDS)
        elif not turn.is_addressed:
            return NothingHeard()
        return NothingHeard() if says_nothing(text, heard.language) else Heard(text, heard.language)
