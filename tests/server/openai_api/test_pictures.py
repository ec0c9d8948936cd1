"""Pictures in chat requests."""

import threading
from typing import Annotated

import numpy as np
import openai
import pydantic
import pytest

from nano import ChatHistory
from nano.server.openai.messages import MessageBody, read_messages
from tests.support import servers
from tests.support.appliance import serving
from tests.support.checkpoints import SMOLVLM
from tests.support.openai_requests import connect, data_url, picture, user

# The client frowns on /v1/completions, and on the type of a reply of its own that is sent back.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated$", "ignore:Pydantic serializer warnings")


@pytest.mark.parametrize("detail, meant", [("auto", "low"), ("low", "low"), ("high", "high"), ("original", "high")])
def test_each_picture_has_its_own_detail(tiny_vlm, cat, detail, meant):
    """Without a server, since a real tower takes seconds over so many tiles."""
    backend, url = tiny_vlm.backend, data_url(cat)
    message = MessageBody(role="user", content=[picture(url, detail=detail), picture(url, detail="low")])
    template = backend.template(None)
    rows = backend.render(read_messages(backend, template, [message], [], threading.Event()), template, True, [])
    expected = np.concatenate([tiny_vlm.embed_image(cat, image_detail=each)[0] for each in (meant, "low")])
    (embeddings,) = backend.embeddings.provider.embed(rows)
    np.testing.assert_array_equal(embeddings[np.array(rows.keys) < 0], expected)


@pytest.fixture(scope="module")
def client(smolvlm):
    with serving("--model", SMOLVLM, "--embedding-model", "none") as server, connect(server) as client:
        yield client


def test_pictures(client, smolvlm, cat, cat_file):
    history = ChatHistory(smolvlm)
    history.append("user", image=cat, text="What animal is this?")
    rows, expected = history.num_tokens, history.generate(max_new_tokens=8, streaming=False)
    with servers.serve(lambda path: (200, {}, cat_file.read_bytes())) as site:

        def ask(*pictures, **options):
            messages = user([*pictures, {"type": "text", "text": "What animal is this?"}])
            return client.chat.completions.create(model=SMOLVLM, messages=messages, temperature=0, **options)

        first, again = (ask(picture(data_url(cat)), max_tokens=8, logprobs=True) for _ in range(2))
        assert first.choices[0].message.content == expected and "cat" in expected.lower()
        assert "".join(each.token for each in first.choices[0].logprobs.content).strip() == expected
        assert first.usage.prompt_tokens == rows == again.usage.prompt_tokens_details.cached_tokens + 1
        for url in (f"{site.url}/cat.jpg", str(cat_file), cat_file.as_uri()):
            with pytest.raises(openai.BadRequestError, match="opens no URL or file"):
                ask(picture(url))
        assert not site.requests
        with pytest.raises(openai.BadRequestError, match="over the context") as error:
            ask(*[picture("data:image/png;base64,AAAA")] * 64)  # before any is read
        assert error.value.code == "context_length_exceeded"
        with pytest.raises(openai.NotFoundError, match="--embedding-model"):
            client.embeddings.create(model=SMOLVLM, input="a")


class Report(pydantic.BaseModel, extra="forbid"):
    """Has the shape of what a video recorder asks for about a stretch of footage."""

    events: list[Annotated[str, pydantic.Field(min_length=20, max_length=200)]] = pydantic.Field(
        min_length=1, max_length=1, description="List what took place, first things first."
    )
    story: str = pydantic.Field(min_length=40, max_length=90, description="An account of the whole recording.")
    heading: str = pydantic.Field(max_length=30, description="A title for the recording.")
    urgency: int = pydantic.Field(ge=0, le=2, description="Urgency: 0 = harmless, 1 = odd, 2 = very dangerous.")
    hazards: list[str] | None = pydantic.Field(None, max_length=1, description="Hazards that the owner named.")


def test_twenty_pictures_after_long_instructions_get_a_report_about_the_pictures(client, cat):
    duties = "When a van stops at the gate, note its driver. A courier who leaves a parcel is no cause for alarm.\n"
    instructions = f"You review the footage of a yard.\n{duties * 10}The owner names these hazards: a fire.\n"
    content = [{"type": "text", "text": instructions}, *[picture(data_url(cat), detail="low")] * 20]
    form = {"name": "report", "strict": True, "schema": Report.model_json_schema()}
    reply = client.chat.completions.create(
        model=SMOLVLM, messages=user(content), response_format={"type": "json_schema", "json_schema": form}
    )
    report = Report.model_validate_json(reply.choices[0].message.content)
    assert all("cat" in text.lower() for text in (*report.events, report.story, report.heading)), report
    assert not report.hazards
