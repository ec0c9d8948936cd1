import json
from pathlib import Path

import pytest

from nano import NanoError
from nano.graph.file import load_graph
from tests.support.commands import python

FAULTY = """\
version: 1
nodes:
  camera: {type: VideoSorce, video_input: /dev/video0}
  gate:
    type: FrameGate
    max_age: soon
    min_aera: 0.1
  ask:
    type: FrameQuery
    prompts: Who?
    temprature: 1
  hook: {type: Webhook, url: "${NANO_TEST_UNSET}"}
  other: {type: VideoSource, video_input: "${NANO_TEST_SECRET}"}
  chat: {type: ChatQuery, load: {quantisation: q4}}
  log: {type: EventLog}
  talk: {type: ChatQuery}
  print: {type: PrintStream}
edges:
  - camera -> gaet
  - talk.finale -> print
  - print
"""
MISTAKES = {
    3: "Did you mean 'VideoSource'",
    6: "max_age: Input should be a valid number",
    7: "Did you mean 'min_area'",
    11: "Did you mean 'temperature'",
    12: "NANO_TEST_UNSET is not set",
    13: "no video, picture or folder ${NANO_TEST_SECRET}",
    14: "Did you mean 'quantization'",
    15: "needs folder",
    19: "Did you mean 'gate'",
    20: "Did you mean 'final'",
    21: "sender -> receiver",
}


def test_every_mistake_is_reported_with_its_line(tmp_path, monkeypatch, empty_home):
    monkeypatch.setenv("NANO_TEST_SECRET", "s3cret")
    (tmp_path / "graph.yaml").write_text(FAULTY)
    with pytest.raises(NanoError) as failure:
        load_graph(tmp_path / "graph.yaml")
    for reported, (line, message) in zip(str(failure.value).splitlines(), MISTAKES.items(), strict=True):
        assert f"graph.yaml:{line}: " in reported and message in reported
    assert not empty_home.exists()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("", "must be a mapping"),
        ("version: 2\nnodes: {}", "newer nano"),
        ('version: "1"\nnodes: {}', "leave out its quotes"),
        ("version: 1\nnodes:\n  a: 1\n  a: 2", ":4: 'a' is given twice"),
        ("version: 1\nnodes:\n\ta: 1", ":3: This is not valid YAML"),
        ("version: 1\nnodes: {print: {type: PrintStream}}", "Nothing reaches"),
        ("version: 1\nnodes: {a: {type: 'os:system'}}", "not a subclass"),
        ("a: &a [1]\nb: *a", "alias"),
        ("[" * 40 + "]" * 40, "32 levels"),
        ("#" * 1_000_001, "over 1 MB"),
    ],
    ids=lambda value: value[:20],
)
def test_files_that_are_not_graphs(tmp_path, text, message):
    (tmp_path / "graph.yaml").write_text(text)
    with pytest.raises(NanoError, match=message):
        load_graph(tmp_path / "graph.yaml")


def test_json_from_windows_with_a_plugin_beside_it(tmp_path):
    (tmp_path / "shout.py").write_text(
        "import nano\nclass Shout(nano.Plugin):\n"
        "    def __init__(self, marks: int): super().__init__(); self.marks = marks\n"
        "    def process(self, text): return text.upper() + '!' * self.marks\n"
    )
    nodes = {
        "in": {"type": "userprompt"},
        "shout": {"type": "shout:Shout", "marks": "${MARKS}"},
        "out": {"type": "PrintStream"},
    }
    graph = {"version": 1, "nodes": nodes, "edges": [{"path": "in -> shout -> out", "policy": "block"}]}
    (tmp_path / "g.JSON").write_text(json.dumps(graph, indent="\t"), encoding="utf-8-sig", newline="\r\n")
    run = ["-m", "nano", "run", tmp_path / "g.JSON"]
    assert python(*run, stdin=b"a\nb\n", env={"MARKS": "2"}).stdout == "A!!\nB!!\n"
    assert 'n1["shout"]' in python(*run, "--mermaid", env={"MARKS": "2"}).stdout


def test_nodes_that_name_one_model_share_it(tiny, tiny_folder, tmp_path):
    chat = {"type": "ChatQuery", "model": str(tiny_folder), "choices": ["yes", "no"]}
    graph = {
        "version": 1,
        "nodes": {"in": {"type": "UserPrompt", "prompt": "Hi"}, "a": chat, "b": chat},
        "edges": ["in -> a", "in -> b"],
    }
    Path(tmp_path / "graph.json").write_text(json.dumps(graph))
    _, first, second = load_graph(tmp_path / "graph.json").run().plugins
    with first.model:
        assert first.model is second.model and first.history[-1].content in ("yes", "no")


def test_any_error_from_a_users_node_has_its_line_and_no_secret(tmp_path, monkeypatch):
    monkeypatch.setenv("KEY", "s3cret")
    (tmp_path / "picky.py").write_text("import nano\nclass Picky(nano.Plugin):\n  def __init__(self, key): int(key)")
    (tmp_path / "graph.yaml").write_text('version: 1\nnodes:\n  one: {type: "picky:Picky", key: "${KEY}"}')
    with pytest.raises(NanoError, match=r"3: one: ValueError.*\$\{KEY\}"):
        load_graph(tmp_path / "graph.yaml")


@pytest.mark.parametrize(
    ("node", "value"),
    [
        ("type: VideoOutput, video_output", "s3cret" * 200),
        ("type: VideoOutput, video_output", "keys//s3cret-of-the-door"),
        ("type: EventLog, folder: a, quota", "s3cret'\"\\"),
    ],
    ids=["shortened", "made a path", "escaped"],
)
def test_a_variable_is_hidden_however_a_message_quotes_it(tmp_path, monkeypatch, node, value):
    monkeypatch.setenv("KEY", value)
    (tmp_path / "graph.yaml").write_text(f"version: 1\nnodes:\n  a: {{{node}: '${{KEY}}'}}\n")
    with pytest.raises(NanoError, match=r"\$\{KEY\}") as error:
        load_graph(tmp_path / "graph.yaml")
    assert "s3cret" not in str(error.value)
