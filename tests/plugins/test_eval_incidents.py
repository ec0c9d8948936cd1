import base64
import io
import json
from pathlib import Path

import numpy as np
import pytest
from PIL import Image

from nano.cli import main
from nano_plugins.incidents.advice import advise
from nano_plugins.incidents.store import IncidentStore
from tests.support.incidents import incident
from tests.support.remote import PretendServer, says

CARS = {"detect": ["a car"], "threshold": 0.2}
VISITOR = {"question": "Anyone?", "zone": [[0, 0], [0.5, 1]], "masks": [[[0, 0], [1, 0.25]]], "threshold": 0.5}


@pytest.fixture
def store(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("NANO_HOME", str(tmp_path))
    return IncidentStore("incidents")


def add(store, rule, settings, right=(), wrong=()):
    """Each snapshot is red on the left and blue on the right."""
    picture = Image.new("RGB", (128, 64), "blue")
    picture.paste("red", (0, 0, 64, 64))
    picture.save(jpeg := io.BytesIO(), "JPEG")
    for mark, scores in (("right", right), ("wrong", wrong)):
        for score in scores:
            made = incident(len(store.page()), rule=rule, settings=settings, score=score, mark=mark)
            store.put(made, jpeg.getvalue())


@pytest.fixture
def evaluate(capsys):
    def run(*arguments, status=0):
        assert main(["eval", *map(str, arguments)]) == status
        return capsys.readouterr()

    return run


def test_advice_lies_between_the_wrong_and_the_right_of_the_present_rule(store):
    assert advise(store, "cars") is None
    add(store, "cars", CARS | {"detect": ["a bus"]}, wrong=[0.9])
    add(store, "cars", CARS, right=[0.22, 0.5, 0.6, 0.7])
    assert advise(store, "cars")["threshold"] is None
    add(store, "cars", CARS, wrong=[0.25, 0.3])
    expected = {"right": 4, "wrong": 2, "outdated": 1, "threshold": 0.4, "right_kept": 3, "wrong_kept": 0}
    assert expected.items() <= advise(store, "cars").items()
    store.put(incident(99, rule="cars", settings=CARS | {"threshold": 0.45}))
    assert advise(store, "cars")["threshold"] is None


def test_scores_that_tell_nothing_give_no_advice(store):
    add(store, "visitor", VISITOR, right=[1, 1], wrong=[1])
    assert advise(store, "visitor")["threshold"] is None


def test_a_detection_rule_is_judged_by_its_stored_scores(store, evaluate):
    add(store, "cars", CARS, right=[0.22, 0.5, 0.6, 0.7], wrong=[0.25, 0.3])
    report = evaluate("--incidents", "--curve", "curve.png").out
    assert "6 marked incidents of the rule cars" in report and "Advised for the rule cars: threshold 0.4" in report
    assert "cannot show what was missed" in report and "best frame" in report and "Found" not in report
    assert Path("curve.png").exists()
    summary = json.loads(evaluate("incidents", "--json", "--threshold", 0.28).out)
    (result,) = summary["results"]
    assert (summary["rule"], result["found"]["count"], result["false_alarms"]["count"]) == ("cars", 3, 1)
    store.put(incident(99, rule="cars", settings=CARS | {"threshold": 0.45}))
    assert "No higher threshold helps" in evaluate("--incidents").out


def asked(server):
    """The text and the pixels of the last request."""
    parts = {part["type"]: part for part in server.bodies[-1]["messages"][-1]["content"]}
    data = base64.b64decode(parts["image_url"]["image_url"]["url"].partition(",")[2])
    return parts["text"]["text"], np.asarray(Image.open(io.BytesIO(data)), int)


def test_the_model_gets_the_rules_question_zone_and_masks(store, evaluate):
    add(store, "visitor", VISITOR, right=[0.9], wrong=[0.6])
    red, grey, blue = (pytest.approx(color, abs=12) for color in ([255, 0, 0], [128] * 3, [0, 0, 255]))
    with PretendServer() as server:
        server.answers += [says('"yes"'), says('"no"')] * 3
        remote = ["--base-url", server.url, "--model", "owner/model", "--json"]
        (result,) = json.loads(evaluate("incidents", *remote).out)["results"]
        answers = [(Path(answer["file"]).stem, answer["expected"], answer["given"]) for answer in result["answers"]]
        assert answers == [("i0", "yes", "yes"), ("i1", "no", "no")]
        text, pixels = asked(server)
        assert "Anyone?" in text and pixels.shape == (64, 64, 3) and (pixels[4, 30], pixels[56, 30]) == (grey, red)

        evaluate("incidents", *remote, "--prompt", "A dog?", "--mask", "0,0.75,1,1")
        text, pixels = asked(server)
        assert "A dog?" in text and (pixels[4, 30], pixels[32, 30], pixels[56, 30]) == (grey, red, grey)

        labels = [{"file": f"incidents/snapshots/i{n}.jpg", "answer": word} for n, word in enumerate(["yes", "no"])]
        Path("labels.jsonl").write_text("\n".join(map(json.dumps, labels)))
        evaluate("labels.jsonl", *remote, "--prompt", "A dog?", "--zone", "0.5,0,1,1", "--mask", "0,0.75,1,1")
        pixels = asked(server)[1]
        assert pixels.shape == (64, 64, 3) and (pixels[4, 30], pixels[56, 30]) == (blue, grey)


def test_mistakes_are_named_before_a_model_loads(store, evaluate):
    def refusal(*arguments):
        return evaluate(*arguments, status=2).err

    assert "Give DATA" in refusal()
    assert "There are no incidents in" in refusal("--incidents")
    store.put(incident(0))
    assert "events --mark" in refusal("--incidents")
    add(store, "visitor", VISITOR, right=[0.9])
    assert "1 marked right and 0 marked wrong" in refusal("incidents")
    add(store, "cars", CARS, right=[0.9], wrong=[0.3])
    assert "--rule: cars, visitor" in refusal("incidents")
    assert "Its rules are: cars, visitor" in refusal("incidents", "--rule", "car")
    assert "--zone needs a --prompt" in refusal("incidents", "--rule", "cars", "--zone", "0,0,1,1")
