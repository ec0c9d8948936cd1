"""Serves /v1/embeddings, with a CLIP model for text and pictures in one space, and a text encoder for documents."""

import base64
from collections.abc import Iterator, Sequence
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator
from starlette.requests import Request
from starlette.responses import Response

from nano.arrays import Array
from nano.engines.bidirectional import Tokens
from nano.errors import InputError
from nano.model.clip import ClipModel
from nano.model.text_encoder import TextEncoderModel
from nano.server.appliance import Appliance
from nano.server.http import HttpError, json_response, picture_from_url
from nano.server.openai.bodies import Body, OneOrMore, for_parameter, read_body
from nano.server.openai.models import resolve
from nano.server.openai.token_ids import text_of

MAX_INPUTS = 256
MAX_TEXTS = 2048
MAX_TEXT_TOKENS = 12_000
"""LangChain cuts a text at 8,191 of OpenAI's tokens, of which an encoder's smaller vocabulary makes more."""
_TEXTS_AT_ONCE = 8
_OPENAI_MODELS = ("text-embedding-ada-002", "text-embedding-3-small", "text-embedding-3-large")
"""The names that clients ask for by default, for which the text encoder answers."""


class EmbeddingBody(Body):
    """The parameters of an embedding request. Each input is text, a picture as a data URL, or OpenAI's token ids."""

    # Ollama's `truncate` is on by default. It matters only to a text that is too long, and that is refused.
    ignored = ("user", "keep_alive", "ttl", "request_id", "priority", "truncate")
    unsupported: ClassVar = {
        "add_special_tokens": (True,),
        "embd_normalize": (2,),
        "normalize": (True,),
        "options": ({},),
        "truncate_prompt_tokens": (),
    }

    model: str | None = None
    input: Annotated[list[str | list[int]], Field(min_length=1, max_length=MAX_TEXTS), OneOrMore]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _wrap_one_list_of_ids(cls, given: Any) -> Any:
        inputs = given.get("input")
        is_one = isinstance(inputs, list) and inputs and isinstance(inputs[0], int)
        return given | {"input": [inputs]} if is_one else given

    def texts(self) -> list[str]:
        texts = []
        for index, given in enumerate(self.input):
            with for_parameter(f"input[{index}]"):
                texts.append(given if isinstance(given, str) else text_of(given))
        return texts

    def check_dimensions(self, dimensions: int) -> None:
        if self.dimensions not in (None, dimensions):
            problem = f"This model's vectors have {dimensions} dimensions, and cannot be shortened."
            raise HttpError(400, problem, "unsupported_parameter", "dimensions")

    def entries(self, vectors: Sequence[Array]) -> Iterator[dict[str, Any]]:
        for index, vector in enumerate(vectors):
            as_base64 = self.encoding_format == "base64"
            values = base64.b64encode(vector.astype("<f4").tobytes()).decode() if as_base64 else vector.tolist()
            yield {"object": "embedding", "index": index, "embedding": values}


def _is_picture(text: str) -> bool:
    return text[:11].lower() == "data:image/"


def _count_tokens(model: ClipModel, texts: list[str]) -> int:
    """Counts the tokens of the text inputs. A text that is too long raises here, before any is embedded."""
    count = 0
    for index, text in enumerate(texts):
        if not _is_picture(text):
            with for_parameter(f"input[{index}]"):
                count += len(model.tokenize(text))
    return count


def _embed(model: ClipModel, index: int, text: str) -> Array:
    with for_parameter(f"input[{index}]"):
        return model.embed_image(picture_from_url(text)) if _is_picture(text) else model.embed_text(text)


async def _with_clip(appliance: Appliance, body: EmbeddingBody) -> tuple[list[Array], int]:
    """Returns the vectors, and the number of tokens."""
    if len(body.input) > MAX_INPUTS:
        raise HttpError(400, f"This model takes at most {MAX_INPUTS} inputs at a time.", param="input")
    run = appliance.embedding_worker.run
    model = await run(appliance.embedding_model)
    body.check_dimensions(model.dimensions)
    texts = await run(body.texts)
    tokens = await run(partial(_count_tokens, model, texts))
    # Inputs are embedded one at a time, so that other requests get their turns and a client that leaves costs no more.
    return [await run(partial(_embed, model, *each)) for each in enumerate(texts)], tokens


def _split(model: TextEncoderModel, index: int, text: str) -> list[Tokens]:
    with for_parameter(f"input[{index}]"):
        if _is_picture(text):
            raise InputError("This model embeds only text. For pictures, name the CLIP model that /v1/models lists.")
        return model.split(text, MAX_TEXT_TOKENS)


def _embed_texts(model: TextEncoderModel, texts: list[str]) -> Array:
    return model.embed_pieces([model.split(text, MAX_TEXT_TOKENS) for text in texts])


async def _with_text_encoder(appliance: Appliance, body: EmbeddingBody) -> tuple[list[Array], int]:
    """Returns the vectors, and the number of tokens."""
    run = appliance.embedding_worker.run
    model = await run(appliance.text_embedding_model)
    body.check_dimensions(model.dimensions)
    texts = await run(body.texts)
    # Every text is checked before any is embedded. The tokens are not kept, as those of all would take much memory.
    tokens = 0
    for index, text in enumerate(texts):
        tokens += sum(len(piece.ids) for piece in await run(partial(_split, model, index, text)))
    vectors: list[Array] = []
    for first in range(0, len(texts), _TEXTS_AT_ONCE):
        vectors.extend(await run(partial(_embed_texts, model, texts[first : first + _TEXTS_AT_ONCE])))
    return vectors, tokens


def _choose_model(appliance: Appliance, asked: str | None) -> str:
    served = [name for name in (appliance.embedding_name, appliance.text_embedding_name) if name]
    if not served:
        raise HttpError(404, "This server was started with --embedding-model none.", "model_not_found", "model")
    if asked in _OPENAI_MODELS and appliance.text_embedding_name:
        return appliance.text_embedding_name
    return resolve(asked, *served)


def _response(body: EmbeddingBody, name: str, vectors: list[Array], tokens: int) -> Response:
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return json_response({"object": "list", "data": list(body.entries(vectors)), "model": name, "usage": usage})


async def embeddings(appliance: Appliance, request: Request) -> Response:
    appliance.check_ready()
    body = await appliance.workers.run(partial(read_body, EmbeddingBody, await request.body()))
    name = _choose_model(appliance, body.model)
    embed = _with_text_encoder if name == appliance.text_embedding_name else _with_clip
    vectors, tokens = await embed(appliance, body)
    return await appliance.embedding_worker.run(partial(_response, body, name, vectors, tokens))
