"""Reads a chat's reply aloud, with a browser as the speaker."""

import asyncio
import base64
import threading
import time
from collections import deque
from collections.abc import Callable
from typing import TYPE_CHECKING

from nano.errors import NanoError
from nano.media.sound import Sound
from nano.server.http import as_http_error
from nano.server.hub import Call
from nano.server.speech_models import SpeechModels
from nano.server.threads import soon

if TYPE_CHECKING:
    from nano.speech.narration import Narration

RATE = 24_000
SILENT_CLIENT_SECONDS = 10
"""How long a client that has sound to play may go without saying how far it has got."""
_PIECE_SAMPLES = RATE // 2
_ROUNDING_SECONDS = 0.001
_POLL_SECONDS = 0.05


class BrowserOutput:
    """A `SoundOutput` for one reply. Its position is what the browser last said that it had played."""

    def __init__(self, on_sound: Callable[[], object]) -> None:
        self._on_sound = on_sound
        self._lock = threading.Lock()
        self._unsent: deque[bytes] = deque()
        self._position = 0.0
        self._end = 0.0

    def play(self, sound: Sound) -> float:
        samples = sound.resampled(RATE).pcm16().astype("<i2")
        pieces = [samples[at : at + _PIECE_SAMPLES].tobytes() for at in range(0, len(samples), _PIECE_SAMPLES)]
        with self._lock:
            start = self._end
            self._end += len(samples) / RATE
            self._unsent += pieces
        self._on_sound()
        return start

    def stop(self) -> None:
        with self._lock:
            self._unsent.clear()
            self._end = self._position

    @property
    def position(self) -> float:
        return self._position

    @property
    def queued(self) -> float:
        with self._lock:
            return self._end - self._position

    def take_piece(self) -> bytes | None:
        """Returns the next piece to send, if there is one."""
        with self._lock:
            return self._unsent.popleft() if self._unsent else None

    def advance_to(self, seconds: float) -> None:
        """Moves the position, but never backwards, nor beyond the sound that there is."""
        with self._lock:
            is_at_end = seconds > self._end - _ROUNDING_SECONDS
            self._position = self._end if is_at_end else max(self._position, seconds)


class SpokenReply:
    """Speaks the text of one `chat.send` as it is fed. If that fails, the client is told why, and the text goes on.

    It belongs to the event loop.
    """

    def __init__(self, call: Call, speech: SpeechModels) -> None:
        self._call = call
        self._speech = speech
        self._has_sound = asyncio.Event()
        loop = asyncio.get_running_loop()
        self._output = BrowserOutput(lambda: soon(loop, self._has_sound.set))
        self._narration: Narration | None = None
        self._early_text = ""
        """What was fed while the voice was loading."""
        self._is_finished = False
        self._reported_at = time.monotonic()
        self._task = asyncio.create_task(self._speak())

    def feed(self, piece: str) -> None:
        if self._narration:
            self._narration.feed(piece)
        else:
            self._early_text += piece

    async def finish(self) -> None:
        """Says that no more text will come, and waits until all has been played, or the speech has been stopped."""
        self._is_finished = True
        if self._narration:
            self._narration.finish()
        await asyncio.wait([self._task])

    def note_played(self, seconds: float) -> None:
        self._reported_at = time.monotonic()
        self._output.advance_to(seconds)

    def stop(self) -> str | None:
        """Ends the speech, and returns the start of the text that was heard. It is None if nothing was being spoken."""
        self._task.cancel()
        return self._stop_narration()

    def _stop_narration(self) -> str | None:
        narration, self._narration = self._narration, None
        return narration.stop() if narration else None

    def _start_narration(self) -> "Narration":
        from nano.speech.narration import Narration  # A server that only sends text loads none of this.

        return Narration(self._speech.voice(), self._output)

    async def _speak(self) -> None:
        try:
            narration = await self._speech.workers.run(self._start_narration, abandon=lambda late: late.stop())
            self._narration = narration
            narration.feed(self._early_text)
            if self._is_finished:
                narration.finish()
            await self._follow(narration)
        except Exception as error:
            self._call.send("chat.mute", message=str(as_http_error(error)))
        finally:
            self._stop_narration()

    async def _follow(self, narration: "Narration") -> None:
        """Sends the sound until the narration is done, or fails, or the client falls silent."""
        sending = asyncio.create_task(self._send_sound())
        try:
            while not (narration.done or narration.error):
                if not self._output.queued:
                    self._reported_at = time.monotonic()
                elif time.monotonic() - self._reported_at > SILENT_CLIENT_SECONDS:
                    raise NanoError("The browser does not play the sound, or its connection is too slow.")
                await asyncio.sleep(_POLL_SECONDS)
        finally:
            sending.cancel()
        if narration.error:
            raise narration.error

    async def _send_sound(self) -> None:
        """Sends a piece only when the outbox is empty, so that sound never fills it or holds the text up for long."""
        while True:
            await self._has_sound.wait()
            self._has_sound.clear()
            while piece := self._output.take_piece():
                self._call.send("chat.sound", sound=base64.b64encode(piece).decode())
                await self._call.client.caught_up()
