"""`Narration`, which speaks a reply while it is being written, and knows how much of it was heard."""

import logging
import re
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator
from dataclasses import dataclass

import numpy as np

from nano.deadline import Deadline
from nano.errors import InputError, ModelError, NanoError
from nano.media.sound import Sound
from nano.speech.loudness import SILENCE
from nano.speech.output import SoundOutput
from nano.speech.sentences import Sentence, SentenceSplitter
from nano.speech.spoken_text import spoken_text
from nano.speech.synthesis import Voice, check_speed

logger = logging.getLogger(__name__)

AHEAD_SECONDS = 4.0
"""The next sentence is synthesized once less sound than this is queued."""
STALL_SECONDS = 45.0
"""How long the voice may make no sound, or the output may stand still, before the narration fails."""
MOST_CHARACTERS = 1_000_000
_POLL_SECONDS = 0.02
_WORD = re.compile(r"[\u3000-\u9fff]|[^\s\u3000-\u9fff]+")
"""A word, or one character of a script that has no spaces."""
_LETTERS_PER_DIGIT = 5
_LETTERS_PER_PAUSE = 3
_LETTERS_PER_WORD = 1
_LETTERS_PER_SECOND = 14


@dataclass
class _Queued:
    """A sentence, with the output's positions between which its words are played."""

    sentence: Sentence
    start: float
    end: float
    is_whole: bool = False
    """Whether all its sound has been made. Until then, `end` is only as far as the sound goes."""


class Narration:
    """Speaks one streamed reply from a thread of its own. It must be ended with `finish` or `stop`."""

    def __init__(
        self, voice: Voice, output: SoundOutput, *, speed: float = 1.0, speaker: str | int | None = None
    ) -> None:
        check_speed(speed)
        self.error: NanoError | None = None
        """Why the narration ended early, if it did."""
        self.first_sound_at: float | None = None
        """The `time.monotonic` at which the first sound went to the output."""
        self._voice = voice
        self._output = output
        self._speed = speed
        self._speaker = speaker
        self._splitter = SentenceSplitter(voice.language, early_start=True)
        self._text = ""
        self._waiting: deque[Sentence] = deque()
        self._queued: list[_Queued] = []
        self._end_position = 0.0
        self._is_finished = False
        self._heard: str | None = None
        """What was heard. It is known once the narration has been stopped, or played to its end."""
        self._changed = threading.Condition()
        self._done = threading.Event()
        self._deadline = Deadline()
        threading.Thread(target=self._run, name="nano-narration", daemon=True).start()

    @property
    def done(self) -> bool:
        """Whether it has been played to its end, has been stopped or has failed."""
        return self._done.is_set()

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until it is done, and returns whether it is."""
        return self._done.wait(timeout)

    def feed(self, piece: str) -> None:
        """Adds text, and never waits for the voice. It does nothing once the narration is finished or done."""
        with self._changed:
            if self._is_finished or self.done:
                return
            if len(self._text) + len(piece) > MOST_CHARACTERS:
                self._fail(InputError(f"A reply of over {MOST_CHARACTERS:,} characters is too long to speak."))
                return
            self._text += piece
            self._add(self._splitter.feed(piece))

    def finish(self) -> None:
        """Says that no more text will come."""
        with self._changed:
            self._is_finished = True
            self._add(self._splitter.flush())

    def stop(self) -> str:
        """Stops the sound at once, and returns the start of the fed text that was heard, up to a word."""
        with self._changed:
            if self._heard is None:
                self._output.stop()
                self._heard = self._text[: self._heard_length(self._output.position)]
                self._done.set()
                self._changed.notify_all()
            return self._heard

    def _add(self, sentences: list[Sentence]) -> None:
        self._waiting.extend(sentence for sentence in sentences if sentence.text)
        self._changed.notify_all()

    def _fail(self, error: NanoError) -> None:
        with self._changed:
            if not self.done:
                self.error = error
                self._done.set()
                self._changed.notify_all()

    def _run(self) -> None:
        try:
            while sentence := self._next_sentence():
                self._say(sentence)
            self._play_out()
        except NanoError as error:
            self._fail(error)
        except Exception as error:  # The reply's text must go on, whatever has happened to its sound.
            logger.debug("Speaking failed:", exc_info=True)
            self._fail(ModelError(f"Speaking failed: {type(error).__name__}: {error}"))

    def _next_sentence(self) -> Sentence | None:
        with self._changed:
            self._changed.wait_for(lambda: self._waiting or self._is_finished or self.done)
            if self._waiting:
                self._wait_for_output(lambda: self._output.queued < AHEAD_SECONDS)
            return self._waiting.popleft() if self._waiting and not self.done else None

    def _say(self, sentence: Sentence) -> None:
        sounds = self._sounds(sentence.text)
        queued = None
        while sound := self._next_sound(sounds):
            with self._changed:
                if self.done:
                    return
                now = time.monotonic()
                start = self._output.play(sound)
                self.first_sound_at = self.first_sound_at or now
                self._end_position = start + sound.duration
                if not queued:
                    queued = _Queued(sentence, start, start)
                    self._queued.append(queued)
                if len(loud := np.flatnonzero(np.abs(sound.samples) > SILENCE)):
                    queued.end = start + loud[-1] / sound.rate
        if queued:
            queued.is_whole = True

    def _sounds(self, text: str) -> Iterator[Sound]:
        yield from self._voice.stream(text, speed=self._speed, speaker=self._speaker, live=True)

    def _next_sound(self, sounds: Iterator[Sound]) -> Sound | None:
        try:
            return self._deadline.run(lambda: next(sounds, None), STALL_SECONDS, cancel=lambda: None)
        except TimeoutError:
            raise ModelError(f"The voice has stalled: it made no sound for {STALL_SECONDS:g} s.") from None

    def _play_out(self) -> None:
        output = self._output
        with self._changed:
            self._wait_for_output(lambda: output.position >= self._end_position or not output.queued)
            if not self.done:
                self._heard = self._text[: self._heard_length(output.position, is_all_queued=True)]
                self._done.set()

    def _wait_for_output(self, is_ready: Callable[[], bool]) -> None:
        position = self._output.position
        moved_at = time.monotonic()
        while not self.done and not is_ready():
            if self._output.position != position:
                position = self._output.position
                moved_at = time.monotonic()
            elif time.monotonic() - moved_at > STALL_SECONDS:
                self._output.stop()
                raise NanoError(f"The speaker has played nothing for {STALL_SECONDS:g} s. Check its connection.")
            self._changed.wait(_POLL_SECONDS)

    def _heard_length(self, position: float, is_all_queued: bool = False) -> int:
        """Returns how many characters of the text have been played when the output is at `position`."""
        length = 0
        for queued in self._queued:
            sentence = queued.sentence
            seconds = queued.end - queued.start
            if not queued.is_whole:
                seconds = max(seconds, _letters(sentence.text) / (_LETTERS_PER_SECOND * self._speed))
            if position < queued.start + seconds:
                share = (position - queued.start) / seconds if position > queued.start else 0
                heard = _heard_part(self._text[sentence.start : sentence.end], share, self._voice.language)
                return sentence.start + heard if heard else length
            length = sentence.start + len(self._text[sentence.start : sentence.end].rstrip())
        return len(self._text) if is_all_queued else length


def _heard_part(written: str, share: float, language: str) -> int:
    """Returns the end of the last word that is half said once `share` of a sentence's sound has been played.

    The time of each word is estimated from the length of its spoken form.
    """
    words = [(word.end(), _letters(spoken_text(word[0], language))) for word in _WORD.finditer(written)]
    left = share * sum(letters for _, letters in words)
    heard = 0
    for end, letters in words:
        if left <= letters / 2:
            break
        left -= letters
        heard = end if letters else heard
    return heard


def _letters(spoken: str) -> int:
    """Returns the number of letters that take as long to say as this text does."""
    if not spoken:
        return 0
    digits = sum(character.isdigit() for character in spoken)
    letters = sum(character.isalpha() for character in spoken)
    pause = _LETTERS_PER_PAUSE if spoken[-1] in ",;:" else 0
    return _LETTERS_PER_WORD + letters + digits * _LETTERS_PER_DIGIT + pause
