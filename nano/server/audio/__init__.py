"""Serves OpenAI's audio routes. docs/openai.md is the manual."""

from functools import partial

from starlette.routing import Route

from nano.server.appliance import Appliance
from nano.server.audio.speech import Speeches
from nano.server.audio.transcription_bodies import TranscriptionBody, TranslationBody
from nano.server.audio.transcriptions import Transcriptions


def install(appliance: Appliance) -> None:
    transcriptions = Transcriptions(appliance)
    uploads = {"/v1/audio/transcriptions": TranscriptionBody, "/v1/audio/translations": TranslationBody}
    for path, body_class in uploads.items():
        appliance.routes.append(Route(path, partial(transcriptions.respond, body_class), methods=["POST"]))
        appliance.traffic.upload_paths.add(path)
    appliance.routes.append(Route("/v1/audio/speech", Speeches(appliance).respond, methods=["POST"]))
