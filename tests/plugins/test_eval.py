import json
import logging
import os
import shutil
import sys
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nano.cli import flags, main
from nano_plugins.commands.evaluation import progress
from nano_plugins.commands.evaluation.dataset import read_dataset
from nano_plugins.commands.evaluation.labels import choices_from, match_labels
from tests.support.commands import python
from tests.support.remote import PretendServer, says

PICTURES = ["no/0.jpg", "no/1.jpg", "no/2.jpg", "yes/3.jpg", "yes/4.jpg"]
TWO_FIELDS = {
    "type": "object",
    "properties": {"person": {"type": "boolean"}, "dog": {"type": "boolean"}},
    "required": ["person", "dog"],
}


def write_pictures(folder, names):
    for seed, name in enumerate(names):
        path = Path(folder, name)
        path.parent.mkdir(parents=True, exist_ok=True)
        pixels = np.random.default_rng(seed).integers(0, 256, (3, 4, 3), np.uint8)
        Image.fromarray(pixels).resize((64, 48)).save(path, "JPEG")


def line(file, answer):
    return json.dumps({"file": f"photos/{file}", "answer": answer}) + "\n"


@pytest.fixture(autouse=True)
def photos(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    write_pictures("photos", PICTURES)


@pytest.fixture
def evaluate(capsys):
    def run(*arguments):
        status = main(["eval", *map(str, arguments)])
        return status, *capsys.readouterr()

    return run


@pytest.fixture
def refusal(evaluate, monkeypatch):
    """Gives the one message of a command that must end before it loads a model."""
    monkeypatch.setattr(flags, "load_model", lambda *arguments: pytest.fail("The model was loaded."))

    def run(*arguments):
        status, out, err = evaluate(*arguments, "--prompt", "Anyone?")
        assert (status, out, err.count("Error: ")) == (2, "", 1)
        return err.partition("Error: ")[2]

    return run


def test_it_gives_the_answers_of_watch(evaluate, tiny_vlm, tiny_vlm_folder):
    shared = ["--model", tiny_vlm_folder, "--prompt", "Anyone?", "A dog?", "--system-prompt", "Be brief."]
    shared += ["--choices", "yes", "no"]
    first = json.loads(evaluate("photos", *shared, "--json")[1])["results"][0]
    chances = sorted(answer["probabilities"]["yes"] for answer in first["answers"])
    shared += ["--threshold", (chances[1] + chances[2]) / 2]
    status, out, _ = evaluate("photos", *shared, "--json")
    results = json.loads(out)["results"]
    watched = python("-m", "nano", "watch", "--video-input", "photos/*/*.jpg", *shared).stdout.splitlines()
    expected = {(a["prompt"], a["source"]): (a["data"], a["probabilities"]) for a in map(json.loads, watched)}
    actual = {(r["prompt"], a["file"]): (a["given"], a["probabilities"]) for r in results for a in r["answers"]}
    assert status == 0 and len(expected) == 10 and actual == expected
    said_yes = [name for name in PICTURES if expected["Anyone?", f"photos/{name}"][0] == "yes"]
    assert len(said_yes) == 3
    assert results[0]["found"]["count"] == sum(name.startswith("yes") for name in said_yes)
    assert results[0]["false_alarms"]["count"] == sum(name.startswith("no") for name in said_yes)


def test_models_are_compared_one_at_a_time_and_a_bad_one_costs_only_its_own_results(
    evaluate, tiny_vlm_folder, tiny_folder, monkeypatch
):
    loaded, load = [], flags.load_model

    def load_alone(*arguments):
        assert not any(model._finalizer.alive for model in loaded)
        loaded.append(load(*arguments))
        return loaded[-1]

    monkeypatch.setattr(flags, "load_model", load_alone)
    models = ["--model", tiny_folder, "--model", tiny_vlm_folder]
    status, out, _ = evaluate("photos", *models, "--prompt", "Anyone?", "Who?", "--curve", "curve.png")
    rows = [row.split() for row in out.splitlines() if row.startswith(("1  ", "2  "))]
    assert (status, len(loaded)) == (1, 2)
    assert f"No results for {tiny_folder}" in out and "cannot see pictures" in out
    assert f'2. {tiny_vlm_folder}: "Who?"' in out and [row[-1] for row in rows] == ["Anyone?", "Who?"]
    with Image.open("curve.png") as curve:
        assert curve.format == "PNG"


def test_an_unreadable_picture_is_reported_and_names_stay_text(evaluate, tiny_vlm_folder):
    Path("photos/yes/\x1b[2Jbroken.jpg").write_text("not a picture")
    Path("photos/no/0.jpg").rename("photos/no/\x1b[31m\n.jpg")
    status, out, err = evaluate("photos", "--model", tiny_vlm_folder, "--prompt", "Anyone?", "--threshold", 0)
    assert status == 1 and "\x1b" not in out + err
    assert out.startswith("5 pictures") and "Left out 1 picture that could not be read" in out
    assert r"photos/yes/\x1b[2Jbroken.jpg is broken" in err and r"photos/no/\x1b[31m\n.jpg" in out


def test_a_remote_model_has_rates_but_no_curve(evaluate):
    with PretendServer() as server:
        server.answers += [says(json.dumps(text)) for text in ("no", "yes", "no", "yes", "yes")]
        remote = ["--model", "owner/model", "--base-url", server.url]
        status, out, err = evaluate("photos", *remote, "--prompt", "Anyone?", "--curve", "curve.png")
    assert status == 0, err
    assert "100% (2 of 2)" in out and "33% (1 of 3)" in out and "photos/no/1.jpg" in out
    assert "A remote model gives no probabilities" in out and "curve.png was not written" in out
    assert not os.path.exists("curve.png")


def test_a_schemas_fields_are_scored_against_an_object_of_labels(evaluate):
    Path("schema.json").write_text(json.dumps(TWO_FIELDS))
    labels = [line("no/0.jpg", {"person": False, "dog": True}), line("yes/3.jpg", {"person": True, "dog": False})]
    Path("list.jsonl").write_text("".join(labels))
    with PretendServer() as server:
        server.answers += [says('{"person": false, "dog": false}'), says('{"person": true, "dog": false}')]
        remote = ["--model", "owner/model", "--base-url", server.url]
        status, out, err = evaluate("list.jsonl", *remote, "--schema", "schema.json", "--json")
    assert status == 0, err
    found = [(result["field"], result["found"]["rate"], result["advice"]) for result in json.loads(out)["results"]]
    assert found == [("person", 1, None), ("dog", 0, None)]


def test_a_name_is_found_however_its_accents_are_stored():
    write_pictures("photos", ["caf\u00e9.jpg", "the\u0301.jpg"])
    Path("list.jsonl").write_text(line("cafe\u0301.jpg", "yes") + line("th\u00e9.jpg", "no"))
    assert [each.path.name for each in read_dataset("list.jsonl").examples] == ["caf\u00e9.jpg", "the\u0301.jpg"]


def test_only_pictures_in_an_answers_folder_count(caplog):
    write_pictures("photos", ["@eaDir/a.jpg", "yes/@eaDir/3.jpg/thumb.jpg", ".trash/a.jpg", "no/._0.jpg"])
    write_pictures("photos", ["yes/night/5.JPG", "loose.jpg", "no/clip.mp4", "no/Thumbs.db"])
    Path("photos/yes/loop").symlink_to("..")
    dataset = read_dataset("photos")
    assert [str(example.path) for example in dataset.examples] == [
        f"photos/{name}" for name in (*PICTURES, "yes/night/5.JPG")
    ]
    assert choices_from(dataset.examples) == ["yes", "no"]
    assert dataset.ignored == [Path("photos/loose.jpg"), Path("photos/no/clip.mp4")]
    assert "Left out 2 files" in caplog.text


@pytest.mark.parametrize(
    ("options", "yes", "no"),
    [
        (None, "yes", "no"),
        ({"choices": ["No", "Yes"]}, "Yes", "No"),
        ({"schema": {"properties": {"why": {"type": "string"}, "person": {"type": "boolean"}}}}, "true", "false"),
    ],
)
def test_lines_may_spell_keys_paths_and_answers_in_several_ways(options, yes, no):
    records = [
        {"file": "no/0.jpg", "answer": False},
        {"Image": "no\\1.jpg", "Label": " NO "},
        {"path": str(Path("photos/no/2.jpg").absolute()), "answer": "False", "camera": 3},
        {"file_name": "./yes/3.jpg", "label": "yes"},
        {"file": "yes/4.jpg", "answer": True},
    ]
    Path("photos/list.jsonl").write_text("\r\n\r\n".join(map(json.dumps, records)), "utf-8-sig")
    examples = read_dataset("photos/list.jsonl").examples
    labels = match_labels(examples, options or {"choices": choices_from(examples)})
    assert [path.name for path in labels] == [Path(name).name for name in PICTURES]
    assert [value for fields in labels.values() for value in fields.values()] == [no, no, no, yes, yes]


@pytest.mark.parametrize(
    ("second_line", "arguments", "message"),
    [
        ('{"file": "photos/yes/3.jpg",', "", "line 2 is not valid JSON"),
        ("[1]", "", "line 2 is not a JSON object"),
        ('{"file": "photos/yes/3.jpg"}', "", 'line 2 has no "answer"'),
        ('{"file": "photos/yes/3.jpg", "answer": "yes", "label": "cat"}', "", "which differ"),
        (line("yes/9.jpg", "yes"), "", "line 2: there is no file photos/yes/9.jpg"),
        (line("yes/../no/0.jpg", "yes"), "", "same picture as list.jsonl, line 1"),
        (line("yes/3.jpg", "maybe"), "--choices yes no", "line 2: the answer 'maybe' is not one"),
        (line("yes/3.jpg", "maybe"), "--regex yes|no", "does not match --regex"),
        (line("yes/3.jpg", "No"), "", "has the answer 'no'"),
        (line("yes/3.jpg", False), "--choices yes no", "has the answer 'no'"),
        (line("yes/3.jpg", {"person": True}), "", "needs a --schema"),
        (line("yes/3.jpg", {"person": True}), "--choices yes no", "needs a --schema"),
        (line("yes/3.jpg", "yes"), "--schema schema.json", "line 1 gives one answer, but the schema has"),
    ],
)
def test_a_bad_line_is_refused_before_the_model_loads(refusal, second_line, arguments, message):
    Path("schema.json").write_text(json.dumps(TWO_FIELDS))
    Path("list.jsonl").write_text(line("no/0.jpg", "no") + second_line)
    assert message in refusal("list.jsonl", *arguments.split())


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("gone", "There is no folder or file gone"),
        ("empty", "no subfolder with pictures"),
        ("photos/yes", "no subfolder with pictures"),
        ("photos/yes/3.jpg", "a single picture"),
        ("empty.jsonl", "is empty"),
        ("misspelt.jsonl --schema schema.json", "no field 'persn'"),
        ("photos --choices cat dog", "photos/no: the answer 'no' is not one that the model can give: cat, dog"),
        ("photos --curve gone/curve.png", "Cannot write the curve to gone/curve.png"),
        ("photos --curve curve.svg", ".png file"),
        ("photos --curve photos/no/5.png", "one of the labelled pictures"),
        ("photos --threshold 2", "from 0 to 1"),
        ("photos --threshold 0.5 --base-url http://127.0.0.1:1/v1", "remote model"),
        ("photos --threads 0", "threads must be"),
    ],
)
def test_other_mistakes_are_refused_before_the_model_loads(refusal, arguments, message):
    write_pictures("photos", ["no/5.png"])
    Path("empty").mkdir()
    Path("empty.jsonl").touch()
    Path("schema.json").write_text(json.dumps(TWO_FIELDS))
    Path("misspelt.jsonl").write_text(line("no/0.jpg", {"persn": True}))
    assert message in refusal(*arguments.split())


def test_an_answer_whose_pictures_are_all_unreadable_does_not_count(refusal):
    shutil.rmtree("photos/yes")
    Path("photos/yes").mkdir()
    Path("photos/yes/3.jpg").touch()
    assert "has the answer 'no'" in refusal("photos")


def test_progress_is_a_log_line_now_and_then_away_from_a_terminal(caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    now = [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: now[0])
    with progress.Progress("model", 7) as shown:
        for _ in range(7):
            now[0] += 4
            shown.advance()
    assert caplog.messages == ["3 of 7 pictures, about 16 s left (model)", "6 of 7 pictures, about 4 s left (model)"]


def test_progress_redraws_one_line_on_a_terminal_and_clears_it(caplog, monkeypatch):
    caplog.set_level(logging.INFO)
    screen, terminal = os.openpty()
    with os.fdopen(screen, "rb", buffering=0) as reader, os.fdopen(terminal, "w") as writer:
        monkeypatch.setattr(sys, "stderr", writer)
        with progress.Progress("model", 2):
            assert reader.read(100) == b"\r\x1b[K0 of 2 pictures (model)"
        assert reader.read(100) == b"\r\x1b[K"
