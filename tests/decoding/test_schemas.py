import enum
import json
import uuid
from typing import Annotated, Literal

import jsonschema
import numpy as np
import pydantic
import pytest
import tokenizers

from nano import NanoError, NanoLLM
from nano.backends.remote.typed import read_answer, schema_for
from nano.decoding.grammar import ConstraintFactory
from nano.decoding.options import Options
from nano.decoding.schemas import as_json_schema, check_meaning, read_schema_file
from nano.prompt.tokenizer import Tokenizer
from nano_plugins.nodes.answer_fields import answer_fields
from nano_plugins.nodes.event_fields import reply_fields
from nano_plugins.nodes.model_node import ModelNode
from tests.support.architectures import tiny_decoder

FLAG = {"type": "boolean"}
DOOR = {"type": "object", "properties": {"open": FLAG}, "required": ["open"], "additionalProperties": False}
NAMED = {"name": "door", "strict": True, "schema": DOOR}
Label = Literal["car", "cart", "person"]
Letter = Annotated[str, pydantic.Field(pattern="^[ab]{1,2}$")]
Digit = Annotated[int, pydantic.Field(ge=-1, le=11)]


class Colour(enum.Enum):
    RED = "red"
    GREEN = "green"


class Gear(enum.IntEnum):
    LOW = 1
    HIGH = 2


class Spot(pydantic.BaseModel, frozen=True):
    lit: bool = False
    colours: frozenset[Colour] = frozenset()


class Chain(pydantic.BaseModel):
    lit: bool = False
    next: "Chain | None" = None


def holding(kind):
    return pydantic.create_model("Seen", seen=(kind, ...))


@pytest.fixture(scope="module")
def vocabulary(tiny_folder, tmp_path_factory):
    """Has tokens that span the end of one item and the start of the next, as real vocabularies do."""
    folder = tmp_path_factory.mktemp("spanning")
    tokenizer = tokenizers.Tokenizer.from_file(str(tiny_folder / "tokenizer.json"))
    tokenizer.add_tokens(['",', '", "', '"]', '"]}', 'a",', ' "', '":', "1,", "},", '"c', "car"])
    tokenizer.save(str(folder / "tokenizer.json"))
    return Tokenizer(folder), tokenizer.get_vocab_size()


def replies(vocabulary, schema, count=30):
    """Draws among the allowed tokens, with a liking for the few that make repeats likely."""
    tokenizer, size = vocabulary
    grammars = ConstraintFactory(tokenizer, size, [1])
    pieces = [tokenizer.token_bytes(token) for token in range(size)]
    liking = np.array([300.0 if set(piece) <= set(b'abtf01", :[]{}') else 1.0 for piece in pieces])
    for random in map(np.random.default_rng, range(count)):
        constraint, tokens = grammars.constrain(schema, None, ""), []
        while not tokens or not constraint.accept(tokens[-1]):
            weights = liking * np.unpackbits(constraint.mask().view(np.uint8), count=size, bitorder="little")
            tokens.append(int(random.choice(size, p=weights / weights.sum())))
        yield tokenizer.decode(tokens, skip_special_tokens=True), constraint.data()


def without_repeated_keys(pairs):
    assert len(dict(pairs)) == len(pairs)
    return dict(pairs)


@pytest.mark.parametrize(
    "wrapped", [NAMED, {"type": "json_schema", "json_schema": NAMED}, {"type": "json_schema", **NAMED}]
)
def test_openai_wrappers_are_removed(vocabulary, wrapped):
    assert as_json_schema(wrapped) == schema_for(Options(schema=wrapped)) == DOOR
    assert {text for text, _ in replies(vocabulary, wrapped)} == {'{"open": true}', '{"open": false}'}
    with pytest.raises(ValueError, match="'open' is a required"):
        read_answer(Options(schema=wrapped), "{}")


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"animal": "boolean"}, 'top.*\'animal\' is not.*"animal": {"type": "boolean"}'),
        ({"people": 3, "open": True}, '"people": {"type": "integer"}'),
        ({"title": "string", "description": "string"}, "only annotations"),
        ({"properties": {"animal": "boolean"}}, 'properties/animal must be a schema.*{"type": "boolean"}'),
        ({"type": "object", "propertes": {}}, "Did you mean 'properties'"),
        ({"$defs": {"a": {"items": {"maxlength": 3}}}}, r"at /\$defs/a/items.*Did you mean 'maxLength'"),
        ({"anyOf": [FLAG, {"type": "bool"}]}, "at /anyOf/1.*Did you mean 'boolean'"),
        ({"properties": {"open": FLAG}, "required": ["opne"]}, "'opne'.*Did you mean 'open'"),
        ({"properties": {"open": FLAG | {"required": True}}}, "must be a list of names"),
        ({"type": "array", "maxLength": 3}, "applies only to the type 'string'"),
        ({"name": "door", "schema": {"open": "boolean"}}, "'open' is not"),
    ],
)
def test_a_schema_that_misses_its_meaning_is_refused(schema, message, tmp_path):
    (tmp_path / "s.json").write_text(json.dumps(schema))
    with pytest.raises(NanoError, match=rf"s\.json: .*{message}"):
        read_schema_file(tmp_path / "s.json")


def test_names_values_and_annotations_are_not_taken_for_keywords(tmp_path):
    class Cat(pydantic.BaseModel):
        kind: Literal["cat"]
        propertes: dict[str, int] = pydantic.Field({"tpye": 1}, examples=[{"a": 1}], json_schema_extra={"x-unit": "m"})

    class Dog(pydantic.BaseModel):
        kind: Literal["dog"]

    check_meaning(holding(Annotated[Cat | Dog, pydantic.Field(discriminator="kind")]))
    check_meaning({"properties": {"a": FLAG}, "anyOf": [{"properties": {"b": FLAG}, "required": ["a"]}]})
    (tmp_path / "s.json").write_text(json.dumps(NAMED))
    assert read_schema_file(tmp_path / "s.json") == DOOR


def test_python_warns_once_and_only_a_changed_schema_is_refused_by_a_node(tiny, caplog):
    node = ModelNode(tiny, None, {"schema": {"wombat": "boolean"}})
    node.tune(schema={"wombat": "boolean"}, max_new_tokens=2)
    tiny.generate("the", **node.options).wait()
    assert caplog.text.count("'wombat' is not a JSON Schema keyword") == 1
    with pytest.raises(NanoError, match="'animal' is not"):
        node.tune(schema={"animal": "boolean"})
    node.tune(schema=None)
    assert node.options["schema"] is None


@pytest.mark.parametrize(
    ("schema", "keys"),
    [
        ({"properties": {"a": FLAG, "b": FLAG, "never": False}}, {"ab"}),
        ({"properties": {"a": FLAG, "b": FLAG}, "required": []}, {"", "a", "b", "ab"}),
        ({"properties": {"a": FLAG, "b": FLAG}, "required": ["b"]}, {"b", "ab"}),
        ({"properties": {}, "required": []}, {""}),
        ({"properties": {"a": FLAG, "b": {"$ref": "#"}}}, {"a", "ab"}),
        ({"allOf": [{"properties": {"a": FLAG}}, {"properties": {"b": FLAG}}]}, {"ab"}),
        ({"$ref": "#/$defs/x", "properties": {"a": FLAG}, "$defs": {"x": {"properties": {"b": FLAG}}}}, {"ab"}),
        ({"anyOf": [{"properties": {"a": FLAG}}, {"properties": {"b": FLAG}}]}, {"a", "b"}),
        ({"properties": {"a": FLAG, "b": FLAG}, "anyOf": [{"required": ["a"]}, {"required": ["b"]}]}, {"a", "b", "ab"}),
    ],
)
def test_which_keys_an_object_gets(vocabulary, schema, keys):
    before = json.dumps(schema)
    found = [data for _, data in replies(vocabulary, schema, count=150)]
    for data in found:
        jsonschema.validate(data, schema)
    assert {"".join(sorted(data)) for data in found} == keys
    assert json.dumps(schema) == before


def test_further_keys_come_only_when_asked_for(vocabulary):
    schema = {"properties": {"a": FLAG}, "additionalProperties": FLAG}
    assert max(len(data) for _, data in replies(vocabulary, schema)) > 1


def test_fields_with_defaults_are_all_written_at_any_depth(vocabulary):
    for text, _ in replies(vocabulary, holding(tuple[Spot, Chain])):
        spot, chain = json.loads(text)["seen"]
        assert spot.keys() == {"lit", "colours"} and "lit" in chain


@pytest.mark.parametrize(
    "kind",
    [
        *(set[each] for each in (Label, Colour, str, int, bool, Letter, Digit, tuple[bool, Gear], Colour | None)),
        frozenset[Label],
        *(dict[key, bool] for key in (Label, Colour, Gear, str, int, bool, Letter, Digit, uuid.UUID)),
        dict[str, set[Label]],
        dict[int, str],
        dict[Annotated[str, pydantic.Field(max_length=1)], int],
        Annotated[set[Label], pydantic.Field(min_length=3)],
    ],
    ids=lambda kind: str(kind)[-40:],
)
def test_sets_and_dicts_follow_their_schema(vocabulary, kind):
    model, sizes = holding(kind), []
    for text, data in replies(vocabulary, model):
        value = json.loads(text, object_pairs_hook=without_repeated_keys)
        jsonschema.validate(value, as_json_schema(model))
        assert len(data.seen) == len(value["seen"])
        sizes.append(len(data.seen))
    assert max(sizes) >= 2


@pytest.mark.parametrize("kind", [set[Spot], frozenset[frozenset[bool]]])
def test_sets_within_sets_follow_their_schema(vocabulary, kind):
    """To JSON Schema two orders of the same items differ, so pydantic may merge some of these."""
    values = [json.loads(text) for text, _ in replies(vocabulary, holding(kind))]
    for value in values:
        jsonschema.validate(value, holding(kind).model_json_schema())
    assert max(len(value["seen"]) for value in values) >= 4


def test_a_list_beside_a_set_may_repeat(vocabulary):
    pairs = [data.seen for _, data in replies(vocabulary, holding(tuple[set[bool], list[bool]]))]
    assert any(len(flags) > 2 for _, flags in pairs)


def test_a_set_that_cannot_be_filled_is_an_error(vocabulary):
    with pytest.raises(NanoError, match="more unique items than there are"):
        next(replies(vocabulary, {"items": FLAG, "uniqueItems": True, "minItems": 3}))


@pytest.mark.parametrize(
    ("items", "may_go_on"),
    [
        (["cat", "cats", "cat.", "cat!"], False),
        (["cat", "cats", "cat.", "dog", "cat!"], True),
        (["cat", "cats", "cat.", "dog", "cat!", "dogs"], False),
        (["bay 1", "bay 10", "bay 11", "bay 12"], True),
    ],
)
def test_a_run_of_near_repeats_ends_a_set(vocabulary, items, may_go_on):
    tokenizer, size = vocabulary
    start = ConstraintFactory(tokenizer, size, [1]).constrain(
        {"items": {"type": "string"}, "uniqueItems": True}, None, ""
    )
    mask = start.after(tokenizer.encode(json.dumps(items)[:-1])).mask()
    allowed = np.unpackbits(mask.view(np.uint8), bitorder="little")
    assert (allowed[tokenizer.encode(",")[0]], allowed[tokenizer.encode("]")[0]]) == (may_go_on, True)


@pytest.mark.parametrize("options", [{}, {"do_sample": True, "seed": 1}, {"search": "best_of", "seed": 1}])
def test_a_random_model_fills_a_set(tiny, options):
    model = holding(Annotated[set[Label], pydantic.Field(min_length=3)])
    response = tiny.generate("the", schema=model, **options).wait()
    assert sorted(json.loads(response.text)["seen"]) == sorted(response.data.seen) == ["car", "cart", "person"]


@pytest.mark.parametrize("api", ["mlc", "hf"])
def test_a_tokenizer_may_have_more_tokens_than_its_model(tmp_path, api):
    """Gemma 3 1B is such a model."""
    tiny_decoder(tmp_path, "gemma 3")
    size = json.loads((tmp_path / "config.json").read_text())["vocab_size"]
    tokenizer = tokenizers.Tokenizer.from_file(str(tmp_path / "tokenizer.json"))
    tokenizer.add_tokens([f"extra{n}" for n in range(size + 40 - tokenizer.get_vocab_size())])
    tokenizer.save(str(tmp_path / "tokenizer.json"))
    with NanoLLM(tmp_path, api=api) as model:
        for options in ({}, {"do_sample": True, "seed": 0}):
            jsonschema.validate(model.generate("the", schema=DOOR, **options).wait().data, DOOR)
            response = model.generate("the", regex="[a-z0-9]{12}", **options).wait()
            assert len(response.data) == 12 and max(response.tokens) < size


@pytest.mark.parametrize(
    ("schema", "message"),
    [
        ({"\ud800": "string"}, "surrogate"),
        ({"enum": [2, 2**63]}, "9223372036854775808, which has too many digits"),
        ({"properties": {"a": {"const": {"id": [2**53 + 1]}}}}, "too many digits"),
        ({"const": 10**400}, "too many digits"),
        ({"multipleOf": 10 * 2**20}, "multipleOf has too many digits"),
        ({"multipleOf": 2**31}, "multipleOf has too many digits"),
        ({"items": {"multipleOf": 21474836.48}}, "multipleOf has too many digits"),
        ({"allOf": [{"multipleOf": 4096}, {"multipleOf": 4095}]}, "multipleOf has too many digits"),
        ({"$ref": ["\u2028" * 80]}, "cannot be used"),
        ({"type": "object", "propertyNames": {"type": "null"}}, "cannot be used"),
        ({"items": {"enum": ["a\x1b", "b"]}, "uniqueItems": True}, r"control character \\u001b"),
        ({"items": {"properties": {"a\x7f": {}}}, "uniqueItems": True}, r"control character \\u007f"),
    ],
)
def test_what_a_reply_could_not_spell_is_refused(schema, message):
    with pytest.raises(NanoError, match=message):
        Options.parse({"schema": schema})


def doubling(levels):
    """Returns a schema in which each level has two of the next."""
    pairs = {f"d{n}": {"prefixItems": [{"$ref": f"#/$defs/d{n + 1}"}] * 2, "minItems": 2} for n in range(levels)}
    return {"$defs": pairs | {f"d{levels}": {"const": "e" * 998}}, "$ref": "#/$defs/d0"}


@pytest.mark.parametrize(
    "schema_of",
    [
        lambda count: {"items": {"const": "e" * 998}, "minItems": count},
        lambda count: {"items": {"pattern": "^e{1000}$"}, "minItems": count},
        lambda count: {"allOf": [{"items": {"enum": ["e" * 998, "f" * 2000]}}, {"minItems": count}]},
        lambda count: {"items": {"anyOf": [{"required": ["e" * 1000]}, {"const": "f" * 2000}]}, "minItems": count},
        lambda count: {"properties": {"optional": {"items": {"const": "e" * 998}, "minItems": count}}},
        lambda count: doubling(count - 94),
    ],
)
def test_a_schema_may_dictate_100_000_characters_and_no_more(schema_of):
    assert as_json_schema(schema_of(100)) == schema_of(100)
    with pytest.raises(NanoError, match="cannot be written in 100,000 characters"):
        as_json_schema(schema_of(101))


@pytest.mark.parametrize("step", [1024, 3_600_000])
def test_a_usual_or_round_multiple_is_enforced(vocabulary, step):
    schema = {"type": "integer", "multipleOf": step, "minimum": step, "maximum": step + 9}
    assert [data for _, data in replies(vocabulary, schema, count=1)] == [step]


@pytest.mark.parametrize("number", [2**53, 10**18])
def test_a_large_number_that_can_be_spelt_is_kept(vocabulary, number):
    assert [data for _, data in replies(vocabulary, {"enum": [number]}, count=1)] == [number]


@pytest.mark.parametrize("unused", [{"definitions": 0}, {"$defs": {"a": {"$ref": []}}}])
def test_malformed_definitions_that_nothing_uses_do_no_harm(unused):
    assert answer_fields(vars(Options.parse({"schema": DOOR | unused})))


def test_a_set_may_list_a_backslash_and_a_line_break(vocabulary):
    schema = {"items": {"const": "\\u001b\n"}, "uniqueItems": True, "minItems": 1}
    assert [data for _, data in replies(vocabulary, schema, count=1)] == [["\\u001b\n"]]


def test_malformed_keywords_that_no_reply_can_reach_do_no_harm():
    schema = {
        "properties": {"a": {"type": [], "properties": {"c": {"properties": "null"}}}, "b": {"type": "null"}},
        "required": ["b"],
    }
    assert reply_fields(vars(Options.parse({"schema": schema})), is_remote=False)["data"] == {"a": {"c": None}, "b": {}}
