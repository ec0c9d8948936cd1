"""/v1/embeddings with a text encoder, asked by LangChain on its default settings."""

import hashlib
import sys
import zipfile
from pathlib import Path

import numpy as np
import pytest
from langchain_openai import OpenAIEmbeddings

from nano import TextEncoderModel
from nano.errors import InputError
from nano.server.openai import token_ids
from tests.support.appliance import home_with_bundles, serving
from tests.support.encoders import MINILM


@pytest.fixture(scope="module")
def home(tmp_path_factory):
    """Has OpenAI's vocabulary under nano's name for it and under tiktoken's, so that neither downloads it."""
    home = home_with_bundles(tmp_path_factory.mktemp("embeddings") / "home")
    cached_name = hashlib.sha1(token_ids._URL.encode()).hexdigest()
    with zipfile.ZipFile(next(Path(sys.prefix, "tiktoken").glob("*.whl"))) as wheel:
        data = wheel.read(next(name for name in wheel.namelist() if name.endswith(cached_name)))
    for name in (cached_name, token_ids.VOCABULARY_FILE):
        (home / name).write_bytes(data)
    return home


@pytest.fixture(scope="module")
def encoder():
    return TextEncoderModel.from_pretrained(use_cache=True)


@pytest.fixture(scope="module")
def server(home, encoder, tiny_folder):
    with serving("--model", tiny_folder, env={"NANO_HOME": str(home)}) as server:
        yield server


def test_langchains_default_request(server, home, encoder, monkeypatch):
    monkeypatch.setenv("TIKTOKEN_CACHE_DIR", str(home))
    texts = ["A forklift is blocking the dock.", "Zürich's café 猫 🙂", *(f"Crate {number}" for number in range(300))]
    for options in ({}, {"model": MINILM}):
        client = OpenAIEmbeddings(base_url=f"{server.url}/v1", api_key="none", **options)
        np.testing.assert_allclose(client.embed_documents(texts), encoder.embed(texts), atol=1e-6)
        np.testing.assert_allclose(client.embed_query(texts[0]), encoder.embed(texts[0]), atol=1e-6)


def test_the_end_of_a_long_text_counts_too(server, encoder):
    start, end = "The robot charges its battery overnight. " * 40, "Tomatoes ripen in the summer sun. " * 40
    status, reply = server.request("/v1/embeddings", {"model": MINILM, "input": start + end})
    assert status == 200 and reply["usage"]["prompt_tokens"] > 2 * encoder.max_tokens
    similarities = encoder.embed([start[:41], end[:34]]) @ reply["data"][0]["embedding"]
    assert similarities.min() > 0.4


@pytest.mark.parametrize(
    ("body", "message"),
    [
        ({"input": [[200_000]]}, "not the token ids of OpenAI's"),
        ({"input": "data:image/png;base64,AAAA"}, "embeds only text"),
        ({"input": "word " * 13_000}, "over 12000 tokens"),
        ({"input": "a", "dimensions": 8}, "have 384 dimensions"),
    ],
)
def test_refusals(server, body, message):
    status, reply = server.request("/v1/embeddings", {"model": MINILM} | body)
    assert status == 400 and message in reply["error"]["message"]


def test_the_vocabulary_is_downloaded_once_and_only_a_true_copy_is_kept(home, empty_home, monkeypatch):
    answers = [b"<html>Sign in to this network</html>", (home / token_ids.VOCABULARY_FILE).read_bytes()]
    monkeypatch.setattr(token_ids, "download", lambda *arguments: answers.pop(0))
    with pytest.raises(InputError, match=r"another checksum.*check_embedding_ctx_length=False"):
        token_ids.text_of([15339, 1917])
    assert token_ids.text_of([15339, 1917]) == "hello world"
    token_ids._vocabulary.cache_clear()
    assert token_ids.text_of([15339]) == "hello"
