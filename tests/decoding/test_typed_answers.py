import json
import re
from typing import Literal

import jsonschema
import numpy as np
import pydantic
import pytest
import torch

from nano import ChatHistory, NanoError, NanoLLM
from tests.support import oracle
from tests.support.checkpoints import SMOLLM
from tests.support.commands import error_of, python

DOOR = {
    "type": "object",
    "properties": {
        "open": {"type": "boolean"},
        "people": {"type": "integer", "minimum": 0, "maximum": 12},
        "seen": {"type": "array", "items": {"enum": ["cat", "parcel", "vélo"]}, "maxItems": 3},
        "note": {"type": "string", "maxLength": 12},
    },
    "required": ["open", "people", "seen", "note"],
    "additionalProperties": False,
}


def ask(model, question, image=None, **options):
    history = ChatHistory(model)
    history.append("user", text=question, image=image)
    return history.generate(**options)


def test_100_sampled_answers_all_follow_the_schema(smollm):
    options = {"schema": DOOR, "do_sample": True, "temperature": 1.3, "top_p": 1, "max_new_tokens": 200}
    answers = [ask(smollm, "Describe the door as JSON.", seed=seed, **options).wait() for seed in range(100)]
    for answer in answers:
        jsonschema.validate(answer.data, DOOR)
        assert answer.finish_reason == "stop" and json.loads(answer.text) == answer.data
    assert len({answer.text for answer in answers}) > 50


def test_a_pydantic_model_comes_back_as_an_instance(smolvlm, cat):
    class Sighting(pydantic.BaseModel):
        animal: Literal["dog", "cat", "bird"]

    response = ask(smolvlm, "What animal is this?", cat, schema=Sighting).wait()
    assert (response.data, response.text) == (Sighting(animal="cat"), '{"animal": "cat"}')


def test_a_reply_that_is_cut_off_is_not_data(smollm):
    response = ask(smollm, "Describe the door.", schema=DOOR, max_new_tokens=6).wait()
    assert (response.finish_reason, response.data) == ("length", None)
    digits = smollm.generate("1234567", regex=r"[0-9]{2,}", max_new_tokens=3).wait()
    assert re.fullmatch(r"\d{3}", digits.text) and (digits.finish_reason, digits.data) == ("length", None)
    with pytest.raises(NanoError, match="cut off after 6 tokens"):
        ask(smollm, "Describe the door.", schema=DOOR, max_new_tokens=6, streaming=False)


@pytest.mark.parametrize("api", ["mlc", "hf"])
@pytest.mark.parametrize("regex", [r"^[0-9]{2}/[0-9]{2}$", r"(猫|é){2}\$", 'a"b\n(c|\\\\)', r"<\|im_end\|>[ab]{1,3}"])
def test_even_a_random_model_matches_a_regex(tiny_folder, regex, api):
    with NanoLLM(tiny_folder, api=api) as model:
        for options in ({}, {"do_sample": True, "seed": 0}):
            response = model.generate("the", regex=regex, **options).wait()
            assert re.fullmatch(regex, response.data) and response.text == response.data


def test_choices_about_a_picture(smolvlm, cat):
    response = ask(smolvlm, "Is there a cat?", cat, choices=["yes", "no"])
    assert ("".join(response), response.data) == ("yes", "yes") and response.probabilities["yes"] > 0.7
    assert ask(smolvlm, "What animal is this?", cat, choices=["dog", "cat", "fish"], streaming=False) == "cat"


def test_the_probabilities_of_choices_are_those_of_constrained_decoding(tiny_folder):
    """Digits have a token each, and no other case. "1" begins "12", and "12" and "13" part after their first."""
    reference = oracle.load(tiny_folder)
    with NanoLLM(tiny_folder, quantization="q0f16") as model:

        def after(text, among=None):
            logits = torch.tensor(oracle.logits(reference, model.tokenize(text)[0].tolist())[-1])
            shares = {letter: float(logits.softmax(0)[model.tokenize(letter)[0, 0]]) for letter in " 1237"}
            return {letter: share / (sum(map(shares.get, among)) if among else 1) for letter, share in shares.items()}

        first, spaced = after("the", " 17"), after("the ", "17")
        expected = dict.fromkeys(["1", "12", "13", "7"], 0)
        for start, reach in (("the", first), ("the ", {key: first[" "] * share for key, share in spaced.items()})):
            second = after(f"{start}1")
            for choice, share in (("12", second["2"]), ("13", second["3"]), ("1", 1 - second["2"] - second["3"])):
                expected[choice] += reach["1"] * share
            expected["7"] += reach["7"]

        response = model.generate("the", choices=list(expected)).wait()
        assert response.probabilities == pytest.approx(expected, rel=0.02)
        assert sum(response.probabilities.values()) == pytest.approx(1)
        assert response.text == max(expected, key=expected.get)
        follow_up = model.generate("!", kv_cache=response.kv_cache, max_new_tokens=1).wait()
        assert follow_up.tokens == [np.argmax(model.logits(f"the{response.text}!")[-1])]


def nested(depth):
    return {"type": "array", "items": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"schema": "door.json"}, "as a dict"),
        ({"schema": {"type": "bolean"}}, "cannot be used.*bolean"),
        ({"schema": {"type": "array", "contains": {"const": 1}}}, "contains"),
        ({"schema": {"$ref": "other.json"}}, "cannot be used"),
        ({"schema": {"type": "integer", "minimum": 3, "maximum": 1}}, "cannot be used"),
        ({"schema": nested(40)}, "32 levels"),
        ({"schema": {"properties": {str(n): {} for n in range(5000)}}}, "5000 objects"),
        ({"schema": {"description": "x" * 10**6}}, "over 1 MB"),
        ({"regex": "(a"}, "regex cannot be used"),
        ({"regex": "a", "choices": ["a"]}, "only one"),
        ({"regex": "a", "stop_tokens": ["b"]}, "Leave out"),
        ({"choices": []}, "at least one"),
        ({"choices": "yes"}, "must be a list"),
        ({"choices": ["a", "a"]}, "must all differ"),
        ({"choices": ["a", 1]}, "some text"),
        ({"choices": ["12345"], "max_new_tokens": 3}, "room for 3"),
    ],
    ids=lambda value: ascii(value)[:30],
)
def test_mistakes_are_refused_at_once(tiny, options, message):
    with pytest.raises(NanoError, match=message):
        tiny.generate("the", **options)


def test_the_commands_print_only_whole_answers(smollm, tmp_path):
    (tmp_path / "door.json").write_text(json.dumps(DOOR), encoding="utf-8-sig")
    chat = ["-m", "nano", "chat", "--model", SMOLLM, "--prompt", "Name the capital of France in one word."]
    jsonschema.validate(json.loads(python(*chat, "--schema", tmp_path / "door.json").stdout), DOOR)
    cut = python(*chat, "--schema", tmp_path / "door.json", "--max-new-tokens", "4")
    assert "cut off" in error_of(cut) and cut.stdout == ""
    chosen = python(*chat, "--choices", "Rome", "Paris")
    assert chosen.stdout == "Paris\n" and re.search(r"Rome: [\d.]+%, Paris: [\d.]+%", chosen.stderr)
