"""Serves /v1/audio/transcriptions and /v1/audio/translations."""

import asyncio
import threading
from collections.abc import AsyncGenerator, AsyncIterator
from contextlib import aclosing, asynccontextmanager
from functools import partial

from starlette.requests import Request
from starlette.responses import Response

from nano.errors import Busy
from nano.server.appliance import Appliance
from nano.server.audio.forms import read_form
from nano.server.audio.streaming import EVENTS, StreamedResponse, event
from nano.server.audio.transcript_formats import transcript_json, transcript_response
from nano.server.audio.transcription_bodies import TranslationBody
from nano.server.http import HttpError
from nano.server.openai.bodies import check_body, for_parameter
from nano.server.openai.models import resolve
from nano.server.speech_models import SpeechModels
from nano.server.threads import Workers
from nano.speech.recognition import SegmentStream
from nano.speech.transcript import Segment, Transcript

OPENAI_MODELS = (
    "whisper-1",
    "gpt-transcribe",
    "gpt-4o-transcribe",
    "gpt-4o-mini-transcribe",
    "gpt-4o-mini-transcribe-2025-12-15",
)
MAX_RECORDINGS = 4
"""How many recordings are transcribed at a time, so that a long one does not shut short ones out."""
THREADS = 2
"""The recordings take turns at these, a segment at a time. Live speech may have to wait for a window of each."""
MAX_WAIT_SECONDS = 60
MAX_SEGMENTS = 30_000
"""About a day of speech. The transcript is held in memory, and a small file can decode to any length."""


class _Job:
    """One uploaded recording, and its segments so far. Its methods block."""

    def __init__(self, speech: SpeechModels, body_class: type[TranslationBody], content_type: str, data: bytes) -> None:
        values, self._file = read_form(content_type, data)
        self.body = check_body(body_class, values)
        if speech.recognizer_name and self.body.model not in OPENAI_MODELS:
            resolve(self.body.model, speech.recognizer_name)
        self.cancel = threading.Event()
        self._speech = speech
        self._stream: SegmentStream | None = None
        self._segments: list[Segment] = []
        self._lock = threading.Lock()

    def _open(self) -> SegmentStream:
        body = self.body
        recognizer = self._speech.recognizer()
        with for_parameter("language"):
            language = recognizer.check_language(body.spoken_language) if body.spoken_language else None
        with for_parameter("model" if body.translates and len(recognizer.languages) == 1 else "prompt"):
            return recognizer.stream(
                self._file,
                language=language,
                translate=body.translates,
                prompt=body.full_prompt,
                timestamps=body.has_timestamps,
                temperature=body.temperature or None,  # For OpenAI, 0 allows higher ones if the text looks wrong.
                cancel=self.cancel,
            )

    def next_segment(self) -> Segment | None:
        with self._lock:
            self._stream = self._stream or self._open()
            with for_parameter("file"), self._speech.monitor.watch("recognition", may_take_long=True):
                segment = next(self._stream, None)
        if segment:
            self._segments.append(segment)
        if len(self._segments) > MAX_SEGMENTS:
            raise HttpError(413, f"The recording has over {MAX_SEGMENTS:,} segments. Send it in parts.", param="file")
        return segment

    def close(self) -> None:
        """Waits for any work on the recording, and frees its decoder. The request's memory is counted until then."""
        with self._lock:
            if self._stream:
                self._stream.close()

    @property
    def seconds_read(self) -> float:
        return self._stream.duration if self._stream else 0.0

    def transcript(self) -> Transcript:
        assert self._stream
        return Transcript(tuple(self._segments), self._stream.language, self.seconds_read, tuple(self._stream.warnings))


class Transcriptions:
    """Answers the uploads. They share no thread with live speech, and give way to it at the engine."""

    def __init__(self, appliance: Appliance) -> None:
        self._appliance = appliance
        self._places = asyncio.Semaphore(MAX_RECORDINGS)
        self._workers = Workers(THREADS)
        self._closers = Workers(MAX_RECORDINGS)

    @asynccontextmanager
    async def _place(self) -> AsyncIterator[None]:
        try:
            await asyncio.wait_for(self._places.acquire(), MAX_WAIT_SECONDS)
        except asyncio.TimeoutError:
            raise Busy(f"{MAX_RECORDINGS} recordings are being transcribed. Try again when one has finished.") from None
        try:
            yield
        finally:
            self._places.release()

    async def _segments(self, job: _Job) -> AsyncGenerator[Segment, None]:
        async with self._place():
            try:
                while segment := await self._workers.run(job.next_segment):
                    yield segment
            finally:
                job.cancel.set()
                await self._closers.run(job.close)
                self._appliance.speech.monitor.seconds["recognition"] += job.seconds_read

    async def _events(self, job: _Job) -> AsyncGenerator[bytes, None]:
        is_first = True
        async with aclosing(self._segments(job)) as segments:
            async for segment in segments:
                yield event(type="transcript.text.delta", delta=segment.text.lstrip() if is_first else segment.text)
                is_first = False
        yield event(type="transcript.text.done", **transcript_json(job.transcript()))

    async def respond(self, body_class: type[TranslationBody], request: Request) -> Response:
        self._appliance.check_ready()
        run = self._appliance.workers.run
        content_type = request.headers.get("content-type", "")
        job = await run(partial(_Job, self._appliance.speech, body_class, content_type, await request.body()))
        if job.body.stream:
            return StreamedResponse(self._events(job), EVENTS)
        async for _ in self._segments(job):
            pass
        return await run(partial(transcript_response, job.transcript(), job.body))
