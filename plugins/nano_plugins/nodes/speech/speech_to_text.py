"""A node that transcribes turns."""

import logging
import math
import threading
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any

from nano import Plugin
from nano.errors import InputError
from nano.media.sound import Sound
from nano.speech.languages import language_code
from nano.speech.phrases import WakePhrase, is_unfinished, says_nothing
from nano.speech.recognition import DEFAULT_RECOGNIZER, Cancelled, SpeechRecognizer, parse_options
from nano.speech.transcript import Transcript
from nano.speech.turns import Paused, Resumed, TurnEnded, TurnEvent
from nano.weights.source import CheckpointSource
from nano_plugins.nodes.event_fields import TEXT_FIELDS, Fields
from nano_plugins.nodes.speech.microphone import Microphone
from nano_plugins.nodes.speech.text_to_speech import TextToSpeech
from nano_plugins.nodes.speech.voice_activity import VoiceActivity

logger = logging.getLogger(__name__)

_LONGEST_HELD_SECONDS = 20.0
"""How much speech may wait for the speaker to finish, so that talk without end still gives text."""
_WAKE_SECONDS = 6.0
"""How long the wake phrase, said alone, waits for a request."""


@dataclass(frozen=True)
class _EarlyStart:
    """A transcription that began at a pause, before the turn was certain to be over."""

    sound: Sound
    transcript: Future[Transcript]
    cancel: threading.Event


@dataclass(frozen=True)
class _Speech:
    """What somebody has said in one turn, or in several with pauses for thought."""

    text: str
    language: str | None
    start: float
    end: float

    def followed_by(self, later: "_Speech") -> "_Speech":
        if not later.text:
            return self
        text = self.text.rstrip(".") if is_unfinished(self.text, self.language) else self.text
        return _Speech(f"{text} {later.text}", self.language, self.start, later.end)


class SpeechToText(Plugin, accepts=Sound, produces=str, delivery="queued"):
    """Puts out the text of each sound, with the metadata `language`.

    Behind a VoiceActivity, live turns are transcribed from their first pause, and are joined if the speaker goes on.
    """

    def __init__(
        self,
        model: str | SpeechRecognizer = DEFAULT_RECOGNIZER,
        language: str | None = None,
        wake_phrase: str | None = None,
        load: dict[str, Any] | None = None,
    ) -> None:
        super().__init__()
        self._load = load or {}
        parse_options(self._load)
        if isinstance(model, str):
            CheckpointSource.parse(model)
        self._model = model
        self._language = None if language is None else language_code(language)
        self._wake_phrase = None if wake_phrase is None else WakePhrase(wake_phrase)
        self._awake_until = -math.inf
        self._held: dict[Plugin | None, _Speech] = {}
        """What was said before a pause for thought, by sender."""
        self._early: _EarlyStart | None = None
        self._early_of_last_turn: _EarlyStart | None = None
        self._activities: list[VoiceActivity] = []

    def largest_frame_side(self) -> int:
        return 0

    def event_fields(self, output: str) -> Fields:
        return TEXT_FIELDS

    def check_senders(self, senders: list[tuple[Plugin, str]]) -> None:
        for sender, _ in senders:
            if isinstance(sender, Microphone):
                raise InputError(f"{self.name} takes whole turns. Put a VoiceActivity between {sender.name} and it.")

    def open(self) -> None:
        microphones = self.find_upstream(Microphone)
        self.check_senders([(each, "0") for each in microphones if self._is_fed_by(each)])
        if isinstance(self._model, str):
            self._model = SpeechRecognizer.from_pretrained(self._model, use_cache=True, **self._load)
        if self._language:
            self._model.check_language(self._language)
        self._worker = ThreadPoolExecutor(1, self.name)
        self._activities = list(filter(self._is_fed_by, self.find_upstream(VoiceActivity)))
        for activity in self._activities:
            activity.listeners = [*activity.listeners, self._anticipate]

    def close(self) -> None:
        for activity in self._activities:
            activity.listeners = [listener for listener in activity.listeners if listener != self._anticipate]
        for early in filter(None, (self._early, self._early_of_last_turn)):
            early.cancel.set()
        self._early = self._early_of_last_turn = None
        self._worker.shutdown(wait=False)

    def _is_fed_by(self, sender: Plugin) -> bool:
        return any(connection.receiver is self for connection in sender.connections)

    def _transcribe(self, sound: Sound, live: bool, cancel: threading.Event) -> Transcript:
        assert isinstance(self._model, SpeechRecognizer)
        return self._model.transcribe(sound, language=self._language, live=live, cancel=cancel)

    def _anticipate(self, event: TurnEvent) -> None:
        """Starts on a turn at a pause, and gives up if it goes on. It runs on the VoiceActivity's thread."""
        early = self._early
        if isinstance(event, Resumed) and early:
            self._early = None
            early.cancel.set()
        elif isinstance(event, Paused) and early is None and self._can_start_early():
            cancel = threading.Event()
            transcript = self._worker.submit(self._transcribe, event.sound, True, cancel)
            self._early = _EarlyStart(event.sound, transcript, cancel)
        elif isinstance(event, TurnEnded):
            self._early = None
            self._early_of_last_turn = early or self._early_of_last_turn

    def _can_start_early(self) -> bool:
        """Returns whether the last turn's early start is over, so that work does not pile up on a slow machine."""
        last = self._early_of_last_turn
        return not self.stopping.is_set() and (last is None or last.transcript.done())

    def _transcript_of(self, sound: Sound, live: bool) -> Transcript:
        early = self._early_of_last_turn
        if early and early.sound is sound:
            return early.transcript.result()
        return self._transcribe(sound, live, self.stopping)

    def process(self, input: Sound, live: bool = False, timestamp: float = 0.0, **metadata: Any) -> None:
        try:
            transcript = self._transcript_of(input, live)
        except Cancelled:  # The graph is stopping.
            return
        speech = _Speech(transcript.text.strip(), transcript.language, timestamp, timestamp + input.duration)
        if live and self._is_own_voice(speech, input):
            logger.warning("%s heard the speaker. Turn it down, or give the Microphone echo: mute.", self.name)
            speech = replace(speech, text="")
        sender = metadata.get("sender")
        held = self._held.pop(sender, None)
        if held and speech.start - held.end < _LONGEST_HELD_SECONDS:
            speech = held.followed_by(speech)
        elif held:  # The turn that it waited for was lost, and an old order must not be carried out.
            self.report_drop("never finished")
        if live and isinstance(sender, VoiceActivity) and self._is_continued(speech, sender, metadata["turn"]):
            self._held[sender] = speech
        else:
            self._send(speech)

    def _is_own_voice(self, speech: _Speech, sound: Sound) -> bool:
        voice = self.find(TextToSpeech)
        return voice is not None and voice.is_echoed_by(speech.text, sound, speech.start)

    def _is_continued(self, speech: _Speech, activity: VoiceActivity, turn: int) -> bool:
        if not speech.text or speech.end - speech.start >= _LONGEST_HELD_SECONDS:
            return False
        return activity.speaker_goes_on(turn, is_unfinished(speech.text, speech.language))

    def _send(self, speech: _Speech) -> None:
        text = self._request_in(speech)
        if text is None:
            self.report_drop("no wake phrase")
        elif says_nothing(text, speech.language):
            self.report_drop("no words")
        else:  # It is not live, since no later text makes up for it.
            self.output(text, language=speech.language, timestamp=speech.start, live=False, survives_interrupt=True)

    def _request_in(self, speech: _Speech) -> str | None:
        """Returns the text without the wake phrase, or None if it is not meant for us."""
        if self._wake_phrase is None or not speech.text:
            return speech.text
        request = self._wake_phrase.request(speech.text)
        if request is None and speech.start < self._awake_until:
            request = speech.text
        self._awake_until = speech.end + _WAKE_SECONDS if request == "" else -math.inf
        return request
