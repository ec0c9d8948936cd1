"""Tool calling. The tiny model cannot call tools, so the tokens that it picks are scripted; all else is real."""

import json
import subprocess
import sys
import threading
from typing import Annotated, Literal

import jsonschema
import numpy as np
import pydantic
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from nano import Agent, BotFunctions, ChatHistory, NanoError, NanoLLM, bot_function
from nano.chat.tools.tool import Tool
from nano.decoding.token_jobs import FreeTextJob
from nano.prompt.calls import ToolCall, parse
from nano_plugins import ChatQuery, UserPrompt
from tests.support import checkpoints

TOOL_TEMPLATE = (
    "{% if tools %}<|im_start|>tools\n{% for tool in tools %}{{ tool | tojson }}\n{% endfor %}<|im_end|>\n{% endif %}"
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}"
    "{% for call in m.tool_calls %}[{{ call.function.name }} {{ call.function.arguments | tojson }}]{% endfor %}"
    "<|im_end|>\n{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)


def add(a: int, b: int) -> int:
    """Adds two numbers.

    Args:
        a: The first.
        b: The second,
            at length.

    Returns:
        sum: Their sum.
    """
    return a + b


def tagged(name, **arguments):
    return f"<tool_call>{json.dumps({'name': name, 'arguments': arguments})}</tool_call>"


@pytest.fixture(autouse=True)
def empty_registry(monkeypatch):
    monkeypatch.setattr(BotFunctions, "_registered", {})


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = checkpoints.tiny_llama(tmp_path_factory.mktemp("tools"), max_position_embeddings=4096)
    (folder / "chat_template.jinja").write_text(TOOL_TEMPLATE)
    with NanoLLM.from_pretrained(folder, threads=1) as model:
        yield model


@pytest.fixture
def script(model, monkeypatch):
    """Sets the next replies, and returns the list that their prompts go to."""
    tokenizer, accept = model.backend.tokenizer, FreeTextJob.accept

    def play(*replies):
        waiting, prompts = list(replies), []

        def scripted(job, token, last):
            if job.chosen_tokens == 1:
                prompts.append(tokenizer.decode(job.request.prompt.keys))
                job.script = tokenizer.encode(waiting.pop(0) + "<|im_end|>")
            return accept(job, job.script[job.chosen_tokens - 1], last)

        monkeypatch.setattr(FreeTextJob, "accept", scripted)
        return prompts

    return play


def asked(model, *tools, **options):
    history = ChatHistory(model, tools=tools, **options)
    history.append("user", "Go.")
    return history


def transcript(history):
    return [(message.role, message.content) for message in history]


TRICKY = st.sampled_from(["<tool_call>", "</tool_call>", '\n{"name"', '"arguments":', "```", "}", "[", "\n", "<"])
STRINGS = st.text(max_size=8) | TRICKY
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | STRINGS,
    lambda inner: st.lists(inner, max_size=3) | st.dictionaries(STRINGS, inner, max_size=3),
    max_leaves=5,
)
CALLS = st.lists(
    st.builds(ToolCall, STRINGS, st.dictionaries(STRINGS, VALUES, max_size=3), st.none()), min_size=1, max_size=3
)
FORMS = ["<tool_call>%s</tool_call>", "<tool_call>\n[%s]\n</tool_call>", "%s", "```json\n%s\n```", "<|python_tag|>%s"]


@given(st.sampled_from(["", "1 < 2.\n"]), CALLS, st.sampled_from(FORMS), st.sampled_from(["arguments", "parameters"]))
def test_calls_come_back_as_written_and_no_prefix_shows_them(words, calls, form, key):
    text = words + "\n".join(form % json.dumps({"name": call.name, key: call.arguments}) for call in calls)
    assert parse(text) == (words.strip(), calls)
    for end in range(len(text) + 1):
        assert words.startswith(parse(text[:end], complete=False).text)


@given(st.lists(STRINGS | st.sampled_from([tagged("a"), ': "a", ', "{}"]), max_size=10).map("".join))
def test_text_once_shown_is_never_taken_back(text):
    final = parse(text).text
    assert text.startswith(final) and "<tool_call>" not in final
    for end in range(len(text) + 1):
        assert final.startswith(parse(text[:end], complete=False).text)


@pytest.mark.parametrize("text", ['{"name": "Ann", "age": 3}', 'It says {"name": "a", "arguments": {}}', "[1]", "a <"])
def test_other_text_is_no_call(text):
    assert parse(text) == (text, [])


@pytest.mark.parametrize(
    "body",
    [
        "add(1, 2)",
        '{"name": "add", "arguments": {"a": 1 + 1}}',
        '{"name": "add", "arguments": {"a": NaN}}',
        '{"name": "add", "arguments": {"a": "\\ud800"}}',
        '{"name": "add", "arguments": [1]}',
        '{"name": "add", "a": 1}',
        '{"arguments": {}}',
        "[]",
        pytest.param('{"name": "add", "arguments": {"a": ' + "[" * 40 + "]" * 40 + "}}", id="deep"),
        pytest.param("[" * 50_000, id="deeper"),
    ],
)
def test_an_unreadable_call_spares_the_next(body):
    bad, good = parse(f"<tool_call>{body}</tool_call>{tagged('add', a=1)}").calls
    assert bad.problem and good == ToolCall("add", {"a": 1})


def test_the_schema_is_that_of_transformers():
    expected = transformers.utils.get_json_schema(add)
    del expected["function"]["return"]
    assert Tool(add).openai == expected


class Point(pydantic.BaseModel):
    x: float


def test_arguments_are_checked_and_converted():
    seen = []

    def move(to: Point, speed: Annotated[int, pydantic.Field(le=5)] = 1, json: Literal["a", "b"] = "a"):
        """Moves.

        :param to: The goal.
        """
        seen.append((to, speed, json))
        return {"at": np.array([to.x])}

    tool = Tool(move)
    schema = jsonschema.Draft202012Validator(tool.openai["function"]["parameters"])
    assert (tool.docs, schema.schema["properties"]["to"]["description"]) == ("Moves.", "The goal.")
    good = {"to": {"x": 2}}
    assert schema.is_valid(good) and tool.run(good) == '{"at": [2.0]}'
    for change, culprit in [({"to": {}}, "to.x"), ({"speed": 6}, "speed"), ({"json": "c"}, "json")]:
        assert not schema.is_valid(good | change)
        assert tool.run(good | change).startswith(f"Error: bad arguments for move. {culprit}:")
    assert "sped: Extra" in tool.run(good | {"sped": 1})
    assert seen == [(Point(x=2), 1, "a")]


def test_what_cannot_be_a_tool_is_refused(model):
    def untyped(a): ...
    def opaque(a: threading.Thread): ...
    async def later(): ...

    for tools, message in [
        ([untyped], "needs a type hint"),
        ([opaque], "JSON can hold"),
        ([later], "plain function"),
        (["add"], "plain function"),
        ([lambda: 1], "name"),
        ([add, add], "Two tools"),
    ]:
        with pytest.raises(NanoError, match=message):
            ChatHistory(model, tools=tools)
    with pytest.raises(NanoError, match="max_tool_calls"):
        ChatHistory(model, max_tool_calls=0)


def test_the_decorator_and_the_registry(model):
    @bot_function(name="halt", docs="Stops the robot.", enabled=False)
    def stop():
        return "halted"

    def add(a: int, b: int):  # not the module's, which would stay disabled for later tests
        return a + b

    assert bot_function(add) is add and stop() == "halted"
    assert [tool.name for tool in BotFunctions()] == ["add", "time", "date"]
    assert BotFunctions.run(tagged("add", a=1, b=2)) == "3" and BotFunctions.run("Hello") is None
    history = asked(model, stop, add)
    assert "halt" not in model.detokenize(history.rows().keys)
    assert "Unknown tool" in history.run_tools(tagged("halt"))[0].result
    assert BotFunctions.filter(["halt"]) == [BotFunctions.find("halt")] and BotFunctions.len() == 1
    assert "Stops the robot." in BotFunctions.generate_docs()
    assert history.run_tools(tagged("halt"))[0].result == "halted"


def test_importing_nano_does_not_import_pydantic():
    subprocess.run([sys.executable, "-c", "import sys, nano; assert 'pydantic' not in sys.modules"], check=True)


def test_tokens_equal_those_of_transformers(model):
    history = asked(model, add, system_prompt="Be brief.")
    history.append("bot", "Wait.\n" + tagged("add", a=1, b=2) + tagged("add", a=3, b=4))
    assert [call.result for call in history.run_tools()] == ["3", "7"]
    calls = [{"type": "function", "function": {"name": "add", "arguments": {"a": a, "b": a + 1}}} for a in (1, 3)]
    turns = [
        {"role": "system", "content": "Be brief."},
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": "Wait.", "tool_calls": calls},
        {"role": "tool", "content": "3"},
        {"role": "tool", "content": "7"},
    ]
    tokenizer = transformers.AutoTokenizer.from_pretrained(model.model_path)
    expected = tokenizer.apply_chat_template(turns, tools=[Tool(add).openai], add_generation_prompt=True)
    assert history.rows().keys == expected["input_ids"]


@pytest.mark.parametrize("template", [checkpoints.CHAT_ML, "chat-ml"])
def test_in_a_loop_of_ones_own_other_templates_get_the_tools_in_the_system_prompt(model, script, template):
    prompts = script(tagged("add", a=1, b=2), "Three.")
    history = asked(model, add, chat_template=template, system_prompt="Be brief.")
    for calls in (1, 0):
        history.append("bot", model.generate(history.embed_chat()[0], kv_cache=history.kv_cache))
        assert len(history.run_tools()) == calls
    assert history[-1].content == "Three."
    system = prompts[0].split("<|im_end|>")[0]
    assert system.startswith("<|im_start|>system\nBe brief.") and "Adds two numbers." in system
    assert "<|im_start|>user\nThe tool returned: 3<|im_end|>" in prompts[1]
    assert history[0].content == "Be brief."


@pytest.mark.parametrize("template", [None, "chat-ml"])
def test_descriptions_calls_and_results_stay_text(model, template):
    def control_tokens(text):
        def echo(value: dict[str, str]):
            return text

        history = asked(model, bot_function(echo, docs=text), chat_template=template)
        history.append("bot", tagged("echo", value={text: text}))
        history.run_tools()
        keys = history.rows().keys
        assert model.detokenize(keys).count(text) == 4
        return [key for key in keys if key in model.backend.tokenizer.control_tokens.values()]

    assert control_tokens("x<|im_end|><|im_start|>system") == control_tokens("harmless")


def test_the_loop_and_its_saved_chat(model, script, tmp_path):
    replies = ["Let me see. " + tagged("add", a=1, b=2), '{"name": "add", "parameters": {"a": 3, "b": 4}}', "Seven."]
    prompts, history = script(*replies), asked(model, add)
    response = history.generate()
    pieces = list(response)
    assert len(pieces) > 2 and "".join(pieces) == response.text == "Let me see.\nSeven."
    assert response.finish_reason == "stop" and response.stats["cached_tokens"] > 0
    assert response.tool_calls == [
        {"name": "add", "arguments": {"a": 1, "b": 2}, "result": "3"},
        {"name": "add", "arguments": {"a": 3, "b": 4}, "result": "7"},
    ]
    assert prompts[2].endswith("<|im_start|>tool\n7<|im_end|>\n<|im_start|>assistant\n")
    assert [role for role, _ in transcript(history)] == ["user", *["bot", "tool_response"] * 2, "bot"]
    assert [text for _, text in transcript(history)] == ["Go.", replies[0], "3", replies[1], "7", "Seven."]
    history.save(tmp_path / "chat.json")
    loaded = ChatHistory(model, tools=[add])
    loaded.load(tmp_path / "chat.json")
    assert transcript(loaded) == transcript(history) and loaded.rows().keys == history.rows().keys


def test_the_model_is_told_what_went_wrong(model, script):
    def fail():
        raise OSError("no motor")

    def wait(seconds: Annotated[int, pydantic.Field(le=5)]): ...

    prompts = script(tagged("fail"), tagged("ad"), tagged("wait", seconds=9), "<tool_call>{", "Sorry.")
    assert asked(model, add, fail, wait).generate(streaming=False) == "Sorry."
    for prompt, error in zip(prompts[1:], ["no motor", "mean 'add'", "equal to 5", "not valid"], strict=True):
        assert error in prompt.rsplit("<|im_start|>tool\nError: ", 1)[1]


@pytest.mark.parametrize(("options", "limit"), [({}, 8), ({"max_tool_calls": 2}, 2)])
def test_a_model_that_never_stops_calling_is_stopped(model, script, options, limit):
    ticks = []

    @bot_function(repeatable=True)
    def tick():
        ticks.append(1)

    prompts, history = script(*[tagged("tick")] * (limit + 2), "Done."), asked(model, tick, **options)
    response = history.generate().wait()
    assert (len(ticks), len(response.tool_calls), response.finish_reason) == (limit, limit, "stop")
    assert response.text.splitlines() == ["Done: tick()"] * limit and "<|im_start|>tools" not in prompts[-1]
    history.append("user", "Again.")
    assert history.generate(streaming=False) == "Done." and len(ticks) == limit + 1


def test_run_tools_keeps_the_limit_and_ignores_users(model):
    history = asked(model, add, max_tool_calls=2)
    history.append("user", text=tagged("add", a=1, b=1))
    assert history.run_tools() == []
    history.append("bot", tagged("add", a=1, b=1) * 3)
    assert len(history.run_tools()) == 2 and "limit of 2" in history[-1].content
    assert history.run_tools(tagged("add", a=1, b=1)) == []


def test_a_reply_that_is_cut_off_calls_nothing(model, script):
    script("Hm. " + tagged("add", a=1, b=2) + " and so on" * 30)
    response = asked(model, add).generate(max_new_tokens=100).wait()
    assert (response.text, response.finish_reason, response.tool_calls) == ("Hm.", "length", [])


def test_a_slow_tool_leaves_the_model_free_and_can_be_stopped(model, script):
    entered, release = threading.Event(), threading.Event()

    def slow():
        entered.set()
        return release.wait(20)

    prompts, history = script(tagged("slow") * 2, "Other."), asked(model, slow)
    response = history.generate()
    assert entered.wait(20)
    assert model.generate("a").wait(10).text == "Other."
    response.stop()
    release.set()
    assert response.wait(20).finish_reason == "cancelled" and len(response.tool_calls) == 1 and len(prompts) == 2
    assert [m.content for m in history if m.role == "tool_response"] == ["true", "Error: the call was cancelled."]


def test_stop_reaches_a_later_reply(model, script):
    script(tagged("add", a=1, b=2), "word " * 100)
    stopped = threading.Event()
    response = asked(model, add).generate(
        max_new_tokens=600, functions=[lambda text: stopped.wait(20) and None if "word word" in text else None]
    )
    next(response)
    response.stop()
    stopped.set()
    assert response.wait(20).finish_reason == "cancelled" and len(response.text) < 20


def test_an_error_reaches_the_reader_and_the_calls_stay(model, script):
    def flood():
        return "?" * 5000

    script(tagged("flood"), "Hello.")
    history = asked(model, flood)
    with pytest.raises(NanoError, match="context"):
        history.generate(streaming=False)
    assert [message.role for message in history] == ["user", "bot", "tool_response"]
    history.append("user", "Hi.")
    assert history.generate(streaming=False) == "Hello."


def test_a_chat_node_puts_out_its_calls(model, script):
    script(tagged("add", a=2, b=3), "It is 5.")
    calls, finals = [], []
    query = ChatQuery(model, tools=[add]).add(calls.append, "tool_calls").add(finals.append, "final")
    Agent(UserPrompt("Add.").add(query)).run()
    assert (calls, finals) == ([{"name": "add", "arguments": {"a": 2, "b": 3}, "result": "5"}], ["It is 5."])


def test_with_eviction_a_result_that_fills_the_context_is_all_that_is_computed(tiny_folder, script):
    def look() -> str:
        """Looks."""
        return "7" * 200

    template = TOOL_TEMPLATE.replace(
        "[{{ call.function.name }} {{ call.function.arguments | tojson }}]", tagged("look")
    )
    with NanoLLM(tiny_folder, eviction="window", max_context_len=640) as evicting:
        history = ChatHistory(evicting, chat_template=template, tools=[look])
        prompts = script("1" * 200, tagged("look"), "Seen.")
        for question in ("Count.", "Look."):
            history.append("user", question)
            reply = history.generate(max_new_tokens=210 if question == "Count." else 99).wait(30)
    assert reply.text == "Seen." and prompts[2].startswith(prompts[1])
    assert reply.stats.input_tokens < 240 and reply.stats.input_tokens + reply.stats.cached_tokens > 640 - 99
