"""Serves OpenAI's API. docs/openai.md is the manual."""

from functools import partial

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nano.server.appliance import Appliance
from nano.server.http import HttpError
from nano.server.openai.chat import ChatResponse
from nano.server.openai.completions import CompletionResponse
from nano.server.openai.delivery import GenerationResponse
from nano.server.openai.embeddings import embeddings
from nano.server.openai.models import list_models, show_model


async def _generate(response_class: type[GenerationResponse], appliance: Appliance, request: Request) -> Response:
    return response_class(appliance, await request.body())


async def _no_responses(request: Request) -> Response:
    raise HttpError(
        404,
        "nano has no Responses API, so use Chat Completions. In openai-agents that is OpenAIChatCompletionsModel, "
        "and in Pydantic AI it is openai-chat:NAME.",
        "unsupported_route",
    )


def install(appliance: Appliance) -> None:
    appliance.routes += [
        Route("/v1/models", partial(list_models, appliance)),
        Route("/v1/models/{name:path}", partial(show_model, appliance)),
        Route("/v1/chat/completions", partial(_generate, ChatResponse, appliance), methods=["POST"]),
        Route("/v1/completions", partial(_generate, CompletionResponse, appliance), methods=["POST"]),
        Route("/v1/embeddings", partial(embeddings, appliance), methods=["POST"]),
        Route("/v1/responses", _no_responses, methods=["POST"]),
    ]
