import json
import signal
import subprocess
import sys
from contextlib import contextmanager

import av
import pytest
from PIL import Image

from nano.cli import make_parser
from nano.errors import InputError
from nano_plugins.commands import watch
from nano_plugins.commands.watch import alerts
from nano_plugins.incidents.store import IncidentStore
from tests.support.alerts import LEFT, MODEL, QUESTION, SENTENCE, SeeingServer, is_red, scene, write_visits
from tests.support.commands import python
from tests.support.graphs import until
from tests.support.video import MjpegCamera


def parsed(*flags, source="rtsp://127.0.0.1:1/door"):
    return make_parser(watch, "watch").parse_args(["--video-input", source, *flags])


def red_frames(clip):
    with av.open(str(clip)) as video:
        return [bool(is_red(frame.to_ndarray(format="rgb24")).any()) for frame in video.decode(video=0)]


def test_a_file_gives_a_start_an_end_and_a_clip_for_each_visit(tmp_path):
    video = write_visits(tmp_path / "door.mp4", [(7, 10), (20, 23)], 30)
    with SeeingServer() as server:
        flags = ["--alert", QUESTION, "--clips", "clips", "--model", MODEL, "--base-url", server.url]
        env = {"NANO_HOME": str(tmp_path / "home")}
        result = python("-m", "nano", "watch", "--video-input", video, *flags, cwd=tmp_path, env=env)
    assert result.returncode == 0, result.stderr
    events = list(map(json.loads, result.stdout.splitlines()))
    assert [(event["event"], event["time"]) for event in events[::2]] == [("start", 7), ("start", 20)]
    assert [(event["duration"], event["description"]) for event in events[1::2]] == [(2.75, SENTENCE)] * 2
    assert sorted(map(str, (tmp_path / "clips").iterdir())) == sorted(event["clip"] for event in events[1::2])
    shown = red_frames(events[1]["clip"])
    assert shown[:80] == [False] * 50 + [True] * 30 and 25 <= len(shown[80:]) <= 32 and not any(shown[80:])
    assert [each.rule for each in IncidentStore(tmp_path / "home" / "incidents").each()] == ["red square"] * 2


@contextmanager
def started(command):
    """Runs a command that never ends by itself, so that a failing test must kill it."""
    with subprocess.Popen(command, stdout=subprocess.PIPE) as process:
        try:
            yield process
        finally:
            process.kill()


def test_a_killed_watch_goes_on_with_its_incident_and_keeps_its_clip(tmp_path):
    camera = MjpegCamera(Image.fromarray(scene(LEFT)))
    with SeeingServer() as server:
        command = [sys.executable, "-m", "nano", "watch", "--video-input", f"http://{camera.address}/door"]
        command += ["--alert", QUESTION, "--end-after", "0.1", "--after", "0", "--incidents", str(tmp_path)]
        command += ["--model", MODEL, "--base-url", server.url]
        with started(command) as first:
            start = json.loads(first.stdout.readline())
            until(lambda: any(path.stat().st_size > 1500 for path in tmp_path.glob("clips/*")))
        asked = len(server.asked)
        with started(command) as second:
            until(lambda: len(server.asked) > asked)
            camera.picture = Image.fromarray(scene())
            end = json.loads(second.stdout.readline())
            second.send_signal(signal.SIGTERM)
            second.wait(60)
    camera.close()
    assert (end["event"], end["incident"], end["reason"]) == ("end", start["incident"], "absent")
    assert any(red_frames(end["clip"])) and len(list(tmp_path.glob("clips/*"))) == 1 and second.returncode == 0


@pytest.mark.parametrize(
    ("flags", "rules"),
    [
        (["--alert", "Is there a person in this picture?", "--alert", "Is the door open?"], ["person", "door open"]),
        (["--alert", "¿Está?", "--alert", "está!", "--alert", "?"], ["está", "está 2", "alert"]),
        (["--detect", "a car", "a bus", "--alert"], ["car or bus"]),
        (["--detect", "a car", "--clips", "clips"], ["car"]),
        (["--detect", "a car", "--count-line", "0,0.5,1,0.5", "--incidents", "x"], ["car crossing"]),
        (["--detect", "a car", "--count-line", "0,0.5,1,0.5", "--clips", "clips"], ["car", "car crossing"]),
    ],
)
def test_the_flags_make_rules_with_readable_names(flags, rules):
    assert [rule.name for rule in alerts.make_node(parsed(*flags), []).rules()] == rules


def test_the_flags_reach_the_rule_and_home_assistant():
    flags = ["--detect", "a car", "--alert", "Is it red?", "--zone", "0,0,0.5,1", "--threshold", "0.7"]
    node = alerts.make_node(parsed(*flags, "--start-after", "4", "--home-assistant", "mqtt://127.0.0.1:1"), [])
    (rule,) = node.rules()
    assert (rule.detect, rule.question, rule.threshold, rule.start_after) == (("a car",), "Is it red?", 0.7, 4)
    assert rule.region.bounds == (0, 0, 0.5, 1) and node.connections[0].receiver.name == "HomeAssistant"


def test_a_threshold_for_questions_is_not_the_detectors():
    flags = ["--detect", "a car", "--alert", "Is it red?", "--alert", "--count-line", "0,0,1,1", "--threshold", "0.9"]
    assert [rule.threshold for rule in alerts.make_node(parsed(*flags), []).rules()] == [0.9, 0.2, 0.2]


@pytest.mark.parametrize("local", [["--confirm", MODEL], ["--detect", "a car"]])
def test_a_server_does_not_get_the_options_of_a_local_model_beside_it(local):
    args = parsed("--alert", "Open?", "--model", MODEL, "--base-url", "http://127.0.0.1:1/v1", "--threads", "2", *local)
    assert alerts.make_node(args, []).remote_url == "http://127.0.0.1:1/v1"


def test_max_age_is_not_checked_where_there_is_no_gate():
    assert alerts.check_flags(parsed("--gate", "off", "--max-age", "0")) is None


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--alert"], "needs a question"),
        (["--alert", ""], "empty question"),
        (["--clips", "clips"], "needs --alert"),
        (["--count-line", "0,0.5,1,0.5"], "needs something to detect"),
        (["--alert", "Open?", "--prompt", "What?"], "--prompt would do nothing"),
        (["--alert", "Open?", "--choices", "yes", "no"], "--choices would do nothing"),
        (["--detect", "a car", "--max-new-tokens", "5"], "nothing is asked"),
        (["--alert", "Open?", "--confirm-url", "http://127.0.0.1:1/v1"], "needs --confirm"),
        (["--alert", "Open?", "--no-clips", "--before", "9"], "--before is for clips"),
        (["--alert", "Open?", "--max-age", "0"], "above 0"),
        (["--detect", "a car", "--prompt", "What?", "--max-age", "5"], "--max-age needs --alert"),
        (["--detect", "a car"], "--model is for a vision model"),
        (["--detect", "a car", "--no-description"], "--model is for a vision model"),
        (["--alert", "Open?", "--zone", "0,0,640,480"], "not pixels"),
        (["--detect", "a car", "--count-line", "0,0.5", "--alert"], "two different points"),
    ],
)
def test_flags_that_do_not_fit_are_refused_before_a_model_loads(flags, message):
    with pytest.raises(InputError, match=message):
        watch.run(parsed(*flags, "--model", "nobody/nothing"))
