"""Serves /v1/embeddings, which embeds text and pictures in one space."""

import base64
from functools import partial
from typing import Annotated, Any, ClassVar, Literal

from pydantic import Field, model_validator
from starlette.requests import Request
from starlette.responses import Response

from nano.model.clip import ClipModel
from nano.server.appliance import Appliance
from nano.server.http import HttpError, json_response, picture_from_url
from nano.server.openai.bodies import Body, OneOrMore, ParameterError, for_parameter, read_body
from nano.server.openai.models import resolve

MAX_INPUTS = 256


class EmbeddingBody(Body):
    """The parameters of an embedding request. Each input is text, or a picture as a data URL."""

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
    input: Annotated[list[str], Field(min_length=1, max_length=MAX_INPUTS), OneOrMore]
    encoding_format: Literal["float", "base64"] = "float"
    dimensions: int | None = None

    @model_validator(mode="before")
    @classmethod
    def _refuse_token_ids(cls, given: Any) -> Any:
        """Clients that send ids have made them with OpenAI's tokenizer, so they mean other words to this model."""
        inputs = given.get("input")
        if isinstance(inputs, list) and inputs and isinstance(inputs[0], int | list):
            problem = "Send text, not token ids. In LangChain, pass check_embedding_ctx_length=False."
            raise ParameterError("input[0]", problem)
        return given


def _is_picture(text: str) -> bool:
    return text[:11].lower() == "data:image/"


def _count_tokens(model: ClipModel, body: EmbeddingBody) -> int:
    """Counts the tokens of the text inputs. A text that is too long raises here, before any is embedded."""
    count = 0
    for index, text in enumerate(body.input):
        if not _is_picture(text):
            with for_parameter(f"input[{index}]"):
                count += len(model.tokenize(text))
    return count


def _embed(model: ClipModel, body: EmbeddingBody, index: int) -> dict[str, Any]:
    text = body.input[index]
    with for_parameter(f"input[{index}]"):
        vector = model.embed_image(picture_from_url(text)) if _is_picture(text) else model.embed_text(text)
    as_base64 = body.encoding_format == "base64"
    values = base64.b64encode(vector.astype("<f4").tobytes()).decode() if as_base64 else vector.tolist()
    return {"object": "embedding", "index": index, "embedding": values}


async def embeddings(appliance: Appliance, request: Request) -> Response:
    appliance.check_ready()
    body = await appliance.workers.run(partial(read_body, EmbeddingBody, await request.body()))
    if appliance.embedding_name is None:
        raise HttpError(404, "This server was started with --embedding-model none.", "model_not_found", "model")
    name = resolve(body.model, appliance.embedding_name)
    run = appliance.embedding_worker.run
    model = await run(appliance.embedding_model)
    if body.dimensions not in (None, model.dimensions):
        problem = f"This model's vectors have {model.dimensions} dimensions, and cannot be shortened."
        raise HttpError(400, problem, "unsupported_parameter", "dimensions")
    tokens = await run(partial(_count_tokens, model, body))
    # Inputs are embedded one at a time, so that other requests get their turns and a client that leaves costs no more.
    data = [await run(partial(_embed, model, body, index)) for index in range(len(body.input))]
    usage = {"prompt_tokens": tokens, "total_tokens": tokens}
    return await run(partial(json_response, {"object": "list", "data": data, "model": name, "usage": usage}))
