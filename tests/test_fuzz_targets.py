"""Each of the fuzzer's targets notices a planted bug, and stays in its folder. None of it needs atheris."""

import contextlib
import importlib
import json
import socket
import subprocess
import sys
from pathlib import Path

import pytest

from benchmarks.fuzz import TARGETS
from benchmarks.fuzz.confinement import ENVIRONMENT
from benchmarks.fuzz.mutation import Mutator
from benchmarks.fuzz.oracles import Violation, may_refuse
from nano.errors import InputError
from nano.prompt.calls import parse

SAFE_SEEDS = {
    "graph_file": b'{"version": 1, "nodes": {"a": {"type": "RateLimit", "rate": "${NUMBER}"}}}',
    "schema": b'{"properties": {"a": {"type": "boolean"}}, "required": ["a"]}',
    "tool_calls": b'On it.\n<tool_call>{"name": "a", "arguments": {}}</tool_call>',
    "camera_address": b"p@ss:w/rd",
    "bundle": b"vlm/config.json\n{}",
}
"""These run without the confinement, so none names a path or a module."""
PLANTED_BUGS = {
    "graph_file": ("nano.graph.editing._encoded_like", lambda original, text: original, "read back as another"),
    "schema": ("nano.decoding.grammar._read_json", lambda text: {"a": 1}, "breaks its schema"),
    "tool_calls": ("benchmarks.fuzz.tool_calls.parse", lambda text, complete=True, specs=(): parse(text), "Streamed"),
    "camera_address": ("nano_vision.address.safe_name", lambda url: f"{url.login}@{url.host}", "shows a secret"),
    "bundle": ("nano.weights.bundle.Bundle.verify", lambda *_, **__: None, "damaged bundle passes"),
}

CONFINED = """
import json, os, socket, subprocess, sys
from pathlib import Path
from benchmarks.fuzz.confinement import Confinement
from nano.graph.node_types import find_node_class

outside = Path(sys.argv[1])
confinement = Confinement(outside / "scratch")
attempts = {
    "inside": lambda: Path("a").write_text("a"),
    "read": lambda: Path("../private").read_text(),
    "write": lambda: (outside / "new").touch(),
    "look": lambda: os.stat(outside / "private"),
    "list": lambda: os.listdir(".."),
    "import": lambda: find_node_class("planted:Node", outside),
    "connect": lambda: socket.socket().connect(("127.0.0.1", int(sys.argv[2]))),
    "run": lambda: subprocess.run(["/bin/touch", outside / "new"]),
}
results = {}
for name, attempt in attempts.items():
    try:
        with confinement.active():
            attempt()
    except BaseException as error:
        results[name] = type(error).__name__
print(json.dumps(results))
"""


@pytest.fixture(params=TARGETS)
def name(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    for variable, value in ENVIRONMENT.items():
        monkeypatch.setenv(variable, value)
    return request.param


def test_a_target_passes_until_a_bug_is_planted(name, monkeypatch):
    target = importlib.import_module(f"benchmarks.fuzz.{name}")
    target.check(SAFE_SEEDS[name])
    place, bug, rule = PLANTED_BUGS[name]
    monkeypatch.setattr(place, bug)
    with pytest.raises(Violation, match=rule):
        target.check(SAFE_SEEDS[name] + b" ")


def test_a_target_makes_new_inputs(name):
    target = importlib.import_module(f"benchmarks.fuzz.{name}")
    mutator = Mutator(target.WORDS)
    inputs = set()
    for _ in range(30):
        with contextlib.suppress(ValueError):
            inputs.add(target.mutate(SAFE_SEEDS[name], mutator))
    assert len(inputs) > 10


@pytest.mark.parametrize("message", ["", "a\ud800", "The password is s3cret."])
def test_a_refusal_must_be_fit_to_show(message):
    with pytest.raises(Violation), may_refuse(["s3cret"]):
        raise InputError(message)


def test_a_confined_process_reaches_nothing_outside_its_folder(tmp_path):
    (tmp_path / "scratch").mkdir()
    (tmp_path / "private").touch()
    (tmp_path / "planted.py").write_text(f"open({str(tmp_path / 'new')!r}, 'w')")
    with socket.create_server(("127.0.0.1", 0)) as listener:
        command = [sys.executable, "-c", CONFINED, tmp_path, str(listener.getsockname()[1])]
        output = subprocess.run(command, cwd=Path(__file__).parents[1], stdout=subprocess.PIPE, timeout=120).stdout
    absent = dict.fromkeys(("read", "write", "look", "list"), "FileNotFoundError")
    assert json.loads(output) == absent | {"import": "InputError", "connect": "Violation", "run": "Violation"}
    assert not (tmp_path / "new").exists()
