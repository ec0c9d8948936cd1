"""A node that cuts a stream of sound into people's turns."""

import threading
from collections.abc import Callable
from typing import Any

from nano import Plugin
from nano.errors import InputError
from nano.graph import Interrupt
from nano.media.sound import Sound
from nano.speech.turns import SpeechStarted, TurnDetector, TurnEnded, TurnEvent, TurnOptions

_QUIET_SECONDS = 1.0
"""A stream from which nothing has come for this long has ended, or its microphone is lost."""


class VoiceActivity(Plugin, accepts=Sound, produces=Sound | Interrupt, delivery="queued"):
    """Puts out the sound of each turn when it has ended. With `barge_in`, live speech first sends an Interrupt."""

    def __init__(
        self,
        threshold: float = TurnOptions.threshold,
        silence: float = TurnOptions.silence,
        longest: float = TurnOptions.longest,
        barge_in: bool = True,
    ) -> None:
        super().__init__()
        self._options = TurnOptions(threshold=threshold, silence=silence, longest=longest)
        self._barge_in = barge_in
        self._detector: TurnDetector | None = None
        self.listeners: list[Callable[[TurnEvent], None]] = []
        """Functions that get each event of a live stream at once, so that work on a turn can start before its end."""
        self._progress = threading.Condition()
        self._turns_begun = 0
        self._last_turn: TurnEnded | None = None
        self._is_streaming = False

    def largest_frame_side(self) -> int:
        return 0

    def check_senders(self, senders: list[tuple[Plugin, str]]) -> None:
        if len(senders) > 1:
            raise InputError(f"{self.name} follows one stream of sound. Give each sender a VoiceActivity of its own.")

    def open(self) -> None:
        self._detector = TurnDetector(self._options)

    def process(
        self, input: Sound, live: bool = False, partial: bool = True, timestamp: float = 0.0, **metadata: Any
    ) -> None:
        assert self._detector is not None
        clock_offset = timestamp - self._detector.time
        events = self._detector.feed(input)
        if not partial:
            events += self._detector.flush()
        for event in events:
            for listener in self.listeners if live else ():
                listener(event)
            if isinstance(event, SpeechStarted):
                self._begin_turn(live)
            elif isinstance(event, TurnEnded):
                self._end_turn(event, clock_offset)
        with self._progress:
            self._is_streaming = partial
            self._progress.notify_all()

    def _begin_turn(self, live: bool) -> None:
        with self._progress:
            self._turns_begun += 1
        if live and self._barge_in:
            self.output(Interrupt())

    def _end_turn(self, turn: TurnEnded, clock_offset: float) -> None:
        self._last_turn = turn
        # A turn that ends in a pause has only the start of that pause.
        end = turn.time if turn.cut_off else min(turn.time, turn.speech_end + self._options.pause)
        start = round(max(clock_offset + end - turn.sound.duration, 0), 3)
        self.output(turn.sound, timestamp=start, turn=self._turns_begun, survives_interrupt=True)

    def speaker_goes_on(self, turn: int, is_unfinished: bool) -> bool:
        """Returns whether another turn has begun after this one. For an unfinished sentence it waits a little."""
        with self._progress:
            while self._turns_begun == turn and is_unfinished and self._is_within_patience():
                if not self._progress.wait(_QUIET_SECONDS):
                    break
            return self._turns_begun > turn

    def _is_within_patience(self) -> bool:
        assert self._detector and self._last_turn
        return self._is_streaming and self._detector.time < self._last_turn.speech_end + self._options.patience
