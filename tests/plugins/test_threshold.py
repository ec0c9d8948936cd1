import json
from enum import Enum

import numpy as np
import pytest
from pydantic import BaseModel, Field

from nano.errors import InputError, NanoError
from nano.graph.file import GraphFile
from nano_plugins import FrameQuery
from nano_plugins.nodes.answer_fields import answer_fields
from nano_plugins.nodes.threshold import Threshold
from nano_vision.frame import Frame
from tests.support.commands import error_of, python


class Animal(Enum):
    cat = "cat"
    dog = "dog"


class Door(BaseModel):
    open: bool


class Scene(BaseModel):
    person: bool = Field(alias="somebody")
    door: Door
    animal: Animal
    count: int
    note: str


def shares(true):
    return {"true": true, "false": 1 - true}


def answer_of(query):
    answers = []
    query.observers = [lambda answer, metadata: answers.append(answer)]
    query.open()
    query.process(Frame(np.zeros((20, 20, 3), np.uint8), "door", 0, 0.0, 0.0))
    return answers[0]


@pytest.mark.parametrize(
    ("probabilities", "threshold", "expected"),
    [
        ({"no": 0.3, "yes": 0.7}, 0.9, "no"),
        ({"no": 0.3, "yes": 0.7}, 0.7, "yes"),
        ({"No": 0.8, "Yes": 0.2}, 0.1, "Yes"),
        ({"false": 0.8, "true": 0.2}, 0.1, "true"),
        ({"open": 0.2, "shut": 0.8}, 0.1, "open"),
        ({"cat": 0.6, "dog": 0.1, "fox": 0.3}, 0.7, "fox"),
        ({"maybe": 0.2, "yes": 0.5, "no": 0.3}, 0.2, "maybe"),
    ],
)
def test_the_positive_choice_is_given_from_the_threshold_up(probabilities, threshold, expected):
    likeliest = max(probabilities, key=probabilities.get)
    rule = Threshold.parse(threshold, {"choices": list(probabilities)})
    assert rule.apply(likeliest, likeliest, probabilities) == (expected, expected)


@pytest.mark.parametrize("schema", [Scene, Scene.model_json_schema()], ids=["pydantic", "dict"])
def test_text_and_data_follow_for_each_boolean_field(schema):
    before = {"somebody": True, "door": {"open": False}, "animal": "dog", "count": 2, "note": "café"}
    after = before | {"somebody": False, "door": {"open": True}}
    parse = Scene.model_validate if schema is Scene else dict
    probabilities = {"somebody": shares(0.1), "door.open": shares(0.3), "animal": {"cat": 0.4, "dog": 0.6}}
    text, data = Threshold.parse(0.25, {"schema": schema}).apply(json.dumps(before), parse(before), probabilities)
    assert text == json.dumps(after, ensure_ascii=False)
    assert data == parse(after)


def test_a_schema_that_is_itself_a_boolean():
    assert Threshold.parse(0.9, {"schema": {"type": "boolean"}}).apply("true", True, shares(0.8)) == ("false", False)


def test_a_field_that_was_left_out_stays_out_but_one_without_a_probability_is_an_error():
    rule = Threshold.parse(0.5, {"schema": {"properties": {"a": {"type": "boolean"}, "b": {"type": "boolean"}}}})
    assert rule.apply('{"b": false}', {"b": False}, {"b": shares(0.5)}) == ('{"b": true}', {"b": True})
    with pytest.raises(NanoError, match="no probability for b"):
        rule.apply('{"b": false}', {"b": False}, None)


def test_a_recursive_schema_has_a_finite_list_of_fields():
    node = {"properties": {"on": {"type": "boolean"}, "next": {"$ref": "#/$defs/node"}}}
    fields = answer_fields({"schema": {"$ref": "#/$defs/node", "$defs": {"node": node}}})
    assert [(field.name, field.kind) for field in fields] == [("on", "boolean"), ("next", "other")]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({}, "needs two or more choices"),
        ({"regex": "yes|no"}, "needs two or more choices"),
        ({"choices": ["yes"]}, "needs two or more choices"),
        ({"schema": {"enum": ["cat", "dog"]}}, "boolean field"),
        ({"schema": {"type": "array", "items": {"type": "boolean"}}}, "not in a list"),
        ({"choices": ["yes", "no"], "load": {"base_url": "http://127.0.0.1:1/v1"}}, "remote model"),
        ({"choices": ["yes", "no"], "threshold": 80}, "from 0 to 1"),
        ({"choices": ["yes", "no"], "threshold": float("nan")}, "from 0 to 1"),
    ],
)
def test_a_threshold_that_cannot_apply_is_refused_when_the_node_is_made(arguments, message):
    with pytest.raises(InputError, match=message):
        FrameQuery("Anyone?", **{"threshold": 0.5} | arguments)


def test_watch_refuses_it_before_the_model_loads(empty_home, cat_file):
    assert "threshold needs" in error_of(python("-m", "nano", "watch", "--video-input", cat_file, "--threshold", "0.5"))
    assert not empty_home.exists()


def test_the_node_answers_by_its_threshold_and_keeps_the_probabilities(tiny_vlm):
    plain = answer_of(FrameQuery("Anyone?", tiny_vlm, choices=["no", "yes"]))
    chance = plain["probabilities"]["yes"]
    for threshold, expected in ((chance * 0.99, "yes"), (chance + (1 - chance) * 0.01, "no")):
        answer = answer_of(FrameQuery("Anyone?", tiny_vlm, choices=["no", "yes"], threshold=threshold))
        assert (answer["text"], answer["data"]) == (expected, expected)
        assert answer["probabilities"] == pytest.approx(plain["probabilities"])


def test_a_graph_file_sets_it_and_tuning_changes_it(tiny_vlm_folder, cat_file, tmp_path):
    nodes = {
        "photo": {"type": "VideoSource", "video_input": str(cat_file)},
        "ask": {"type": "FrameQuery", "prompts": "Anyone?", "model": str(tiny_vlm_folder)},
    }
    nodes["ask"] |= {"choices": ["yes", "no"], "threshold": 0}
    (tmp_path / "graph.json").write_text(json.dumps({"version": 1, "nodes": nodes, "edges": ["photo -> ask"]}))
    graph = GraphFile(tmp_path / "graph.json")
    query = graph.nodes["ask"]
    with query.model:
        assert answer_of(query)["data"] == "yes"
        graph.tune("ask", {"threshold": 1})
        assert answer_of(query)["data"] == "no"
    with pytest.raises(InputError, match="threshold needs"):
        graph.tune("ask", {"choices": None, "prompts": "What?"})
    assert (query.prompts, query.options["choices"]) == (["Anyone?"], ["yes", "no"])
    graph.tune("ask", {"choices": None, "threshold": None})
    assert query.settings()["threshold"] is None
