"""Turns a transcript into a response in one of OpenAI's formats."""

from dataclasses import asdict
from typing import Any

from starlette.responses import Response

from nano.server.audio.transcription_bodies import TranslationBody
from nano.server.http import json_response
from nano.speech.languages import LANGUAGE_NAMES
from nano.speech.transcript import Transcript

_FRAMES_PER_SECOND = 100


def transcript_json(transcript: Transcript) -> dict[str, Any]:
    """Returns the fields that all JSON forms have. `warnings` is nano's own, and is there only if there are any."""
    warnings = {"warnings": transcript.warnings} if transcript.warnings else {}
    languages = [{"code": transcript.language}] if transcript.language else []
    return {"text": transcript.text, "languages": languages, **warnings}


def _verbose_json(transcript: Transcript, translates: bool) -> dict[str, Any]:
    language = "en" if translates else transcript.language
    return {
        "task": "translate" if translates else "transcribe",
        "language": LANGUAGE_NAMES[language].lower() if language else "",
        "duration": transcript.duration,
        "segments": [
            {"id": number, "seek": round(segment.start * _FRAMES_PER_SECOND), **asdict(segment)}
            for number, segment in enumerate(transcript.segments)
        ],
    }


def transcript_response(transcript: Transcript, body: TranslationBody) -> Response:
    """Returns the response. Any warnings are also in a header, since text and subtitles have no place for them."""
    warning = " ".join(transcript.warnings).encode("unicode_escape").decode()
    headers = {"X-Nano-Warning": warning} if warning else {}
    if body.response_format == "text":
        return Response(f"{transcript.text}\n", 200, headers, "text/plain")
    if body.response_format == "srt":
        return Response(transcript.srt(), 200, headers, "text/plain")
    if body.response_format == "vtt":
        return Response(transcript.vtt(), 200, headers, "text/vtt")
    content = transcript_json(transcript) | {"usage": {"type": "duration", "seconds": transcript.duration}}
    if body.response_format == "verbose_json":
        content |= _verbose_json(transcript, body.translates)
    return json_response(content, 200, headers)
