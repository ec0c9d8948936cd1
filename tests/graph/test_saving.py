"""A save changes only what was edited."""

import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given, settings
from hypothesis import strategies as st

from nano import NanoError
from nano.graph.document import parse_document
from nano.graph.editing import save_parameters

HEAD = "version: 1\nnodes:\n  ask:\n    type: FrameQuery\n"
TAIL = "    # the end\n    last:   'kept'\n"
BLOCK = """\
    p:  # asked of every frame
      # people
      - Is ${WHO} here?   # the owner
      - 'Is it dark?'

      # doors
      - Is it open?  # the front one
"""
FLOW = """\
    p: [
      'Is it dark?',  # night
      # people
      "Is ${WHO} here?"  # the owner
    ]
"""
ANN, DARK, OPEN = "Is Ann here?", "Is it dark?", "Is it open?"


@pytest.fixture(scope="module", autouse=True)
def environment():
    with pytest.MonkeyPatch.context() as patch:
        for name, value in {"WHO": "Ann", "LEAST": "0.9", "UNUSED": "s3cret"}.items():
            patch.setenv(name, value)
        yield


def saved(folder, entry, value):
    path = folder / "graph.yaml"
    path.write_text(HEAD + entry + TAIL)
    save_parameters(path, {"ask": {"p": value}})
    text = path.read_text()
    assert text.startswith(HEAD) and text.endswith(TAIL)
    return text[len(HEAD) : -len(TAIL)]


@pytest.mark.parametrize(
    ("entry", "value", "old", "new"),
    [
        (BLOCK, [ANN, "Is it wet?", OPEN], "'Is it dark?'", '"Is it wet?"'),
        (BLOCK, ["Is Ann here, or Anna?", DARK, OPEN], "Is ${WHO} here?", '"Is ${WHO} here, or Anna?"'),
        (BLOCK, [ANN, DARK, OPEN, "s3cret"], "front one\n", 'front one\n      - "s3cret"\n'),
        (BLOCK, [ANN, "New?", DARK, OPEN], "owner\n", 'owner\n      - "New?"\n'),
        (BLOCK, [ANN, OPEN], "      - 'Is it dark?'\n", ""),
        (BLOCK, [ANN, DARK], "\n      # doors\n      - Is it open?  # the front one\n", "      # doors\n"),
        (FLOW, ["Is it wet?", ANN], "'Is it dark?'", '"Is it wet?"'),
        (FLOW, [DARK, ANN, "New?"], '"  # the owner', '",  # the owner\n      "New?"'),
        (FLOW, [ANN], "      'Is it dark?',  # night\n", ""),
        ("    p: [a,   b, c]  # three\n", ["a", "b", "d"], " c]", ' "d"]'),
        ("    p: [a, '${WHO}', c]\n", ["Ann", "c"], "a, ", ""),
        ("    p: Is ${WHO} here?  # one\n", [ANN, "New?"], "Is ${WHO} here?", '["Is ${WHO} here?", "New?"]'),
        ("    p:\n      a: ${LEAST}  # high\n      b: 0.1  # low\n", {"a": 0.9, "b": 0.2}, "0.1", "0.2"),
        ("    p:\n      a: 1  # one\n      b: 2  # two\n", {"b": 2}, "      a: 1  # one\n", ""),
        ("    p: {a:, b:}\n", {"a": 1, "b": None}, "a:", "a: 1"),
        ("    p:  # none yet\n", 5, "p:", "p: 5"),
        ("    p: |\n      Two\n      lines\n", "One", "|\n      Two\n      lines", '"One"'),
    ],
)
def test_only_the_edited_entry_changes(tmp_path, entry, value, old, new):
    assert entry.count(old) == 1 and saved(tmp_path, entry, value) == entry.replace(old, new)


def test_entries_that_move_take_their_comments_along(tmp_path):
    lines = saved(tmp_path, BLOCK, [ANN, OPEN, DARK]).splitlines()
    assert lines == [BLOCK.splitlines()[n] for n in (0, 1, 2, 4, 5, 6, 3)]


scalars = st.sampled_from([ANN, DARK, OPEN, "a", "#b", "- c", "", "Ann$", "$Ann", "${UNUSED}", 1, 0.5, True, None])
values = st.recursive(
    scalars,
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(st.sampled_from(["a", "b", "c d"]), inner, max_size=3),
    max_leaves=8,
)
ENTRIES = [
    BLOCK,
    FLOW,
    "    p:\n    - a\n    # line\n    - - a\n      - 1\n    - a: 1  # one\n      b: [a, 1]\n",
    "    p:\n      a:  # empty\n      # line\n      b:\n        - a\n        - |\n          x\n      c d: {a: 1,}\n",
    "    p: [a, 1,  # two\n        # line\n        0.5, {a: 1}]  # four\n",
    "    p:\n      -\n      -   # line\n        a\n      - 1\n",
]


def resolved(value):
    if isinstance(value, dict):
        return {key: resolved(member) for key, member in value.items()}
    if isinstance(value, list):
        return list(map(resolved, value))
    return value.replace("${WHO}", "Ann").replace("$${", "${") if isinstance(value, str) else value


@settings(max_examples=300)
@given(entry=st.sampled_from(ENTRIES), value=values)
def test_any_value_is_saved_into_any_layout_as_another_parser_reads_it(tmp_path_factory, entry, value):
    text = saved(tmp_path_factory.getbasetemp(), entry, value)
    assert resolved(yaml.safe_load(text)["p"]) == value
    assert all(line.strip() in text for line in entry.splitlines() if line.strip().startswith("#"))


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_json_stays_json_in_its_own_encoding_and_line_endings(tmp_path, encoding):
    def as_file(**parameters):
        graph = {"version": 1, "nodes": {"ask": {"type": "FrameQuery", **parameters}}}
        return json.dumps(graph, indent="\t").replace("\n", "\r\n").encode(encoding)

    (path := tmp_path / "graph.json").write_bytes(as_file(p=["${WHO}", "b", "\N{CAT}"]))
    save_parameters(path, {"ask": {"p": ["Ann", "\N{CAT}", "c"], "q": 1}})
    assert path.read_bytes() == as_file(p=["${WHO}", "\N{CAT}", "c"], q=1)


def test_json_is_read_as_json():
    value = {"k" * 2000: ["\x7f\x85\N{CAT}\N{LINE SEPARATOR}", 1e5, -0.0, None], "tab": "\t"}
    for text in (json.dumps(value), json.dumps(value, ensure_ascii=False, indent=1, separators=(",", "\n:"))):
        assert parse_document(text, Path("g.json")).plain() == value
    with pytest.raises(NanoError, match=r"g.json:3: 'a' is given twice"):
        parse_document('{\n"a": 1,\n"a": 2}', Path("g.json"))
    with pytest.raises(NanoError, match=r"g.json:2: This is not valid JSON"):
        parse_document('{"a": "1"\n"b": 2}', Path("g.json"))


def test_a_bracket_may_follow_a_colon_without_a_space():
    text = "a: {choices:[x, 'y:[z]'], fields:{data:}, url: rtsp://cam:554/1}\nb: c:[d]"
    assert parse_document(text, Path("g.yaml")).plain() == yaml.safe_load(text)
    assert parse_document("[:]", Path("g.yaml")).plain() == [":"]


def test_json_with_comments_and_yaml_with_escaped_emoji_are_still_read(caplog):
    assert parse_document('{\n\t# mine\n\t"a": [1,],\n}', Path("g.json")).plain() == {"a": [1]}
    assert "g.json:2: This is not valid JSON" in caplog.text
    assert parse_document(r'a: "\ud83d\udc08 \ud83d"', Path("g.yaml")).plain() == {"a": "\N{CAT} \ufffd"}


def test_saving_what_the_file_already_says_leaves_every_byte(tmp_path):
    original = (HEAD + "    p: 1\r\n\r" + TAIL).encode()
    (tmp_path / "graph.yaml").write_bytes(original)
    save_parameters(tmp_path / "graph.yaml", {"ask": {"p": 1}})
    assert (tmp_path / "graph.yaml").read_bytes() == original


@pytest.mark.parametrize("password", ["*s3cret", "!s3cret!a"])
def test_a_mistake_of_syntax_shows_no_password(password):
    with pytest.raises(NanoError, match="needs quotes") as error:
        parse_document(f"password: {password}\n", Path("graph.yaml"))
    assert "s3cret" not in str(error.value)
