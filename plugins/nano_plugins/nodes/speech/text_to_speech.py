"""A node that speaks text, replies and events."""

import math
import threading
import time
from collections import deque
from typing import Any

from nano import Plugin
from nano.arguments import check_integer, check_number
from nano.errors import InputError
from nano.graph import Interrupt
from nano.media.sound import Sound
from nano.speech.narration import MOST_CHARACTERS, Narration
from nano.speech.own_voice import RememberingOutput, Spoken
from nano.speech.synthesis import DEFAULT_VOICE, Voice, check_speed
from nano_plugins.nodes.speech.announcements import Announcements, Template
from nano_plugins.nodes.speech.graph_output import GraphOutput
from nano_plugins.nodes.speech.utterances import TOO_OLD, Utterance, Utterances

_POLL_SECONDS = 0.1
_UTTERANCES_REMEMBERED = 4
_STALLED_REPLY_SECONDS = 10.0
"""A reply that has had no new text for this long gives way. Any more of it is said as a text of its own."""


class TextToSpeech(Plugin, accepts=str | dict, produces=Sound, delivery="queued"):
    """Speaks text a sentence at a time, and a reply while it streams. An event is put into words by a template.

    It speaks on a thread of its own, so an event's sender never waits. An event is given up after `max_age` seconds.
    """

    tunable = ("template", "speed", "max_age")

    def __init__(
        self,
        voice: str | Voice = DEFAULT_VOICE,
        speed: float = 1.0,
        speaker: str | int | None = None,
        template: Template = None,
        max_age: float = 30.0,
        threads: int | None = None,
    ) -> None:
        super().__init__()
        self._threads = None if threads is None else check_integer("threads", threads, 1)
        self.tune(template, speed, max_age)
        if isinstance(voice, str):
            Voice.check(voice)
        self._voice = voice
        self._speaker = speaker
        self._changed = threading.Condition()
        self._queue = Utterances(self._on_drop)
        self._streams: dict[Plugin | None, Utterance] = {}
        """The reply that each sender is in the middle of."""
        self._speaking: tuple[Utterance, Narration] | None = None
        self._spoken: deque[Spoken] = deque(maxlen=_UTTERANCES_REMEMBERED)
        self._speaking_since = 0.0
        self._output: RememberingOutput | None = None
        self._fed_at = 0.0
        self._is_behind = False
        self._thread: threading.Thread | None = None

    def tune(self, template: Template, speed: float, max_age: float) -> None:
        check_speed(speed)
        check_number("max_age", max_age, "number of seconds above 0", lambda seconds: seconds > 0)
        self._announcements = Announcements(template)
        self.template = template
        self.speed = speed
        self.max_age = max_age

    def largest_frame_side(self) -> int:
        return 0

    def check_senders(self, senders: list[tuple[Plugin, str]]) -> None:
        for sender, output in senders:
            if output == "tool_calls":
                raise InputError(f"{sender.name}.tool_calls has no text to say. Connect {sender.name}.delta.")
            if sum(other is sender for other, _ in senders) > 1 and "delta" in sender.output_names:
                raise InputError(f"{self.name} would say each reply twice. Connect only one output of {sender.name}.")
        self._announcements.check_senders(senders)

    def open(self) -> None:
        if isinstance(self._voice, str):
            self._voice = Voice.from_pretrained(self._voice, use_cache=True, threads=self._threads)
        self._voice.speaker_number(self._speaker)
        self._thread = threading.Thread(target=self._speak_in_turn, name=f"{self.name}-speaking", daemon=True)
        self._thread.start()

    def close(self) -> None:
        with self._changed:
            self._thread = None
            self._silence()
            self._changed.notify_all()

    def handle_interrupt(self, interrupt: Interrupt) -> None:
        with self._changed:
            self._silence()
            self._streams.clear()
            for utterance in [each for each in self._queue.waiting if not each.is_event]:
                self._queue.drop(utterance, "interrupted")
            self._changed.notify_all()

    def is_echoed_by(self, transcript: str, sound: Sound, turn_start: float) -> bool:
        """Returns whether a turn that a microphone heard is this node's own voice."""
        with self._changed:
            recent = list(self._spoken)
            if self._speaking:
                recent.append(Spoken(self._speaking[0].text, self._speaking_since, math.inf))
        return any(spoken.is_echoed_by(transcript, sound, turn_start) for spoken in recent)

    def process(self, input: str | dict[str, Any], partial: bool = False, **metadata: Any) -> None:
        if isinstance(input, dict):
            self._announce(input, metadata)
        elif isinstance(input, str):
            self._take_text(input, partial, metadata)
        else:
            self.report_drop("not text")
            self.report_problem(f"Only text and events can be said, and not a {type(input).__name__}.")

    def _new_utterance(self, metadata: dict[str, Any], can_expire: bool) -> Utterance:
        envelope: dict[str, Any] = {key: metadata[key] for key in ("source", "timestamp") if key in metadata}
        utterance = Utterance(envelope=envelope, on_cut=metadata.get("on_cut"))
        if can_expire:
            utterance.expires = time.monotonic() + self.max_age
        return utterance

    def _announce(self, event: dict[str, Any], metadata: dict[str, Any]) -> None:
        utterance = self._new_utterance(metadata, can_expire=True)
        utterance.text = self._announcements.sentence(event, self.find_upstream(Plugin))
        if not utterance.text:
            self.report_drop("nothing to say")
            return
        is_live_answer = metadata.get("live") is True
        utterance.is_event = not is_live_answer
        utterance.topic = (str(metadata.get("source")), str(event.get("prompt"))) if is_live_answer else utterance.text
        with self._changed:
            self._add(utterance)

    def _take_text(self, text: str, partial: bool, metadata: dict[str, Any]) -> None:
        sender = metadata.get("sender")
        is_live = metadata.get("live") is True
        with self._changed:
            while not (is_live or sender in self._streams or self._queue.has_room_for_text or self.interrupted):
                self._changed.wait(_POLL_SECONDS)
            if self.interrupted:
                return
            utterance = self._streams.pop(sender, None)
            if utterance is None:
                if not text.strip() and not (partial and text):
                    if not partial and metadata.get("on_cut"):  # This ends a reply that was interrupted.
                        metadata["on_cut"]("")
                    return
                utterance = self._new_utterance(metadata, can_expire=is_live)
                self._add(utterance)
            if partial:
                self._streams[sender] = utterance
            self._extend(utterance, text, is_complete=not partial)

    def _add(self, utterance: Utterance) -> None:
        self._queue.add(utterance)
        self.set_unfinished(True)
        self._changed.notify_all()

    def _extend(self, utterance: Utterance, text: str, is_complete: bool) -> None:
        utterance.is_complete = is_complete
        if len(utterance.text) <= MOST_CHARACTERS:  # Beyond that, its narration fails and says why.
            utterance.text += text
        if self._speaking and self._speaking[0] is utterance:
            self._feed(self._speaking[1], text, is_complete)

    def _feed(self, narration: Narration, text: str, is_complete: bool) -> None:
        self._fed_at = time.monotonic()
        narration.feed(text)
        if is_complete:
            narration.finish()

    def _on_drop(self, utterance: Utterance, reason: str) -> None:
        self.report_drop(reason)
        if utterance.on_cut:
            utterance.on_cut("")
        if reason == TOO_OLD and utterance.is_event:
            self._is_behind = True
            self.report_problem("Events come faster than they can be said, so the oldest are left out.", lasting=True)

    def _silence(self) -> None:
        if self._speaking and not self._speaking[1].done:
            utterance, narration = self._speaking
            heard = narration.stop()
            if utterance.on_cut:
                utterance.on_cut(heard)

    def _speak_in_turn(self) -> None:
        while narration := self._start_next():
            while not narration.wait(_POLL_SECONDS):
                self._end_stalled_reply()
            if narration.error:
                self.report_drop("failed")
                self.report_problem(narration.error)

    def _start_next(self) -> Narration | None:
        """Waits for something to say, and starts on it. Returns None once the node is closed."""
        with self._changed:
            if self._speaking and self._output:
                last_sounds = self._output.last_sounds()
                self._spoken.append(Spoken(self._speaking[0].text, self._speaking_since, time.time(), last_sounds))
            self._speaking = None
            if not self._queue.waiting and self._is_behind:
                self._is_behind = False
                self.clear_problem()
            while self._thread is threading.current_thread():
                if utterance := self._queue.take(time.monotonic()):
                    assert isinstance(self._voice, Voice)
                    self._output = RememberingOutput(GraphOutput(self, utterance.envelope))
                    narration = Narration(self._voice, self._output, speed=self.speed, speaker=self._speaker)
                    self._speaking = (utterance, narration)
                    self._speaking_since = time.time()
                    self._feed(narration, utterance.text, utterance.is_complete)
                    self._changed.notify_all()
                    return narration
                self.set_unfinished(False)
                self._changed.wait()
            return None

    def _end_stalled_reply(self) -> None:
        with self._changed:
            assert self._speaking
            utterance = self._speaking[0]
            if not utterance.is_complete and time.monotonic() - self._fed_at > _STALLED_REPLY_SECONDS:
                self._streams = {sender: each for sender, each in self._streams.items() if each is not utterance}
                self._extend(utterance, "", is_complete=True)
