"""Asks a remote server about a model, once at load."""

from dataclasses import dataclass, replace
from pathlib import PurePosixPath
from typing import Any

from pydantic import BaseModel, PositiveInt, ValidationError

from nano.backends.remote.call import Call
from nano.backends.remote.dialects import DIALECTS, Dialect
from nano.backends.remote.endpoint import Endpoint
from nano.errors import ModelError, RemoteError


@dataclass(frozen=True)
class Card:
    """A remote model's name, context length and abilities, as its server reports them."""

    name: str
    dialect: Dialect
    context: int | None
    has_vision: bool = True
    """True unless the server says otherwise. A server without vision will refuse a picture itself."""


class _ModelEntry(BaseModel):
    id: str
    owned_by: str | None = None
    max_model_len: PositiveInt | None = None


class _ModelList(BaseModel):
    data: list[_ModelEntry]


class _GenerationSettings(BaseModel):
    n_ctx: int = 0


class _LlamaCppProperties(BaseModel):
    """The /props of llama.cpp's server, which silently drops tools if its template has no place for them."""

    default_generation_settings: _GenerationSettings = _GenerationSettings()
    modalities: dict[str, Any] = {}
    chat_template_caps: dict[str, Any] = {}

    def applied_to(self, card: Card) -> Card:
        dialect = replace(card.dialect, takes_tools=bool(self.chat_template_caps.get("supports_tools")))
        context = self.default_generation_settings.n_ctx or None
        return Card(card.name, dialect, context, bool(self.modalities.get("vision", True)))


def _find_model(endpoint: Endpoint, name: str) -> _ModelEntry:
    """Finds a model by its id, or by the last part of that, since servers often name a model by its path."""
    entries = _ModelList.model_validate(Call(endpoint, f"{endpoint.url.path}/models").json()).data
    for entry in entries:
        if entry.id == name:
            return entry
    by_last_part = [entry for entry in entries if PurePosixPath(entry.id).name == name]
    if len(by_last_part) == 1:
        return by_last_part[0]
    served = endpoint.quote(", ".join(entry.id for entry in entries)) or "none"
    raise ModelError(f"The server at {endpoint} has no model {name}. Name (--model) one that it has: {served}.")


def read_card(endpoint: Endpoint, name: str) -> Card:
    try:
        entry = _find_model(endpoint, name)
        card = Card(entry.id, DIALECTS.get(entry.owned_by or "", Dialect()), entry.max_model_len)
        if entry.owned_by != "llamacpp":
            return card
        properties = Call(endpoint, endpoint.url.path.removesuffix("/v1") + "/props").json()
        return _LlamaCppProperties.model_validate(properties).applied_to(card)
    except ValidationError:
        raise RemoteError(f"The server at {endpoint} does not list its models as OpenAI's API does.") from None
