"""`Conversation`, which listens, asks the model, speaks its replies, and stops when it is spoken to."""

import logging
import threading
from collections import deque
from collections.abc import Callable, Mapping
from typing import TYPE_CHECKING, Any

from nano.chat.history import ChatHistory
from nano.chat.voice.delivery import Delivery
from nano.chat.voice.dialogue import Dialogue
from nano.chat.voice.echo_guard import EchoGuard
from nano.chat.voice.events import Asked, ConversationEvent, Problem
from nano.chat.voice.reply import REPLY_TOKENS
from nano.decoding.options import Options
from nano.errors import Busy, InputError, NanoError
from nano.media.sound import Sound
from nano.speech.listener import Guess, Heard, Listener, ListenerEvent, NothingHeard, SpeechStarted
from nano.speech.narration import Narration
from nano.speech.output import SoundOutput
from nano.speech.synthesis import Voice, check_speed
from nano.speech.turns import TurnOptions

if TYPE_CHECKING:
    from nano.speech.recognition import SpeechRecognizer

logger = logging.getLogger(__name__)

_MOST_WAITING_LINES = 16
_MOST_WAITING_EVENTS = 1000
_POLL_SECONDS = 0.02
_CLOSE_SECONDS = 10.0


class Conversation:
    """A spoken conversation. Any thread may use it, and only `wait` and `close` block.

    `on_event` is called on the conversation's own thread, which is also the only one that may use the history until
    `close`. The history gets each turn whole, just before its `ReplyEnded`.
    """

    def __init__(
        self,
        history: ChatHistory,
        recognizer: "SpeechRecognizer | None",
        voice: Voice | None,
        output: SoundOutput | None,
        on_event: Callable[[ConversationEvent], object] | None = None,
        picture: Callable[[], Any] | None = None,
        *,
        options: TurnOptions | None = None,
        language: str | None = None,
        wake_phrase: str | None = None,
        push_to_talk: bool = False,
        speed: float = 1.0,
        speaker: str | int | None = None,
        generation: Mapping[str, Any] | None = None,
    ) -> None:
        """Without a recognizer it takes only typed lines, and without a voice or an output it replies only in text.

        `picture` returns the latest frame or None, and raises a NanoError if its camera is lost. `language` is the
        voice's by default, and "auto" detects it. `generation` has options for `ChatHistory.generate`.
        """
        check_speed(speed)
        if picture and not history.model.has_vision:
            raise InputError(f"{history.model.config.name} cannot see pictures, so it cannot use a camera.")
        self._on_event = on_event
        self._echo_guard = guard = None if output is None else EchoGuard(output)

        def make_delivery() -> Delivery | None:
            if voice is None or guard is None:
                return None
            return Delivery(lambda held: Narration(voice, held, speed=speed, speaker=speaker), guard.output)

        self._changed = threading.Condition()
        self._inbox: deque[ListenerEvent | Asked | None] = deque()
        """What the thread has yet to handle. None is an interruption."""
        self._has_news = False
        self._is_idle = True
        self._is_turn_open = False
        self._is_closed = False
        self._dialogue = Dialogue(history, _with_defaults(generation), picture, make_delivery, self._emit, self._wake)
        self._listener = None
        if recognizer:
            spoken = _language(language, voice, recognizer)
            self._listener = Listener(recognizer, self._on_speech, options, spoken, wake_phrase, push_to_talk)
        self._thread = threading.Thread(target=self._run, name="nano-conversation", daemon=True)
        self._thread.start()

    def __enter__(self) -> "Conversation":
        return self

    def __exit__(self, *exception: object) -> None:
        self.close()

    def hear(self, sound: Sound) -> None:
        """Takes the next piece of the microphone's sound. If speech starts in it, the reply is silent on return."""
        if self._listener:
            if self._dialogue.is_replying:
                self._listener.keep_awake()
            if self._echo_guard:
                sound = self._echo_guard.filter(sound, self._dialogue.reply)
            self._listener.hear(sound)

    def press(self) -> None:
        """Starts a turn that lasts until `release`, as a button does."""
        if self._echo_guard:
            self._echo_guard.lift_muting()
        if self._listener:
            self._listener.press()

    def release(self) -> None:
        """Ends the person's turn now."""
        if self._listener:
            self._listener.release()

    def send(self, text: str) -> None:
        """Asks a typed question, which interrupts any reply."""
        if not isinstance(text, str) or not text.strip():
            raise InputError("A typed message must have some text.")
        with self._changed:
            if self._is_closed:
                raise NanoError("The conversation is closed.")
            if sum(isinstance(item, Asked) for item in self._inbox) >= _MOST_WAITING_LINES:
                raise Busy("Too many messages are waiting. Send it again after the reply.")
            self._post(Asked(text, typed=True))

    def interrupt(self) -> None:
        """Stops the reply at once. The history keeps what was heard of it."""
        with self._changed:
            self._dialogue.hold()
            self._post(None)

    @property
    def is_turn_open(self) -> bool:
        """Whether somebody has begun to speak, and what they said is not settled yet."""
        return self._is_turn_open

    def wait(self, timeout: float | None = None) -> bool:
        """Waits until no turn is open and no reply is under way, and returns whether that came in time."""
        with self._changed:
            return self._changed.wait_for(lambda: self._is_idle and not self._is_turn_open, timeout)

    def wait_for_transcript(self, timeout: float | None = None) -> bool:
        """Waits for any transcription. A recording that is fed faster than real time needs this after each piece."""
        return self._listener is None or self._listener.wait(timeout)

    def close(self) -> None:
        """Stops listening and speaking. The models and the output stay open."""
        if self._listener:
            self._listener.close()
        with self._changed:
            self._dialogue.hold()
            self._is_closed = True
            self._is_turn_open = False
            self._changed.notify_all()
        if threading.current_thread() is not self._thread:
            self._thread.join(_CLOSE_SECONDS)

    def _on_speech(self, event: ListenerEvent) -> None:
        """Silences the reply as soon as somebody speaks to us, and leaves all else to the conversation's thread."""
        assert self._listener
        with self._changed:
            self._is_turn_open = not isinstance(event, Heard | NothingHeard)
            if isinstance(event, Guess) or (isinstance(event, SpeechStarted) and self._listener.is_addressed):
                self._dialogue.hold()
                if self._echo_guard and isinstance(event, SpeechStarted):
                    self._echo_guard.start_turn(self._listener, self._dialogue.reply)
            elif self._echo_guard and isinstance(event, NothingHeard) and event.is_echo:
                self._echo_guard.count_echo(self._dialogue.reply)
            self._post(event)

    def _post(self, item: ListenerEvent | Asked | None) -> None:
        if len(self._inbox) >= _MOST_WAITING_EVENTS:
            logger.warning("The conversation is stuck, perhaps in a tool, so what was said first is dropped.")
            self._inbox.clear()
        self._inbox.append(item)
        self._is_idle = False
        self._changed.notify_all()

    def _wake(self) -> None:
        with self._changed:
            self._has_news = True
            self._changed.notify_all()

    def _emit(self, event: ConversationEvent) -> None:
        if isinstance(event, Problem):
            logger.warning("%s", event.message)
        try:
            if self._on_event:
                self._on_event(event)
        except Exception:
            logger.exception("A conversation's on_event failed.")

    def _run(self) -> None:
        while True:
            with self._changed:
                self._is_idle = not self._inbox and not self._dialogue.is_replying
                self._changed.notify_all()
                timeout = _POLL_SECONDS if self._dialogue.is_replying else None  # A narration ends unannounced.
                self._changed.wait_for(lambda: self._inbox or self._has_news or self._is_closed, timeout)
                if self._is_closed:
                    break
                self._has_news = False
                items = [self._inbox.popleft()] if self._inbox else []
            self._step(items)
        self._dialogue.close()
        with self._changed:
            self._is_idle = True
            self._changed.notify_all()

    def _step(self, items: list[ListenerEvent | Asked | None]) -> None:
        try:
            for item in items:
                self._dialogue.handle(item)
            with self._changed:
                if not self._inbox and not self._is_closed and not self._is_spoken_to():
                    self._dialogue.release()
            self._dialogue.update(may_guess=not self._inbox)
        except Exception as error:  # One bad turn must not end weeks of listening.
            logger.debug("Its traceback:", exc_info=True)
            self._emit(Problem(str(error) if isinstance(error, NanoError) else f"The turn failed: {error!r}"))

    def _is_spoken_to(self) -> bool:
        return self._is_turn_open and self._listener is not None and self._listener.is_addressed


def _with_defaults(generation: Mapping[str, Any] | None) -> dict[str, Any]:
    options = {name: value for name, value in (generation or {}).items() if value is not None}
    options.setdefault("max_new_tokens", max(REPLY_TOKENS, options.get("min_new_tokens", 0)))
    parsed = Options.parse(options)
    if parsed.functions or not parsed.detokenize:
        raise InputError("A conversation takes neither functions nor detokenize=False. Give the chat tools instead.")
    return options


def _language(given: str | None, voice: Voice | None, recognizer: "SpeechRecognizer") -> str | None:
    """Returns the language to transcribe in. Detecting it from a second of speech is unreliable, so it is a choice."""
    if given is not None:
        return None if given.lower() == "auto" else given
    try:
        return recognizer.check_language(voice.language) if voice else None
    except InputError:
        logger.warning("%s does not know the voice's language, so it will choose one itself.", recognizer.name)
        return None
