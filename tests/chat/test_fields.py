"""Schemas about pictures: the questions that are asked, and the answers that are put together from them."""

import enum
import json
from typing import Literal

import jsonschema
import pydantic
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nano import ChatHistory, NanoError, NanoLLM
from nano.chat.asker import Asker
from nano.chat.fields.layout import fields_of, lay_out
from nano.chat.fields.lengths import Lengths
from nano.chat.fields.prompt import read_prompt
from nano.chat.fields.wording import ask_by_legend, legend, question_for
from nano.decoding.grammar import matches
from nano_plugins.nodes.events import field_at

BOOLEAN, INTEGER, TEXT = {"type": "boolean"}, {"type": "integer", "minimum": 0, "maximum": 9}, {"type": "string"}
PETS = {"enum": ["cat", "dog"]}


def record(**properties):
    return {"type": "object", "properties": properties}


@pytest.fixture(scope="module")
def model(tiny_vlm_folder):
    with NanoLLM(tiny_vlm_folder, threads=1) as model:
        yield model


def ask(model, image, text="Look.", **options):
    history = ChatHistory(model)
    history.append("user", image=image, text=text)
    return history.generate(**options)


def questions(prompt, **properties):
    fields = fields_of(lay_out(record(**properties)))
    context, own = read_prompt(prompt, fields)
    return [f"{context} {own.get(field) or question_for(field)}".strip() for field in fields]


@pytest.mark.parametrize(
    ("name", "schema", "question"),
    [
        ("has_person", BOOLEAN, "Does this picture show person?"),
        ("isDoorOpen", BOOLEAN, "Does this picture show door open?"),
        ("door", record(open=BOOLEAN), "Does this picture show door open?"),
        ("animals", record(cat=BOOLEAN), "Does this picture show cat?"),
        ("a", BOOLEAN | {"description": "Is the gate shut?"}, "Is the gate shut?"),
        ("a", BOOLEAN | {"description": "True if the gate is shut, false otherwise."}, "Is the gate shut?"),
        ("a", BOOLEAN | {"description": "Whether there are any cars"}, "Are there any cars?"),
        ("person_count", INTEGER, "How many people are in this picture?"),
        ("num_cars", INTEGER, "How many cars are in this picture?"),
        (
            "a",
            INTEGER | {"description": "The number of red boxes in the image"},
            "How many red boxes are in this picture?",
        ),
        ("year", INTEGER, "What is the year in this picture?"),
        ("main_color", TEXT, "What is the main color in this picture?"),
        ("title", TEXT | {"description": "The title of the book"}, "What is the title of the book in this picture?"),
        ("title", TEXT | {"description": "A title for the visit."}, "Give a short title for this picture."),
        ("caption", TEXT, "Describe this picture in one sentence."),
    ],
)
def test_a_field_is_asked_for_by_its_description_or_its_name(name, schema, question):
    assert questions("Describe this picture. Reply in JSON.", **{name: schema}) == [question]


def test_the_users_own_questions_go_to_their_fields():
    prompt = "The gate is on the left. Is the gate open, and how many people are there? Answer in JSON."
    assert questions(prompt, people=INTEGER, pet=PETS, open=BOOLEAN) == [
        "The gate is on the left. How many people are there?",
        "The gate is on the left. What is the pet in this picture?",
        "The gate is on the left. Is the gate open?",
    ]
    assert questions("Is anyone lying down? Is it dark?", fall=BOOLEAN, night=BOOLEAN) == [
        "Is anyone lying down?",
        "Is it dark?",
    ]
    assert questions("What is in the picture?", pet=PETS, car=BOOLEAN)[0] == "What is the pet in this picture?"
    assert questions("Y a-t-il un chat ?", answer=BOOLEAN) == ["Y a-t-il un chat ?"]


def test_only_the_questions_of_a_long_prompt_come_after_the_picture():
    prompt = "When a van stops, note its driver. " * 40 + "Is the gate open?"
    assert questions(prompt, scene=TEXT, open=BOOLEAN) == ["What is the scene in this picture?", "Is the gate open?"]


@pytest.mark.parametrize(
    ("description", "bounds", "expected"),
    [
        ("Wind force: 0 = calm, 1 = light breeze, 2 = gale.", {}, {"calm": 0, "light breeze": 1, "gale": 2}),
        ("Wind force (0: calm; 1: breeze; 2: gale)", {}, {"calm": 0, "breeze": 1, "gale": 2}),
        ("Wind force: 0 = calm, 2 = gale.", {}, {}),
        ("Wind force: 0 = calm, 1 = calm, 2 = gale.", {}, {}),
        ("Wind force: 0 = calm, 1 = breeze, 2 = gale.", {"maximum": 1}, {}),
        ("Wind force: 0 = calm, 1 = breeze, 2 = gale.", {"multipleOf": 2}, {}),
    ],
)
def test_an_integer_is_chosen_by_words_only_if_its_legend_names_just_its_values(description, bounds, expected):
    (field,) = fields_of(lay_out(record(wind=INTEGER | {"maximum": 2, "description": description} | bounds)))
    assert legend(field) == expected and ask_by_legend(field) == "What is the wind force in this picture?"


@pytest.mark.parametrize(
    ("least", "most", "expected"),
    [(15, 99, 54), (15, 50, 20), (21, 50, 37), (38, 50, 48), (49, 50, 50)],
)
def test_a_text_ends_at_the_best_place_within_its_bounds(least, most, expected):
    text = "A van is in the way. Its door is open, and a man waits"
    lengths = Lengths(least, most)
    assert lengths.shorten(text) == text[:expected]
    assert matches(lengths.text_regex(), text[:least]) and not matches(lengths.text_regex(), text[: least - 1])
    assert matches(lengths.text_regex(), text[:51]) == (least >= 20)


def test_a_lone_field_gets_the_probabilities_of_choices(model, cat):
    yes = ask(model, cat, "Is the cat red? Be sure.", choices=["yes", "no"]).wait().probabilities["yes"]
    typed = ask(model, cat, "Is the cat red? Be sure.", schema=record(flag=BOOLEAN)).wait()
    assert typed.probabilities == {"flag": {"true": yes, "false": 1 - yes}} and typed.data == {"flag": yes > 0.5}
    assert ask(model, cat, "Is the cat red? Be sure.", schema=BOOLEAN).wait().probabilities["true"] == yes
    shares = ask(model, cat, "Which pet?", choices=["cat", "dog"]).wait().probabilities
    assert ask(model, cat, "Which pet?", schema=record(kind=PETS)).wait().probabilities == {"kind": shares}


def test_the_picture_is_computed_once_and_the_chat_keeps_only_the_answer(model, cat):
    history = ChatHistory(model)
    history.append("user", image=cat.rotate(7), text="Look.")
    reply = history.generate(schema=record(a=BOOLEAN, b=BOOLEAN, door=record(open=BOOLEAN)))
    assert "".join(reply) == reply.text == json.dumps(reply.data) == model.detokenize(reply.tokens)
    assert reply.stats.cached_tokens >= 2 * model.backend.picture_tokens
    assert [message.content for message in history[1:]] == ["Look.", reply.text]
    answer = {"probabilities": reply.probabilities}
    assert field_at(answer, "probabilities.door.open.true") == reply.probabilities["door.open"]["true"]


VALUES = st.lists(
    st.sampled_from(["cat", "red_car", "none", "other", "Cat", "", 3, 2.5, True, None]),
    min_size=1,
    max_size=4,
    unique_by=repr,
)
ENUMS = VALUES.map(lambda values: {"enum": values})
LEAVES = ENUMS | st.sampled_from(
    [
        BOOLEAN,
        INTEGER,
        {"const": 4},
        {"type": ["boolean", "null"]},
        {"anyOf": [PETS, {"type": "null"}]},
        {"type": "string", "enum": ["a", 1]},
        {"type": "string", "pattern": "^[ab]{2}$"},
        TEXT | {"minLength": 15, "maxLength": 15},
        {"type": "array", "items": TEXT, "maxItems": 1},
        {"type": "array", "items": TEXT | {"minLength": 2, "maxLength": 4}, "minItems": 2, "maxItems": 3},
        {"type": "array", "items": TEXT | {"minLength": 15, "maxLength": 17}, "minItems": 2, "maxItems": 2},
        {"type": "integer", "minimum": 1, "maximum": 2, "description": "1 = low, 2 = high"},
        {"type": "array", "items": PETS, "uniqueItems": True, "minItems": 1, "maxItems": 1},
        {"type": "array", "items": {"$ref": "#/$defs/point"}, "maxItems": 2},
        {"$ref": "#/$defs/point"},
    ]
)
OBJECTS = st.recursive(
    LEAVES,
    lambda inner: st.dictionaries(st.sampled_from(["a", "cars", "é.", "_"]), inner, min_size=1, max_size=3).map(
        lambda named: record(**named)
    ),
    max_leaves=4,
)


@settings(max_examples=60)
@given(OBJECTS, st.integers(0, 99))
def test_even_a_random_model_follows_any_schema(model, cat, member, seed):
    schema = record(value=member) | {"$defs": {"point": record(x=INTEGER)}}
    reply = ask(model, cat, schema=schema, do_sample=True, seed=seed, max_new_tokens=400).wait()
    assert reply.finish_reason == "stop" and json.loads(reply.text) == reply.data
    jsonschema.validate(reply.data, schema)
    assert all(sum(shares.values()) == pytest.approx(1) for shares in (reply.probabilities or {}).values())


class Size(enum.Enum):
    SMALL, LARGE = "small", "large"


class Seen(pydantic.BaseModel):
    size: Size
    pets: set[Literal["cat", "dog"]]
    present: dict[Literal["car", "bus"], bool]


def test_pydantics_enums_sets_and_dicts_are_asked_member_by_member(model, cat):
    reply = ask(model, cat, schema=Seen).wait()
    assert list(reply.probabilities) == ["size", "pets.cat", "pets.dog", "present.car", "present.bus"]
    assert reply.data.pets == {pet for pet in ("cat", "dog") if reply.probabilities[f"pets.{pet}"]["true"] > 0.5}


def test_a_model_that_repeats_itself_still_gives_a_number_and_a_bounded_string(model, cat):
    schema = record(
        share={"type": "number", "exclusiveMinimum": 0, "exclusiveMaximum": 1}, name=TEXT | {"maxLength": 5}
    )
    reply = ask(model, cat, schema=schema, max_new_tokens=200, frequency_penalty=-2).wait()
    assert reply.finish_reason == "stop"
    jsonschema.validate(reply.data, schema)


def test_an_answer_that_is_cut_off_or_stopped_is_not_data(model, cat, monkeypatch):
    schema = record(first=BOOLEAN, second=BOOLEAN)
    cut = ask(model, cat, schema=schema, max_new_tokens=5).wait()
    assert (cut.finish_reason, cut.data, cut.probabilities, len(cut.tokens)) == ("length", None, None, 5)
    with pytest.raises(NanoError, match="cut off"):
        ask(model, cat, schema=schema, max_new_tokens=5, streaming=False)
    start = Asker.start

    def stopped(*arguments):
        (reply := start(*arguments)).wait().finish_reason = "cancelled"
        return reply

    monkeypatch.setattr(Asker, "start", stopped)
    assert ask(model, cat, schema=schema).wait().data is None


@pytest.mark.parametrize(
    ("image", "options"),
    [(False, {}), (True, {"logprobs": 0}), (True, {"schema": {"anyOf": [record(a=BOOLEAN), record(b=PETS)]}})],
)
def test_text_and_what_cannot_be_cut_apart_are_answered_as_one_json(model, cat, image, options):
    reply = ask(model, cat if image else None, **{"schema": record(a=BOOLEAN)} | options).wait()
    assert reply.finish_reason == "stop" and reply.probabilities is None and reply.stats.output_tokens > 3
