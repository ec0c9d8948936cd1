"""`Delivery`, which says a reply aloud, and can break off and go on from the same word."""

from collections.abc import Callable

from nano.chat.voice.held_output import HeldOutput
from nano.errors import NanoError
from nano.speech.narration import Narration
from nano.speech.output import SoundOutput


class Delivery:
    """Synthesizes text as it comes, and plays none of it before `play`. No method waits, and none takes a lock."""

    def __init__(self, narrate: Callable[[SoundOutput], Narration], output: SoundOutput) -> None:
        self._narrate = narrate
        self._output = output
        self._held = HeldOutput(output)
        self._narration: Narration | None = narrate(self._held)
        self._text = ""
        self._is_finished = False
        self._heard = 0
        """The characters that earlier narrations have said."""
        self._earlier_error: NanoError | None = None

    def feed(self, piece: str) -> None:
        self._text += piece
        if self._narration:
            self._narration.feed(piece)

    def finish(self) -> None:
        """Says that no more text will come."""
        self._is_finished = True
        if self._narration:
            self._narration.finish()

    def play(self) -> None:
        """Starts the sound, or goes on with the first word that was not heard."""
        if self._narration is None and self._earlier_error is None:
            self._held = HeldOutput(self._output)
            self._narration = self._narrate(self._held)
            self._narration.feed(self._text[self._heard :])
            if self._is_finished:
                self._narration.finish()
        self._held.release()

    def stop(self) -> None:
        """Stops the sound at once."""
        if self._narration:
            self._earlier_error = self._narration.error
            self._heard += len(self._narration.stop())
            self._narration = None

    @property
    def heard(self) -> str:
        """The text that had been heard at the last `stop`."""
        return self._text[: self._heard]

    @property
    def error(self) -> NanoError | None:
        """Why the voice or the speaker has failed, if it has."""
        return self._narration.error if self._narration else self._earlier_error

    @property
    def is_done(self) -> bool:
        """Whether all has been said, or no more can be."""
        if self._narration:
            return self._narration.done
        return self.error is not None or (self._is_finished and not self._text[self._heard :].strip())
