"""One entry of a mapping, such as one rule of a node, is changed and saved by itself."""

import json
from concurrent.futures import ThreadPoolExecutor

import pytest
import yaml

from nano import NanoError, Plugin
from nano.graph.file import GraphFile

GRAPH = """\
version: 1
nodes:
  camera: {type: BrowserCamera}
  gate: {type: FrameGate}
  table:
    type: tests.graph.test_saving_entries:Table
RULES
edges: [camera -> gate -> table]
"""
RULES = """\
    rules:
      # the front
      owner: Is ${NANO_TEST_WHO} here?  # by day
      cat: {detect: a cat}"""


class Table(Plugin):
    tunable = ("rules", "level")

    def __init__(self, rules: dict | None = None, level: int = 0):
        super().__init__()
        self.rules, self.level = rules, level

    def process(self, input):
        pass


@pytest.fixture
def open_graph(tmp_path, monkeypatch):
    monkeypatch.setenv("NANO_TEST_WHO", "Ann")

    def write_and_open(text, name="graph.yaml"):
        (tmp_path / name).write_text(text)
        return GraphFile(tmp_path / name)

    return write_and_open


def put(graph, key, value):
    graph.tune_entry("table", "rules", key, lambda old: value)
    graph.save_entries("table", "rules")


def test_only_that_entry_is_saved_and_edits_by_hand_stay(open_graph):
    graph = open_graph(GRAPH.replace("RULES", RULES))
    by_hand = RULES.replace("a cat}", "a lion}\n      door: Is it open?")
    graph.path.write_text(GRAPH.replace("RULES", by_hand))
    graph.tune("gate", {"max_age": 5})
    graph.tune("table", {"level": 1})
    put(graph, "dog", {"detect": "a dog"})
    assert graph.path.read_text() == GRAPH.replace("RULES", by_hand + '\n      dog: {"detect": "a dog"}')
    assert graph.unsaved == {"gate": {"max_age": 5}, "table": {"level": 1}}
    put(graph, "dog", None)
    assert graph.path.read_text() == GRAPH.replace("RULES", by_hand)


@pytest.mark.parametrize("empty", ["", "    rules:\n", "    rules: {}\n", "    rules: null\n"])
def test_each_new_entry_gets_a_line(open_graph, empty):
    graph = open_graph(GRAPH.replace("RULES\n", empty))
    expected = GRAPH.replace("RULES", '    rules:\n      a: {"n": 1}\n      "b c": {"n": 2}')
    for _ in range(2):
        put(graph, "a", {"n": 1})
        put(graph, "b c", {"n": 2})
        assert graph.path.read_text() == expected and not graph.unsaved
        put(graph, "a", None)
        put(graph, "b c", None)
        assert yaml.safe_load(graph.path.read_text())["nodes"]["table"]["rules"] == {}


def test_a_failed_save_is_made_up_for_by_the_next(open_graph):
    graph = open_graph(text := GRAPH.replace("RULES", RULES))
    graph.path.write_text("nodes: [")
    with pytest.raises(NanoError, match=r"graph\.yaml"):
        put(graph, "cat", None)
    assert graph.unsaved == {"table": {"rules": {"owner": "Is Ann here?"}}}
    graph.path.write_text(text)
    put(graph, "dog", {"detect": "a dog"})
    assert list(GraphFile(graph.path).nodes["table"].rules) == ["owner", "dog"] and not graph.unsaved


def test_entries_that_are_added_at_once_all_stay(open_graph):
    graph = open_graph(json.dumps(yaml.safe_load(GRAPH.replace("RULES", ""))), "graph.json")
    rules = {f"rule{number}": {"n": number} for number in range(8)}
    with ThreadPoolExecutor(8) as pool:
        list(pool.map(lambda rule: put(graph, *rule), rules.items()))
    assert json.loads(graph.path.read_text())["nodes"]["table"]["rules"] == rules
