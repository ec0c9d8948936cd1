"""What a remote server says about a model, asked once at load."""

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
    name: str
    dialect: Dialect
    context: int | None
    has_vision: bool = True
    """Unless the server says otherwise. One that does not say will refuse a picture itself."""


class _Entry(BaseModel):
    id: str
    owned_by: str | None = None
    max_model_len: PositiveInt | None = None


class _Listing(BaseModel):
    data: list[_Entry]


class _Settings(BaseModel):
    n_ctx: int = 0


class _Properties(BaseModel):
    """Of llama.cpp's server, which would drop tools silently if its template had no place for them."""

    default_generation_settings: _Settings = _Settings()
    modalities: dict[str, Any] = {}
    chat_template_caps: dict[str, Any] = {}

    def complete(self, card: Card) -> Card:
        dialect = replace(card.dialect, takes_tools=bool(self.chat_template_caps.get("supports_tools")))
        context = self.default_generation_settings.n_ctx or None
        return Card(card.name, dialect, context, bool(self.modalities.get("vision", True)))


def _find(endpoint: Endpoint, name: str) -> _Entry:
    """Servers often name a model by its path, and the last part of that will do."""
    entries = _Listing.model_validate(Call(endpoint, f"{endpoint.url.path}/models").json()).data
    exact, by_end = (
        [each for each in entries if key(each.id) == name] for key in (str, lambda id_: PurePosixPath(id_).name)
    )
    if exact or len(by_end) == 1:
        return (exact or by_end)[0]
    served = endpoint.quote(", ".join(each.id for each in entries)) or "none"
    raise ModelError(f"The server at {endpoint} has no model {name}. Name (--model) one that it has: {served}.")


def read_card(endpoint: Endpoint, name: str) -> Card:
    try:
        entry = _find(endpoint, name)
        card = Card(entry.id, DIALECTS.get(entry.owned_by or "", Dialect()), entry.max_model_len)
        if entry.owned_by != "llamacpp":
            return card
        properties = Call(endpoint, endpoint.url.path.removesuffix("/v1") + "/props").json()
        return _Properties.model_validate(properties).complete(card)
    except ValidationError:
        raise RemoteError(f"The server at {endpoint} does not list its models as OpenAI's API does.") from None
