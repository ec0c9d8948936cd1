"""Serves /v1/models, and resolves the model names that requests give."""

import time
from pathlib import PurePath
from typing import Any

from starlette.requests import Request
from starlette.responses import Response

from nano.model.defaults import EARLIER_VISION_MODEL, VISION_MODEL
from nano.server.appliance import Appliance
from nano.server.http import HttpError, json_response

_STARTED = int(time.time())


def _served(appliance: Appliance) -> list[str]:
    """Returns the names to list. The text encoder is listed only if the owner named it, as speech models are."""
    is_named = appliance.text_embedding_model in appliance.preparations
    names = (appliance.model_name, appliance.embedding_name, appliance.text_embedding_name if is_named else None)
    return [name for name in names if name]


def resolve(asked: str | None, *served: str) -> str:
    """Returns the served name that `asked` means. Its last part is enough, and no name at all means the first."""
    if not asked:
        return served[0]
    for name in served:
        if asked in (name, PurePath(name).name):
            return name
    problem = f"The model {asked[:200]!r} is not served here. Use {' or '.join(map(repr, served))}."
    raise HttpError(404, problem, "model_not_found", "model")


def resolve_model(asked: str | None, appliance: Appliance) -> str:
    """Returns the name of the language model that answers, which is not always the one that was asked for."""
    if any(asked in (alias, PurePath(alias).name) for alias in appliance.model_aliases):
        return appliance.model_name
    return resolve(asked, appliance.model_name)


def _card(appliance: Appliance, name: str) -> dict[str, Any]:
    """Returns a model's entry in the list. It gives the context length under vLLM's name, `max_model_len`."""
    card = {"id": name, "object": "model", "created": _STARTED, "owned_by": "nano"}
    if appliance.ready and appliance.loaded and name == appliance.model_name:
        card["max_model_len"] = appliance.model.backend.context
    return card


def _cards(appliance: Appliance) -> dict[str, dict[str, Any]]:
    """Returns the listed models' entries by name.

    The earlier default is listed too, since clients that name it look for it. Its `root` is the model that answers.
    """
    cards = {name: _card(appliance, name) for name in _served(appliance)}
    if appliance.model_aliases and appliance.model_name == VISION_MODEL:
        cards[EARLIER_VISION_MODEL] = cards[VISION_MODEL] | {"id": EARLIER_VISION_MODEL, "root": VISION_MODEL}
    # Speech models are listed only if the owner named them, since chat clients offer all that is listed.
    return cards | {name: _card(appliance, name) for name in appliance.speech.named}


async def list_models(appliance: Appliance, request: Request) -> Response:
    return json_response({"object": "list", "data": list(_cards(appliance).values())})


async def show_model(appliance: Appliance, request: Request) -> Response:
    cards = _cards(appliance)
    return json_response(cards[resolve(request.path_params["name"], *cards)])
