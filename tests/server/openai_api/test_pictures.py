"""Pictures in chat requests."""

import threading

import numpy as np
import openai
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


def test_pictures(smolvlm, cat, cat_file):
    history = ChatHistory(smolvlm)
    history.append("user", image=cat, text="What animal is this?")
    rows, expected = history.num_tokens, history.generate(max_new_tokens=8, streaming=False)
    with (
        serving("--model", SMOLVLM, "--embedding-model", "none") as server,
        connect(server) as client,
        servers.serve(lambda path: (200, {}, cat_file.read_bytes())) as site,
    ):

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
