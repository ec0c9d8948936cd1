"""Passes a browser's microphone to a `Listener`, less its echo, and tells the browser what is heard."""

import asyncio
import base64
import math
from functools import partial
from typing import TYPE_CHECKING

from nano.errors import Busy, InputError, NanoError
from nano.media.sound import SPEECH_RATE, Sound
from nano.server.http import as_http_error
from nano.server.hub import Call, Json
from nano.server.speech_models import SpeechModels
from nano.server.threads import Workers, soon
from nano.server.voice.loading import load_with_notice

if TYPE_CHECKING:
    from nano.speech.echo import EchoCanceller
    from nano.speech.listener import Listener, ListenerEvent

MAX_PIECE_SECONDS = 1
MAX_WAITING_SECONDS = 10
"""The most sound that may wait for the listener."""
IDLE_SECONDS = 30
"""How long a client may send no sound before it loses the microphone."""
_BYTES_PER_SECOND = 2 * SPEECH_RATE
_MAX_PIECE_CHARACTERS = 4 * math.ceil(MAX_PIECE_SECONDS * _BYTES_PER_SECOND / 3)
_MAX_LANGUAGE_CHARACTERS = 40
_LAST_TRANSCRIPTION_SECONDS = 60


def _decode(sound: str) -> bytes:
    if len(sound) > _MAX_PIECE_CHARACTERS:
        raise InputError(f"A piece of sound may last {MAX_PIECE_SECONDS} s at most. Send shorter ones.")
    try:
        samples = base64.b64decode(sound, validate=True)
    except ValueError:
        raise InputError("The sound's base64 is damaged.") from None
    if len(samples) % 2:
        raise InputError("The sound must be 16-bit samples, but it has an odd number of bytes.")
    return samples


class _Session:
    """One `voice.listen` request. Its listener is used only on a worker thread, since voice detection takes time."""

    def __init__(self, call: Call, speech: SpeechModels, language: str | None) -> None:
        self.call = call
        self._speech = speech
        self._language = language
        self._loop = asyncio.get_running_loop()
        self._worker = Workers(1)
        self._waiting = bytearray()
        self._played = bytearray()
        """What the client played while it heard the waiting sound."""
        self._has_work = asyncio.Event()
        self._is_finishing = False
        self._is_over = False
        self._problem: NanoError | None = None
        self._task = asyncio.create_task(self._listen())

    def hear(self, samples: bytes, played: bytes) -> None:
        if len(self._waiting) + len(samples) > MAX_WAITING_SECONDS * _BYTES_PER_SECOND:
            raise Busy(f"The server is {MAX_WAITING_SECONDS} s behind the microphone. Try again when it is less busy.")
        if samples:
            self._waiting += samples
            self._played += played
            self._has_work.set()

    def finish(self) -> None:
        """Ends the session once the sound so far has been transcribed."""
        self._is_finishing = True
        self._has_work.set()

    def stop(self, problem: NanoError | None = None) -> None:
        """Ends the session now. Its request fails with `problem`, if there is one."""
        self._is_over = True
        self._problem = problem
        self._task.cancel()

    async def wait(self) -> None:
        """Waits for the session's end, and raises what ended it. Cancelling this stops the session."""
        try:
            await asyncio.wait([self._task])
        finally:
            self._is_over = True
            self._task.cancel()
        if self._problem:
            raise self._problem
        if not self._task.cancelled():
            self._task.result()

    def _open(self) -> "Listener":
        from nano.speech.listener import Listener  # A server that only gets text loads no voice detector.

        return Listener(self._speech.recognizer(), partial(soon, self._loop, self._tell), language=self._language)

    async def _listen(self) -> None:
        from nano.speech.echo import EchoCanceller

        canceller = EchoCanceller()
        opening = self._speech.workers.run(self._open, abandon=lambda listener: listener.close())
        listener = await load_with_notice(self.call, opening)
        try:
            self.call.send("voice.ready")
            while self._waiting or not self._is_finishing:
                await self._pass_sound_to(listener, canceller)
                if self._is_over:  # Before Python 3.12, `wait_for` loses a cancellation that comes with its result.
                    return
            await self._worker.run(listener.release)
            if not await self._worker.run(partial(listener.wait, _LAST_TRANSCRIPTION_SECONDS)):
                raise NanoError(f"The speech was not transcribed within {_LAST_TRANSCRIPTION_SECONDS} s.")
        finally:
            await asyncio.shield(self._worker.run(listener.close))

    async def _pass_sound_to(self, listener: "Listener", canceller: "EchoCanceller") -> None:
        try:
            await asyncio.wait_for(self._has_work.wait(), IDLE_SECONDS)
        except asyncio.TimeoutError:
            raise NanoError(f"No sound has reached the server for {IDLE_SECONDS} s, so it stopped listening.") from None
        self._has_work.clear()
        heard, played = Sound.from_pcm16(bytes(self._waiting)), Sound.from_pcm16(bytes(self._played))
        self._waiting.clear()
        self._played.clear()
        await self._worker.run(lambda: listener.hear(canceller.process(heard, played)))

    def _tell(self, event: "ListenerEvent") -> None:
        from nano.speech.listener import Guess, Heard, NothingHeard, Withdrawn

        if self._is_over:
            return
        if isinstance(event, Heard):
            self.call.send("voice.heard", text=event.text, language=event.language)
        elif isinstance(event, NothingHeard):
            problem = {"problem": str(as_http_error(event.error))} if event.error else {}
            self.call.send("voice.heard", text="", language=None, **problem)
        elif isinstance(event, Guess):
            self.call.send("voice.guess", text=event.text)
        elif isinstance(event, Withdrawn):
            self.call.send("voice.guess", text="")
        else:
            self.call.send("voice.speech")


class Microphones:
    """Handles the requests about microphones. One is heard at a time, or two pages would answer each other."""

    def __init__(self, speech: SpeechModels) -> None:
        self._speech = speech
        self._session: _Session | None = None

    def _own_session(self, call: Call) -> _Session | None:
        return self._session if self._session and self._session.call.client is call.client else None

    async def listen(self, call: Call, language: str | None = None) -> None:
        """Listens until the client stops or leaves, or another one starts."""
        if len(language or "") > _MAX_LANGUAGE_CHARACTERS:
            raise InputError("The language must be a code such as 'de', or a name such as 'German'.")
        await self.stop(call)
        if self._session:
            self._session.stop(Busy("Another tab or browser has started to listen, so this one has stopped."))
        session = self._session = _Session(call, self._speech, language)
        try:
            await session.wait()
        finally:
            if self._session is session:
                self._session = None

    async def hear(self, call: Call, sound: str, played: str | None = None) -> Json:
        """Takes a piece of sound. One that comes after the end is no error, since it may have been on its way."""
        piece = _decode(sound)
        played_piece = bytes(len(piece)) if played is None else _decode(played)
        if len(played_piece) != len(piece):
            raise InputError("'played' must have as many samples as 'sound'. Leave it out if nothing was played.")
        if session := self._own_session(call):
            session.hear(piece, played_piece)
        return {"listening": session is not None}

    async def finish(self, call: Call) -> None:
        if session := self._own_session(call):
            session.finish()

    async def stop(self, call: Call) -> None:
        if session := self._own_session(call):
            session.stop()
            self._session = None
