import json
import time

import pytest
from hypothesis import given
from hypothesis import strategies as st

from nano.prompt.calls import MARKERS, ToolCall, parse, read_python_calls
from nano.server.openai.tools import FreeReader, Function

MOVE, STOP = ToolCall("move", {"distance": 2, "note": "é, b", "fast": True}), ToolCall("arm.stop-now", {})
ARGUMENTS = '{"distance": 2, "note": "é, b", "fast": true}'
REPLIES = {
    "mistral": f'[TOOL_CALLS] [{{"name": "move", "arguments": {ARGUMENTS}, "id": "a1B2c3D4e"}}, '
    '{"name": "arm.stop-now", "arguments": {}, "id": "f5G6h7I8j"}]',
    "newer mistral": f"[TOOL_CALLS]move[ARGS]{ARGUMENTS}[TOOL_CALLS]arm.stop-now[CALL_ID]f5G6h7I8j[ARGS]{{}}",
    "qwen": "<tool_call>\n<function=move>\n<parameter=distance>\n2\n</parameter>\n<parameter=note>\né, b\n"
    "</parameter>\n<parameter=fast>\nTrue\n</parameter>\n</function>\n</tool_call>\n"
    "<tool_call>\n<function=arm.stop-now>\n</function>\n</tool_call>",
    "gemma": '<|tool_call>call:move{distance:2,fast:true,note:<|"|>é, b<|"|>}<tool_call|>'
    "<|tool_call>call:arm.stop-now{}<tool_call|>",
    "lfm": "<|tool_call_start|>[move(distance=2, note='é, b', fast=True), arm.stop-now()]<|tool_call_end|>",
    "llama": f'{{"name": "move", "parameters": {ARGUMENTS}}}; {{"name": "arm.stop-now", "parameters": {{}}}}',
}


def gemma_value(value):
    if isinstance(value, str):
        return f'<|"|>{value}<|"|>'
    if isinstance(value, dict):
        return "{" + ",".join(f"{key}:{gemma_value(member)}" for key, member in value.items()) + "}"
    return "[" + ",".join(map(gemma_value, value)) + "]" if isinstance(value, list) else str(value).replace("T", "t")


def xml(name, arguments):
    values = {key: json.dumps(value) if isinstance(value, dict | list) else value for key, value in arguments.items()}
    parameters = "".join(f"<parameter={key}>\n{value}\n</parameter>\n" for key, value in values.items())
    return f"<tool_call>\n<function={name}>\n{parameters}</function>\n</tool_call>"


def python_call(name, arguments, spell):
    return f"{name}({', '.join(f'{key}={spell(value)}' for key, value in arguments.items())})"


def spec(name, properties, **more):
    return {"type": "function", "function": {"name": name, "parameters": {"properties": properties, **more}}}


WRITERS = {
    "mistral": lambda name, arguments: "[TOOL_CALLS]" + json.dumps([{"name": name, "arguments": arguments}]),
    "newer mistral": lambda name, arguments: f"[TOOL_CALLS]{name}[ARGS]{json.dumps(arguments)}",
    "qwen": xml,
    "gemma": lambda name, arguments: f"<|tool_call>call:{name}{gemma_value(arguments)}<tool_call|>",
    "lfm": lambda name, arguments: f"<|tool_call_start|>[{python_call(name, arguments, repr)}]<|tool_call_end|>",
    "llama": lambda name, arguments: json.dumps({"name": name, "parameters": arguments}) + "; ",
}
AWKWARD = ["123", "None", "'", '"', "\\", "\n", ", b=", ")]", "}", "😀", *(each for each in MARKERS if '"' not in each)]
STRINGS = st.lists(st.text(max_size=3) | st.sampled_from(AWKWARD), max_size=3).map("".join)
NAMES = st.sampled_from(["a", "from", "max-speed", "x.y", "größe"])
VALUES = st.recursive(
    st.none() | st.booleans() | st.integers() | st.floats(allow_nan=False, allow_infinity=False) | STRINGS,
    lambda values: st.lists(values, max_size=3) | st.dictionaries(NAMES, values, max_size=2),
    max_leaves=4,
)
CALLS = st.dictionaries(NAMES, st.dictionaries(NAMES, VALUES, max_size=3), min_size=1, max_size=2)
PIECES = [*MARKERS, *AWKWARD, *REPLIES.values(), "<function=a>", "call:a{", "[a(", "<", "[", "; ", '{"name"', " ", "a"]


@pytest.mark.parametrize("form", REPLIES)
def test_each_family_s_reply_is_read(form):
    assert parse(f"On it.\n{REPLIES[form]}") == ("On it.", [MOVE, STOP])


@pytest.mark.parametrize("form", WRITERS)
@given(calls=CALLS, words=st.sampled_from(["", "1 < 2 [a].\n"]))
def test_calls_come_back_as_written_and_no_prefix_shows_them(form, calls, words):
    text = words + "".join(WRITERS[form](*call) for call in calls.items())
    strings = {name: [key for key in given if isinstance(given[key], str)] for name, given in calls.items()}
    specs = [spec(name, {key: {"type": "string"} for key in keys}) for name, keys in strings.items()]
    shown, found = parse(text, specs=specs)
    assert shown == words.strip()
    assert json.dumps(found) == json.dumps([ToolCall(*call) for call in calls.items()])
    for end in range(len(text) + 1):
        assert words.startswith(parse(text[:end], complete=False).text)


@given(st.lists(st.sampled_from(PIECES), max_size=8).map("".join))
def test_text_once_shown_is_never_taken_back(text):
    shown = [parse(text[:end], complete=False).text for end in range(len(text) + 1)]
    for earlier, later in zip(shown, [*shown[1:], parse(text).text], strict=True):
        assert later.startswith(earlier)


@pytest.mark.parametrize("form", REPLIES)
def test_a_call_that_is_cut_off_is_never_run_in_part(form):
    text = REPLIES[form]
    for end in range(text.index("distance"), len(text)):
        calls = parse(text[:end]).calls
        assert calls and all(call.problem or call in (MOVE, STOP) for call in calls)


@pytest.mark.parametrize(
    "value",
    ["NaN", "1e999", "1 + 1", "print(1)", "[" * 40 + "]" * 40, "[" * 50_000, '["\ud800"]'],
    ids=lambda value: ascii(value)[:12],
)
@pytest.mark.parametrize("form", REPLIES)
def test_a_bad_value_is_a_problem(form, value):
    bad = WRITERS[form]("a", {"n": 777}).replace("777", value)
    calls = parse(bad + WRITERS[form]("b", {}), specs=[spec("a", {"n": {"type": ["number", "array"]}})]).calls
    assert calls[0].problem.encode() and calls[1:] == ([] if form == "llama" else [ToolCall("b", {})])


@pytest.mark.parametrize(
    "text",
    [
        "[TOOL_CALLS]",
        "[TOOL_CALLS] []",
        "[TOOL_CALLS]move[ARGS][1]",
        "<|tool_call>move{}<tool_call|>",
        "<|tool_call>call:a{}call:b{}<tool_call|>",
        "<|tool_call_start|>[]<|tool_call_end|>",
        "<|tool_call_start|>[move(2)]<|tool_call_end|>",
        "<|tool_call_start|>[move(a=1, a=2)]<|tool_call_end|>",
        "<|tool_call_start|>[say(a='x' b='y')]<|tool_call_end|>",
        "<|tool_call_start|>[a()] [b()]<|tool_call_end|>",
        "<tool_call><function=a>\n<parameter=x>\n1\n<parameter=y>\n2\n</parameter></function></tool_call>",
        "<tool_call><function=a></function><parameter=y>2</parameter></tool_call>",
        '{"name": "a", "parameters": {}}; {"name": "b", "parameters": {',
        '{"name": "a", "parameters": {}}; {"name": "Ann"}',
    ],
)
def test_what_cannot_be_read_is_reported(text):
    shown, calls = parse(text)
    assert shown == "" and calls[-1].problem


@pytest.mark.parametrize(
    ("schema", "written", "value"),
    [
        ({"type": "string"}, "123", "123"),
        ({"type": "string"}, ' "a"\n', ' "a"\n'),
        ({"type": "boolean"}, "false", False),
        ({"type": ["string", "null"]}, "None", None),
        ({"anyOf": [{"type": "string"}, {"type": "null"}]}, "12", "12"),
        ({"enum": ["1", 2]}, "1", "1"),
        ({"enum": ["1", 2]}, "2", 2),
        ({"$ref": "#/$defs/code"}, "True", "True"),
        ({}, "12", 12),
        ({}, "12 apples", "12 apples"),
    ],
)
def test_xml_values_take_their_type_from_the_tool(schema, written, value):
    specs = [
        spec("other", {"x": {"type": "array"}}),
        spec("a", {"x": schema}, **{"$defs": {"code": {"type": "string"}}}),
    ]
    assert repr(parse(xml("a", {"x": written}), specs=specs).calls) == repr([ToolCall("a", {"x": value})])


def test_the_server_types_xml_values_by_the_request_s_tools():
    reader = FreeReader([Function(name="dial", parameters={"properties": {"to": {"type": "string"}}})], parallel=True)
    assert reader.read(xml("dial", {"to": "112"}), "stop") == ("", [("dial", '{"to": "112"}')])


def test_lfm_strings_need_no_escapes():
    text = "<|tool_call_start|>[say(text='it's 'here', (yes)\nnow', loud=True)]<|tool_call_end|>"
    assert parse(text).calls == [ToolCall("say", {"text": "it's 'here', (yes)\nnow", "loud": True})]


def test_lfm_backslashes_stay_where_they_cannot_be_escapes():
    text = r"<|tool_call_start|>[copy(from='C:\data\new', to='a\nb')]<|tool_call_end|>"
    assert parse(text).calls == [ToolCall("copy", {"from": r"C:\data\new", "to": "a\nb"})]


@given(CALLS, st.sampled_from([repr, json.dumps]))
def test_a_bare_python_list_is_read_only_on_request(calls, spell):
    text = "[" + ", ".join(python_call(*call, spell) for call in calls.items()) + "]"
    assert json.dumps(read_python_calls(text)) == json.dumps([ToolCall(*call) for call in calls.items()])
    assert read_python_calls(f"{text} and more")[0].problem
    assert read_python_calls(" [] ") == [] and parse("[stop()]") == ("[stop()]", [])


@pytest.mark.parametrize(
    "unit",
    [
        "< ",
        "[",
        '{"name": x\n',
        '{"name": "a", "parameters": {}}; ',
        "[TOOL_CALLS]a[ARGS]{}",
        "<|tool_call_start|>[a(b='",
        "<tool_call><function=a><parameter=b>",
        '<|tool_call>call:a{b:"',
    ],
)
def test_time_grows_in_step_with_the_reply(unit):
    def seconds(count):
        start = time.process_time()
        parse(unit * count)
        return time.process_time() - start

    assert seconds(32_000) < 32 * seconds(2_000) + 0.2


@pytest.mark.parametrize(
    "text",
    [
        '<tool_call>{"name": "a", "KEY": 1}',
        "<|tool_call_start|>[a(KEY=1, KEY=2)]",
        "<tool_call><function=a><parameter=KEY>",
    ],
)
def test_a_problem_is_short_whatever_it_quotes(text):
    [call] = parse(text.replace("KEY", "k" * 5000)).calls
    assert len(call.problem) < 400 and "Write a call as" in call.problem
