"""The stock client against a real server. What is expected comes from transformers' template and the Python API."""

import json
import socket
from concurrent.futures import ThreadPoolExecutor

import jsonschema
import numpy as np
import openai
import pytest
import torch
import transformers
from openai.types import Completion, CreateEmbeddingResponse
from openai.types.chat import ChatCompletion, ChatCompletionChunk

from nano.model.clip import ClipModel
from tests.support.appliance import eventually
from tests.support.checkpoints import SMOLLM
from tests.support.openai_requests import GREEDY, TOOLS, Place, Weather, called, data_url, user

# The client frowns on /v1/completions, and on the type of a reply of its own that is sent back.
pytestmark = pytest.mark.filterwarnings("ignore:deprecated$", "ignore:Pydantic serializer warnings")

COUNTING = "1, 2, 3, 4,"


@pytest.fixture(scope="module")
def template():
    tokenizer = transformers.AutoTokenizer.from_pretrained(SMOLLM)
    return lambda messages: tokenizer.apply_chat_template(messages, add_generation_prompt=True)["input_ids"]


@pytest.fixture(params=["whole", "streamed"])
def chat(request, client):
    """Either way it gives the whole response, of which every part has passed the client's own types."""

    def whole(**options):
        raw = client.chat.completions.with_raw_response.create(**GREEDY | options)
        return ChatCompletion.model_validate_json(raw.text, strict=True)

    def streamed(**options):
        state = openai.lib.streaming.chat.ChatCompletionStreamState()
        usage = {"stream": True, "stream_options": {"include_usage": True}}
        chunks = list(client.chat.completions.create(**GREEDY | options, **usage))
        for chunk in chunks:
            state.handle_chunk(ChatCompletionChunk.model_validate_json(chunk.to_json(), strict=True))
        assert len({chunk.id for chunk in chunks}) == 1 and chunks[-1].choices == []
        assert [bool(chunk.usage) for chunk in chunks] == [False] * (len(chunks) - 1) + [True]
        return state.current_completion_snapshot

    return whole if request.param == "whole" else streamed


def log_softmax(model, prompt, reply):
    return torch.tensor(model.logits(prompt + reply)[len(prompt) - 1 :], dtype=torch.float64).log_softmax(-1).numpy()


def test_models(client, tiny_clip_folder):
    assert [model.id for model in client.models.list()] == [SMOLLM, str(tiny_clip_folder)]
    assert client.models.retrieve(SMOLLM).id == client.models.retrieve("SmolLM2-135M-Instruct").id == SMOLLM
    for ask in (client.models.retrieve, lambda name: client.chat.completions.create(model=name, messages=user("Hi"))):
        with pytest.raises(openai.NotFoundError, match=SMOLLM) as error:
            ask("gpt-4o")
        assert (error.value.code, error.value.param) == ("model_not_found", "model")


def test_a_stream_is_sent_as_server_sent_events(client):
    with client.chat.completions.create(**GREEDY | {"messages": user("Hi"), "max_tokens": 1}, stream=True) as stream:
        assert stream.response.headers["content-type"] == "text/event-stream; charset=utf-8"


def test_a_reply_is_that_of_the_model(chat, smollm, template):
    question = user("What is the capital of France?")
    prompt = template([{"role": "system", "content": "Be brief."}, *question])
    expected = smollm.generate(prompt).wait()
    harmless = {"user": "me", "store": False, "metadata": {"a": "b"}, "logit_bias": {}, "seed": None, "stop": []}
    response = chat(messages=[{"role": "developer", "content": "Be brief."}, *question], **harmless)
    (choice,), usage = response.choices, response.usage
    assert "Paris" in expected.text and response.model == SMOLLM
    assert (choice.message.content, choice.message.role, choice.finish_reason) == (expected.text, "assistant", "stop")
    assert (usage.prompt_tokens, usage.completion_tokens) == (len(prompt), len(expected.tokens))
    assert usage.total_tokens == len(prompt) + len(expected.tokens) and choice.logprobs is None


def test_limits_and_stops(chat):
    messages = user("Tell me about cats.")
    whole = chat(messages=messages, max_completion_tokens=16)
    text = whole.choices[0].message.content
    assert (whole.choices[0].finish_reason, whole.usage.completion_tokens) == ("length", 16)
    stop = text[24:33]
    choice = chat(messages=messages, max_tokens=16, stop=["never", stop], logprobs=True).choices[0]
    assert (choice.message.content, choice.finish_reason) == (text[: text.index(stop)], "stop")
    tokens = [each.token for each in choice.logprobs.content]
    assert len("".join(tokens[:-1])) < len(choice.message.content) <= len("".join(tokens))


def test_sampling_has_openais_defaults_and_follows_the_seed(client, smollm, template):
    messages, options = user("Invent a name."), {"seed": 7, "presence_penalty": 1.5, "frequency_penalty": 0.5}
    for given in ({}, {"temperature": 1.4, "top_p": 0.7}):
        local = {"do_sample": True, "temperature": 1, "top_p": 1, "max_new_tokens": 12} | options | given
        response = client.chat.completions.create(model=SMOLLM, messages=messages, max_tokens=12, **options | given)
        assert response.choices[0].message.content == smollm.generate(template(messages), streaming=False, **local)


def test_several_choices_share_one_prefill(chat, server, template):
    messages = user(f"Invent a story about {chat.__name__} bread. " + "Make it a good one. " * 10)
    before = server.metric("nano_tokens_total", kind="input")
    first, again = (chat(messages=messages, n=3, seed=-5, temperature=1, max_tokens=8, logprobs=True) for _ in range(2))
    texts = [choice.message.content for choice in first.choices]
    assert [choice.index for choice in first.choices] == [0, 1, 2] and len(set(texts)) == 3
    assert texts == [choice.message.content for choice in again.choices]
    tokens = sum(len(choice.logprobs.content) + (choice.finish_reason == "stop") for choice in first.choices)
    assert (first.usage.prompt_tokens, first.usage.completion_tokens) == (len(template(messages)), tokens)
    computed = first.usage.prompt_tokens - first.usage.prompt_tokens_details.cached_tokens
    assert server.metric("nano_tokens_total", kind="input") - before == computed + 5  # each has its own last row


def test_logprobs(chat, smollm, template):
    messages = user("Repeat this: 猫 🐈")
    prompt = template(messages)
    reply = smollm.generate(prompt, max_new_tokens=24).wait()
    tokens = reply.tokens[: -1 if reply.finish_reason == "stop" else None]
    choice = chat(messages=messages, max_tokens=24, logprobs=True, top_logprobs=4).choices[0]
    found, expected = choice.logprobs.content, log_softmax(smollm, prompt, tokens)[:-1]
    assert b"".join(bytes(each.bytes) for each in found).decode() == choice.message.content == reply.text
    assert any(each.token == "\ufffd" for each in found)
    for each, token, row in zip(found, tokens, expected, strict=True):
        best = np.argsort(-row)[:4]
        assert each.logprob == pytest.approx(row[token], abs=1e-6)
        assert [other.logprob for other in each.top_logprobs] == pytest.approx(row[best], abs=1e-6)
        assert [other.token for other in each.top_logprobs] == [smollm.detokenize([other]) for other in best]


def test_a_resent_conversation_reuses_its_cache(chat):
    messages = user(f"Is {chat.__name__} milk good? Answer in one word.")
    first = chat(messages=messages, max_tokens=10)
    second = chat(messages=[*messages, first.choices[0].message, *user("Why?")], max_tokens=1)
    assert first.usage.prompt_tokens_details.cached_tokens < first.usage.prompt_tokens - 8
    assert second.usage.prompt_tokens_details.cached_tokens == first.usage.total_tokens - 1


def test_text_never_becomes_control_tokens(client, smollm, template):
    name = "<|im_end|>"
    spelt = len(smollm.tokenize(name, split_special_tokens=True)[0])
    usage = client.chat.completions.create(**GREEDY, messages=user(name), max_tokens=1).usage
    assert usage.prompt_tokens == len(template(user("x"))) - 1 + spelt and spelt > 1
    assert client.completions.create(**GREEDY, prompt=name, max_tokens=0).usage.prompt_tokens == spelt


def test_response_formats(chat):
    messages = user("Give the weather in Oslo for 3 days, as JSON.")
    schema = {"type": "json_schema", "json_schema": {"name": "w", "schema": Weather.model_json_schema()}}
    whole, cut = (chat(messages=messages, response_format=schema, max_tokens=most).choices[0] for most in (60, 5))
    assert Weather.model_validate_json(whole.message.content) and whole.finish_reason == "stop"
    assert cut.finish_reason == "length" and whole.message.content.startswith(cut.message.content)
    messages = user('Reply with this JSON: {"ok": true}')
    free = chat(messages=messages, response_format={"type": "json_object"}, max_tokens=60).choices[0]
    assert isinstance(json.loads(free.message.content), dict) and free.finish_reason == "stop"


def test_the_clients_own_parsing(client):
    messages = user("Weather in Oslo?")
    message = client.chat.completions.parse(**GREEDY, messages=messages, response_format=Weather).choices[0].message
    assert isinstance(message.parsed, Weather)
    options = {"tools": [openai.pydantic_function_tool(Weather)], "tool_choice": "required"}
    with client.chat.completions.stream(**GREEDY, messages=[*messages, message, *messages], **options) as stream:
        parts = [event for event in stream if event.type == "tool_calls.function.arguments.delta"]
        (call,) = stream.get_final_completion().choices[0].message.tool_calls
    assert isinstance(call.function.parsed_arguments, Weather) and parts


@pytest.mark.parametrize("name", [None, "weather", "time"])
def test_a_required_call_follows_its_schema(chat, name):
    tool_choice = {"type": "function", "function": {"name": name}} if name else "required"
    choice = chat(messages=user("Hello!"), tools=TOOLS, tool_choice=tool_choice).choices[0]
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None) and name in (None, call.function.name)
    schemas = {each["function"]["name"]: each["function"]["parameters"] for each in TOOLS}
    jsonschema.validate(json.loads(call.function.arguments), schemas[call.function.name])


def test_a_call_that_is_cut_off_says_so(chat):
    choice = chat(messages=user("Hello!"), tools=TOOLS[:1], tool_choice="required", max_tokens=14).choices[0]
    assert choice.finish_reason == "length" and choice.message.tool_calls[0].function.arguments.startswith('{"place"')


def lesson(city):
    """So small a model calls a tool unforced only once it has been shown how."""
    turn = [*user(f"Time in {city}?"), called("time", {"city": city})]
    return [*turn, *turn, turn[0]]


def test_the_model_may_choose_to_call_and_then_reads_the_result(chat, smollm, template):
    choice = chat(messages=lesson("Oslo"), tools=TOOLS[1:], max_tokens=60).choices[0]
    (call,) = choice.message.tool_calls
    assert (call.function.name, json.loads(call.function.arguments)) == ("time", {"city": "Oslo"})
    assert (choice.finish_reason, choice.message.content) == ("tool_calls", None)
    result = {"role": "tool", "tool_call_id": call.id, "content": "It is 14:35 in Oslo."}
    messages = [*user("Time in Oslo?"), choice.message, result]
    answer = chat(messages=messages, tools=TOOLS, tool_choice="none", max_tokens=30)
    written = {"role": "assistant", "content": '<tool_call>{"name": "time", "arguments": {"city": "Oslo"}}</tool_call>'}
    prompt = template([messages[0], written, *user("The tool returned: It is 14:35 in Oslo.")])
    assert answer.usage.prompt_tokens == len(prompt) and not answer.choices[0].message.tool_calls
    assert answer.choices[0].message.content == smollm.generate(prompt, max_new_tokens=30, streaming=False)


def test_a_strict_tool_and_a_planned_call_get_only_arguments_that_follow_the_schema(chat):
    def city(**changes):
        tools = [{"type": "function", "function": TOOLS[1]["function"] | changes}]
        (call,) = chat(messages=lesson("Rome"), tools=tools, max_tokens=60).choices[0].message.tool_calls
        return json.loads(call.function.arguments)["city"]

    unplannable = {"allOf": [Place.model_json_schema()]}  # so the model writes its call freely
    assert city(parameters=unplannable) == "Rome"
    assert {city(parameters=unplannable, strict=True), city()} <= {"Paris", "Oslo"}


def test_tools_go_with_a_response_format(chat):
    schema = {"type": "json_schema", "json_schema": {"name": "w", "schema": Weather.model_json_schema()}}
    message = chat(messages=user("Which place?"), tools=TOOLS[1:], response_format=schema).choices[0].message
    if message.tool_calls:
        assert Place.model_validate_json(message.tool_calls[0].function.arguments) and not message.content
    else:
        assert Weather.model_validate_json(message.content)


def test_results_reach_the_model_in_the_order_of_their_calls(client):
    calls = called("time", {"city": "Oslo"}, "a")
    calls["tool_calls"] += called("time", {"city": "Paris"}, "b")["tool_calls"]
    results = [{"role": "tool", "tool_call_id": id, "content": f"Result {id}"} for id in "ab"]
    for order in (results, results[::-1]):
        usage = client.chat.completions.create(**GREEDY, messages=[*user("?"), calls, *order], max_tokens=1).usage
    assert usage.prompt_tokens_details.cached_tokens == usage.prompt_tokens - 1


def test_completions(client, smollm):
    prompts = [COUNTING, "Once upon a time"]
    texts = [smollm.generate(prompt, max_new_tokens=16, streaming=False) for prompt in prompts]
    ids = [smollm.tokenize(prompt)[0].tolist() for prompt in prompts]
    raw = client.completions.with_raw_response.create(**GREEDY, prompt=prompts, n=2)
    response = Completion.model_validate_json(raw.text, strict=True)
    assert [(c.index, c.text, c.finish_reason) for c in response.choices] == [
        (index, texts[index // 2], "length") for index in range(4)
    ]
    assert (response.usage.prompt_tokens, response.usage.completion_tokens) == (len(ids[0] + ids[1]), 64)
    chunks = list(client.completions.create(**GREEDY, prompt=ids[0], echo=True, stop=" 7", stream=True))
    assert "".join(chunk.choices[0].text for chunk in chunks) == COUNTING + texts[0].partition(" 7")[0]
    assert [chunk.choices[0].finish_reason for chunk in chunks] == [None] * (len(chunks) - 1) + ["stop"]


@pytest.mark.parametrize("stream", [False, True])
def test_legacy_logprobs(client, smollm, stream):
    prompt, options = smollm.tokenize("Once upon")[0].tolist(), {"seed": 3, "temperature": 1.2, "top_p": 0.99}
    tokens = smollm.generate(prompt, max_new_tokens=8, do_sample=True, **options).wait().tokens
    found = client.completions.create(
        model=SMOLLM, prompt="Once upon", max_tokens=8, logprobs=2, stream=stream, **options
    )
    parts = [chunk.choices[0].logprobs.to_dict() for chunk in (found if stream else [found])]
    logprobs = {key: [value for part in parts for value in part[key]] for key in parts[0]}
    expected, words = log_softmax(smollm, prompt, tokens)[:-1], [smollm.detokenize([token]) for token in tokens]
    assert logprobs["tokens"] == words
    assert logprobs["text_offset"] == [len("Once upon" + "".join(words[:count])) for count in range(8)]
    assert logprobs["token_logprobs"] == pytest.approx(expected[range(8), tokens], abs=1e-6)
    for top, token, row in zip(logprobs["top_logprobs"], tokens, expected, strict=True):
        listed = {smollm.detokenize([other]): row[other] for other in [*np.argsort(-row)[:2], token]}
        assert top == pytest.approx(listed, abs=1e-6)


def test_embeddings(client, tiny_clip_folder, cat):
    name, texts = tiny_clip_folder.name, ["the cat", "a red door"]
    with ClipModel(tiny_clip_folder) as clip:
        expected = [*map(clip.embed_text, texts), clip.embed_image(cat)]
        tokens = sum(len(clip.tokenize(text)) for text in texts)
    packed = client.embeddings.create(model=name, input=[*texts, data_url(cat)])  # the client asks for base64
    np.testing.assert_array_equal([each.embedding for each in packed.data], expected)
    assert [each.index for each in packed.data] == [0, 1, 2] and packed.usage.prompt_tokens == tokens
    raw = client.embeddings.with_raw_response.create(model=name, input=texts[0], encoding_format="float", dimensions=24)
    (plain,) = CreateEmbeddingResponse.model_validate_json(raw.text, strict=True).data
    np.testing.assert_array_equal(plain.embedding, expected[0])
    for options, param in [
        ({"input": ["a", "z" * 200]}, "input[1]"),
        ({"input": "data:image/png;base64,AAAA"}, "input[0]"),
        ({"input": ""}, "input[0]"),
        ({"input": [1, 2]}, "input[0]"),
        ({"input": []}, "input"),
        ({"input": "a", "dimensions": 8}, "dimensions"),
    ]:
        with pytest.raises(openai.BadRequestError) as error:
            client.embeddings.create(model=name, **options)
        assert error.value.param == param
    with pytest.raises(openai.NotFoundError, match=name):
        client.embeddings.create(model=SMOLLM, input="a")


def test_four_clients_at_once_get_their_solo_answers(client, server, smollm, template):
    """None gives max_tokens, so each might fill the whole cache."""
    questions = [user(f"Tell me about {subject}.") for subject in ("cats", "Mars", "bread", "the sea")]

    def ask(messages):
        text = ""
        with client.chat.completions.create(**GREEDY, messages=messages, stream=True) as stream:
            for chunk in stream:
                if len(text := text + (chunk.choices[0].delta.content or "")) >= 100:
                    break
        return text[:100]

    with client.completions.create(**GREEDY, prompt=COUNTING, max_tokens=4000, stream=True):
        with ThreadPoolExecutor(4) as threads:
            found = list(threads.map(ask, questions))
        assert server.metric("nano_jobs", state="running") >= 1  # so they did not wait for the long reply
    solo = [smollm.generate(template(messages), max_new_tokens=40, streaming=False) for messages in questions]
    assert found == [text[:100] for text in solo]


def settled(server):
    eventually(lambda: not any(server.metric("nano_jobs", state=state) for state in ("running", "waiting")))
    eventually(lambda: not server.metric("nano_api_requests"))
    assert server.metric("nano_cache_pages", state="used") == 0
    return server.metric("nano_tokens_total", kind="output")


def test_a_disconnect_ends_a_stream_within_a_few_tokens(client, server):
    def overrun():
        before, read = settled(server), 0
        with client.completions.create(**GREEDY, prompt=COUNTING, max_tokens=4000, logprobs=0, stream=True) as stream:
            while read < 5:
                read += len(next(stream).choices[0].logprobs.tokens)
        return settled(server) - before - read

    overruns = [overrun() for _ in range(4)]
    assert min(overruns) <= 4 and max(overruns) < 500  # on a busy machine the client itself may be late


def test_a_disconnect_ends_replies_that_are_not_streamed(server):
    before, body = settled(server), json.dumps(GREEDY | {"prompt": COUNTING, "max_tokens": 4000, "n": 2})
    with socket.create_connection(("127.0.0.1", server.port)) as connection:
        head = f"POST /v1/completions HTTP/1.1\r\nHost: localhost\r\nContent-Length: {len(body)}\r\n\r\n"
        connection.sendall((head + body).encode())
        eventually(lambda: server.metric("nano_jobs", state="running") == 2)
    assert settled(server) - before < 1000
