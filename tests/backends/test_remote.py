"""The remote backend, against a pretend server. tests/model/test_backends.py has it against a real one."""

import base64
import io
import itertools
import json
import time

import numpy as np
import pytest
from PIL import Image

from nano import ChatHistory, NanoError, NanoLLM
from nano.errors import Busy, ContextError, InputError, RemoteError
from nano.server.models import ModelChoice
from tests.support.remote import HANG, PretendServer, Status, delta, says


@pytest.fixture
def server(monkeypatch):
    monkeypatch.setattr("nano.backoff.FIRST_PAUSE", 0.001)
    monkeypatch.delenv("NANO_API_KEY", raising=False)
    with PretendServer() as server:
        yield server


def connect(server, **options):
    return NanoLLM.from_pretrained("model", base_url=server.url, **options)


def ask(server, *answers, load=None, **options):
    server.answers += answers
    history = ChatHistory(connect(server, **load or {}))
    history.append("user", "Hi")
    return history.generate(**options)


def test_a_request_that_finds_no_service_is_tried_again(server):
    assert ask(server, None, Status(503), says("Hello")).wait().text == "Hello"
    started = time.monotonic()
    assert ask(server, Status(429, headers=[("Retry-After", "1")]), says("Hello")).wait().text == "Hello"
    assert time.monotonic() - started >= 1


@pytest.mark.parametrize(
    ("answers", "kind", "message"),
    [
        ([Status(503)] * 3, RemoteError, "answered 503"),
        ([Status(429)] * 3, Busy, "answered 429"),
        ([None] * 3, RemoteError, "cannot be reached"),
        ([Status(400, "Bad\nthing.")], InputError, r"answered 400: Bad thing\.$"),
        ([Status(400, "This model's maximum context length is 9 tokens")], ContextError, "9 tokens"),
        ([Status(401)], RemoteError, "NANO_API_KEY"),
        ([Status(307, headers=[("Location", "/v1/elsewhere")])], RemoteError, "Check base_url"),
        ([Status(200)], RemoteError, "did not stream"),
        ([[delta(content="Hel")]], RemoteError, "the stream ended early"),
        ([[delta(content="Hel"), delta("abort")]], RemoteError, "did not finish its reply: abort"),
        ([[delta(content="Hel"), {"error": {"message": "Out of memory"}}]], RemoteError, "Out of memory"),
        ([[b"data: {nonsense\n\n"]], RemoteError, "other than a JSON object"),
        ([[{"choices": [{"delta": {"content": 5}}]}]], RemoteError, "not OpenAI's"),
        ([[b"data: " + b"x" * 5_000_000]], RemoteError, "over 4 MB"),
        ([itertools.repeat(delta(content="a"))], RemoteError, "does not stop"),
    ],
)
def test_failures_are_explained_and_only_some_are_tried_again(server, answers, kind, message):
    with pytest.raises(kind, match=message):
        ask(server, *answers).wait(30)
    assert len(server.bodies) == len(answers)


@pytest.mark.parametrize("events", [[HANG], itertools.repeat(b": still here\n\n")], ids=["silent", "comments"])
def test_a_server_that_says_nothing_times_out(server, events):
    with pytest.raises(RemoteError, match=r"sent nothing for 0\.3 s"):
        ask(server, events, load={"request_timeout": 0.3}).wait(30)


def test_stopping_hangs_up_and_so_does_closing(server):
    reply = ask(server, [delta(content="Hel"), HANG])
    assert next(reply) == "Hel"
    reply.stop()
    assert server.hung_up.wait(30) and reply.wait(30).finish_reason == "cancelled"
    reply = ask(server, [HANG])
    reply.model.close()
    with pytest.raises(NanoError, match="closed"):
        reply.wait(30)


def test_an_outage_is_reported_until_a_request_works(server):
    server.answers += [Status(500), says("Hello")]
    model = connect(server)
    model.generate("a").join()
    assert "answered 500" in model.backend.trouble(60).description and not model.backend.trouble(60).needs_restart
    assert model.generate("a").wait() and model.backend.trouble(60) is None


def test_only_the_servers_own_key_is_sent_and_it_is_never_shown(server, monkeypatch):
    for name in ("HF_TOKEN", "HUGGINGFACE_TOKEN", "OPENAI_API_KEY"):
        monkeypatch.setenv(name, "for-another-host")
    ask(server, says("Hello")).wait()
    with pytest.raises(NanoError, match="your Hugging Face token"):
        connect(server, api_token="for-another-host")
    assert not any("Authorization" in headers for headers in server.headers)
    monkeypatch.setenv("NANO_API_KEY", "sesame")
    with pytest.raises(RemoteError, match=r"Wrong key \[key\]"):
        ask(server, Status(401, "Wrong key sesame")).wait()
    assert server.headers[-1]["Authorization"] == "Bearer sesame"


def test_serve_keeps_the_hubs_token_and_a_servers_key_apart(server, tmp_path):
    nodes = {
        "far": {"type": "ChatQuery", "model": "model", "load": {"base_url": server.url}},
        "near": {"type": "ChatQuery", "model": "owner/other"},
    }
    document = {"version": 1, "nodes": {"user": {"type": "UserPrompt"}} | nodes, "edges": ["user -> far -> near"]}
    (graph := tmp_path / "graph.json").write_text(json.dumps(document))

    def loads(name, **flags):
        opened = ModelChoice.make(name, flags, str(graph), "").open_graph(graph)
        return [opened.nodes[node]._lazy_model._load for node in nodes]

    flags, far = {"api_token": "secret", "threads": 2}, nodes["far"]["load"]
    assert loads(None, **flags) == loads("owner/other", **flags) == [far, flags]
    assert loads("model", base_url=server.url, **flags) == [far | {"api_token": "secret"}, {"threads": 2}]


def add(a: int, b: int) -> int:
    """Adds."""
    return a + b


def test_tool_calls_come_in_pieces_and_go_back_with_their_results(server):
    pieces = [(0, "add", '{"a": 1,'), (1, "add", '{"a": 5, "b": 5}'), (0, None, ' "b": 2}')]
    calls = [
        delta(tool_calls=[{"index": n, "function": {"name": name, "arguments": text}}]) for n, name, text in pieces
    ]
    server.answers += [[delta(content="Let me see."), *calls, delta("tool_calls")], says("3 and 10.")]
    history = ChatHistory(connect(server), tools=[add])
    history.append("user", "Go.")
    reply = history.generate().wait()
    assert reply.text == "Let me see.\n3 and 10." and [call.result for call in reply.tool_calls] == ["3", "10"]
    _, asked, *results = server.bodies[1]["messages"]
    assert server.bodies[0]["tools"][0]["function"]["name"] == "add" and asked["content"] == "Let me see."
    assert [json.loads(call["function"]["arguments"]) for call in asked["tool_calls"]] == [
        {"a": 1, "b": 2},
        {"a": 5, "b": 5},
    ]
    assert results == [
        {"role": "tool", "tool_call_id": call["id"], "content": result}
        for call, result in zip(asked["tool_calls"], ["3", "10"], strict=True)
    ]


def test_a_server_that_takes_no_tools_is_told_of_them_in_words(server):
    server.card["owned_by"] = "MLC-LLM"
    server.answers += [says('<tool_call>{"name": "add", "arguments": {"a": 1, "b": 2}}</tool_call>'), says("3.")]
    history = ChatHistory(connect(server), tools=[add])
    history.append("user", "Go.")
    assert history.generate(streaming=False) == "3." and "tools" not in server.bodies[0]
    assert [message["role"] for message in server.bodies[1]["messages"]] == ["system", "user", "assistant", "user"]


@pytest.mark.parametrize(("detail", "size"), [("low", (512, 256)), ("high", (1200, 600))])
def test_pictures_are_sent_as_data(server, detail, size):
    server.answers.append(says("Red."))
    history = ChatHistory(connect(server, image_detail=detail))
    history.append("user", image=Image.new("RGB", (1200, 600), "red"), text="What colour?")
    history.generate().wait()
    picture, question = server.bodies[0]["messages"][0]["content"]
    image = Image.open(
        io.BytesIO(base64.b64decode(picture["image_url"]["url"].removeprefix("data:image/jpeg;base64,")))
    )
    assert image.size == size and image.getpixel((9, 9))[0] > 250 and question["text"] == "What colour?"


@pytest.mark.parametrize(
    ("options", "text"),
    [
        ({"schema": {"type": "integer", "maximum": 5}}, "6"),
        ({"schema": {"type": "number"}}, "NaN"),
        ({"choices": ["yes", "no"]}, '"maybe"'),
        ({"regex": r"\p{L}+"}, '"a1"'),
        ({"logprobs": 0}, "Hello"),
    ],
)
def test_an_option_that_the_server_ignored_is_an_error(server, options, text):
    reply = ask(server, says(text), **options)
    with pytest.raises(RemoteError, match=r"did not keep its reply|no logprobs"):
        reply.wait()
    assert reply.data is None


def test_options_take_the_servers_names_or_are_refused(server):
    options = {"do_sample": True, "top_k": 5, "min_new_tokens": 2, "max_new_tokens": 1000}
    ask(server, says("a"), **options).wait()
    assert server.bodies[0].items() >= {"model": "owner/model", "top_k": 5, "min_tokens": 2, "min_p": 0}.items()
    assert "max_tokens" not in server.bodies[0]
    server.card["owned_by"] = "somebody"
    with pytest.raises(InputError, match="top_k is not part of OpenAI's API"):
        ask(server, **options)


def test_a_chat_that_the_server_finds_too_long_goes_on_without_the_refused_turn(server):
    server.answers += [Status(400, "context length exceeded"), says("Hello")]
    history = ChatHistory(connect(server))
    history.append("user", "Dense.")
    history.generate().join()
    history.append("user", "Hi")
    assert history.generate(streaming=False) == "Hello"
    assert server.bodies[1]["messages"] == [{"role": "user", "content": "Hi"}]


@pytest.mark.parametrize(
    "attempt",
    [
        lambda model: model.logits("a"),
        lambda model: model.tokenize("a"),
        lambda model: model.embed_tokens([1]),
        lambda model: model.generate(np.ones((1, 2, 8))),
        lambda model: model.generate("a", kv_cache=object()),
        lambda model: model.generate("a", functions=[print]),
        lambda model: model.generate("a", stop_tokens=[2]),
        lambda model: ChatHistory(model, "llama-3"),
        lambda model: ChatHistory(model).embed_chat(),
    ],
)
def test_what_needs_the_model_here_is_refused(server, attempt):
    with pytest.raises(InputError, match=r"needs the model on this machine|cannot be used with a remote server"):
        attempt(connect(server))


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"base_url": None, "api": "openai"}, "needs base_url"),
        ({"base_url": "localhost:8000"}, "must be http"),
        ({"base_url": "http://me:secret@localhost/v1"}, "no user name"),
        ({"api": "mlc"}, "base_url is for a remote server"),
        ({"device": "cuda"}, "Leave out device"),
        ({"quantization": "q4"}, "Leave out quantization"),
        ({"request_timeout": 0}, "above 0"),
        ({"api_token": "two\nlines"}, "one line"),
        ({"max_context_len": 1001}, "at most 1000"),
        ({"model": "other"}, "one that it has: owner/model"),
    ],
)
def test_bad_load_options(server, options, message):
    with pytest.raises(NanoError, match=message):
        NanoLLM.from_pretrained(**{"model": "model", "base_url": server.url} | options)


def test_a_server_cannot_supply_logits_and_says_so(server):
    with pytest.raises(InputError, match="search goes by each token's logits"):
        ask(server, search="best_of")
    event = delta("stop", content="a")
    event["choices"][0]["logprobs"] = {"content": [{"token": "a", "logprob": -0.5}]}
    (score,) = ask(server, [event], logprobs=0).wait(30).scores
    assert score.logprobs == {b"a": -0.5}
    for name in ("logits", "entropy", "log_normalizer", "tempered_log_normalizer", "tempered_logprob"):
        with pytest.raises(InputError, match=f"no {name}"):
            getattr(score, name)
