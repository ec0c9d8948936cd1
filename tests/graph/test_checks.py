"""Mistakes in a graph show before it runs, and a run accounts for every message."""

import pytest
from PIL import Image

from nano import Agent, NanoError, Plugin
from nano.graph.file import GraphFile
from nano.graph.testing import run_plugin
from nano_plugins import ChatQuery, EventFilter, FrameGate, RateLimit, UserPrompt
from nano_vision.frame import Frame
from tests.support.commands import python
from tests.support.graphs import Broken, Pass, Sends, drops, frame

PLUGINS = """\
from nano import Plugin
class Typo(Plugin):
    def proces(self, input): ...
class NoInput(Plugin):
    def process(self): ...
class Async(Plugin):
    async def process(self, input): ...
class NoSuper(Plugin):
    def __init__(self): ...
class Size(Plugin):
    def process(self, frame): return {"text": "wide", "width": frame.pixels.shape[1]}
"""
SCHEMA = "{type: object, properties: {door: {type: object, properties: {open: {type: boolean}}}, n: {type: integer}}}"
NODES = {
    "cam": "VideoSource, video_input: /dev/video9",
    "typed": "UserPrompt",
    "gate": "FrameGate",
    "rate": "RateLimit, rate: 1",
    "window": "FrameWindow",
    "auto": "AutoPrompt",
    "chat": "ChatQuery",
    "say": "FrameQuery, prompts: What",
    "ask": "FrameQuery, prompts: Open, choices: [yes, no]",
    "remote": "FrameQuery, prompts: Open, choices: [yes, no], model: m, load: {base_url: 'http://example.invalid/v1'}",
    "form": f"FrameQuery, prompts: Open, schema: {SCHEMA}",
    "labels": "ClipLabels, labels: [a cat, St. Bernard]",
    "words": "EventFilter, words: fire",
    "print": "PrintStream",
    **{name.lower(): f"'checked_plugins:{name}'" for name in ("Typo", "NoInput", "Async", "NoSuper", "Size")},
}


@pytest.fixture
def write(tmp_path):
    def write(*edges, **types):
        names = dict.fromkeys(stop.strip().partition(".")[0] for edge in edges for stop in edge.split("->"))
        lines = ["version: 1", "nodes:", *(f"  {name}: {{type: {(NODES | types)[name]}}}" for name in names)]
        (tmp_path / "checked_plugins.py").write_text(PLUGINS)
        (tmp_path / "graph.yaml").write_text("\n".join([*lines, "edges:", *(f"  - {edge}" for edge in edges)]))
        return tmp_path / "graph.yaml"

    return write


@pytest.mark.parametrize(
    ("edges", "message"),
    [
        (["typed -> chat.final -> gate"], r":7: chat.final puts out text, but gate takes Frame\."),
        (["cam -> words"], "cam puts out Frame, but words takes text or answers"),
        (["cam -> rate -> words"], "cam puts out Frame, but words"),
        (["rate -> words", "cam -> rate"], ":8: cam puts out Frame, but words"),
        (["cam -> window -> labels"], "window puts out lists"),
        (["cam -> ask -> chat"], "ask puts out answers"),
        (["cam -> typo"], ":4: Typo has no process method"),
        (["cam -> noinput"], r"process\(self, input\)"),
        (["cam -> async"], "is async"),
        (["cam -> nosuper"], r"must call super\(\)"),
    ],
)
def test_a_graph_that_cannot_work_is_refused(write, edges, message):
    with pytest.raises(NanoError, match=message):
        GraphFile(write(*edges))


@pytest.mark.parametrize(
    ("path", "condition", "message"),
    [
        ("cam -> say", "fields: {data: yes}", "say puts out no field 'data'.*Only choices or a schema"),
        ("cam -> ask -> rate", "fields: {dta: yes}", "Did you mean 'data'"),
        ("cam -> ask", "fields: {data.open: true}", "no field 'data.open'"),
        ("cam -> ask", "at_least: {probabilities.Yes: 0.9}", "Did you mean 'probabilities.yes'"),
        ("cam -> remote", "at_least: {probabilities.yes: 0.9}", "only a local model"),
        ("cam -> form", "fields: {data.door.opne: true}", "Did you mean 'data.door.open'"),
        ("cam -> labels", "at_least: {probabilities.cat: 0.5}", "Did you mean 'probabilities.a cat'"),
        ("typed -> chat.sentence", "fields: {finish_reason: stop}", "no field 'finish_reason'"),
        ("cam -> ask", "at_least: {probabilities.yes: 0.9, latency: 0, header.stamp.sec: 1}", None),
        ("cam -> form", "fields: {data.door.open: true}, at_least: {probabilities.door.open.true: 0.9}", None),
        ("cam -> labels", "at_least: {probabilities.St. Bernard: 0.5}", None),
        ("cam -> say", "fields: {data: null}", None),
        ("cam -> size", "at_least: {anything: 1}", None),
        ("cam -> auto -> chat.final", "fields: {finish_reason: stop}", None),
    ],
)
def test_a_filter_on_a_field_that_cannot_come(write, caplog, path, condition, message):
    file = write(f"{path} -> filter", filter=f"EventFilter, {condition}")
    if message is None:
        GraphFile(file, strict=True)
        return
    with pytest.raises(NanoError, match=message):
        GraphFile(file, strict=True)
    assert GraphFile(file).nodes and "filter can never match" in caplog.text  # The rest of such a graph still runs.


def test_typed_text_cannot_go_to_a_frame_query(write):
    with pytest.raises(NanoError, match="about no frame"):
        GraphFile(write("typed -> say"), strict=True)


def test_a_filter_that_never_finds_its_field_says_so_until_it_does(caplog):
    node = EventFilter(fields={"data.open": True})
    agent = Agent(node).start()
    for _ in range(20):
        node({"text": "", "data": {"opened": True}})
    assert agent.wait(30) and "'data.open'" in node.runner.problem and caplog.text.count("No input has had") == 1
    for data in [{"open": False}, *[None] * 9]:
        node({"text": "", "data": data})
    assert agent.wait(30) and node.runner.problem is None
    assert drops(node) == {"no field data.open": 29, "no match": 1}
    agent.stop()


def test_a_wrong_wire_is_refused_in_python_but_a_subclass_may_take_other_types():
    class Lenient(FrameGate):
        def process(self, input):
            return input

    class Tuned(FrameGate):
        pass

    chat = ChatQuery()
    for receiver in (FrameGate(), Tuned(), RateLimit(1).connect(FrameGate())):
        with pytest.raises(NanoError, match="puts out text"):
            chat.connect(receiver, "final")
    assert not chat.connections
    chat.connect(Lenient(), "final").connect(Pass().connect(FrameGate()), "final")
    with pytest.raises(NanoError, match="accepts must be a class"):
        type("Wrong", (Plugin,), {}, accepts="Frame")


def test_check_and_stats_from_the_command_line(write, tmp_path):
    for number in range(3):
        Image.new("RGB", (8 + number, 8)).save(tmp_path / f"{number}.png")
    types = {
        "cam": f"VideoSource, video_input: '{tmp_path}/*.png'",
        "wide": "EventFilter, at_least: {width: 9}",
        "tall": "EventFilter, at_least: {height: 9}",
    }
    file = write("cam -> size -> wide -> print", "cam -> size -> tall -> print", **types)
    result = python("-m", "nano", "run", file, "--stats")
    assert result.returncode == 0 and len(result.stdout.splitlines()) == 2  # The shared edge is one edge.
    warning, *table = result.stderr.splitlines()
    assert "No input has had the field 'height'" in warning
    assert [" ".join(row.split()) for row in table] == [
        "node in out errors dropped why",
        "cam 0 3 0 0",
        "size 3 3 0 0",
        "wide 3 2 0 1 1 no match",
        "print 2 0 0 0",
        "tall 3 0 0 3 3 no field height",
    ]
    result = python("-m", "nano", "run", write("cam -> say -> wide", **types), "--check")
    assert result.returncode == 2 and "graph.yaml:5: wide can never match" in result.stderr


def test_a_problem_shows_until_an_input_succeeds_and_a_lasting_one_until_it_is_cleared(caplog):
    class Sensor(Plugin):
        def process(self, input):
            if input != "fine":
                self.report_problem(f"It is {input}.", lasting=input == "unplugged")

    sensor, shown = Sensor(threaded=False), []
    for state in ("noisy", "fine", "unplugged", "unplugged", "noisy", "fine"):
        sensor(state)
        shown.append(sensor.runner.problem)
    assert shown == ["It is noisy.", None, *["It is unplugged."] * 2, "It is noisy.", "It is unplugged."]
    sensor.clear_problem()
    assert sensor.runner.problem is None and Agent(sensor).graph.stats()[0].errors == 2
    assert caplog.text.count("unplugged") == 1 and "Traceback" not in caplog.text


def test_a_plugins_own_attributes_do_not_clash_with_the_graphs():
    class Mine(Pass):
        def __init__(self):
            super().__init__()
            self.graph = self.stats = self.accepts = self.produces = self.report = self.turn = self.drop = "mine"

    assert run_plugin(Mine(), [1, 2]) == [1, 2]


def test_the_harness_gives_every_frame_with_its_metadata_and_ends_an_endless_source():
    class Names(Plugin, accepts=Frame, produces=str):
        def process(self, input, source, frame):
            return f"{source} {frame.number}"

    class Endless(Plugin):
        def run(self):
            while not self.stopping.wait(0.001):
                self.output("tick")

    assert run_plugin(Names(), [frame(n, live=True) for n in range(30)]) == [f"camera {n}" for n in range(30)]
    assert run_plugin(Endless(inputs=0), count=3) == ["tick"] * 3
    assert run_plugin(UserPrompt(["a", "b"])) == ["a", "b"]
    with pytest.raises(TimeoutError, match="count"):
        run_plugin(Endless(inputs=0), timeout=0.05)


class Fails(Plugin):
    def __init__(self, where, **options):
        super().__init__(**options)
        self.where = where

    def process(self, input):
        if self.where == "report":
            self.report_problem("It is too hot.")
        return 1 / 0 if self.where == "process" else input

    def close(self):
        assert self.where != "close"


class Liar(Plugin, produces=str):
    def process(self, input):
        return input


@pytest.mark.parametrize(
    ("make", "error"),
    [
        (lambda: Fails("process"), ZeroDivisionError),
        (lambda: Fails("process", threaded=False), ZeroDivisionError),
        (lambda: Pass().connect(Fails("process")), ZeroDivisionError),
        (lambda: Fails("close"), AssertionError),
        (lambda: Fails("report"), NanoError),
        (lambda: Sends(None), TypeError),
        (Broken, OSError),
        (Liar, TypeError),
    ],
)
def test_a_plugins_exception_fails_its_test(make, error):
    plugin = make()
    with pytest.raises(error):
        run_plugin(plugin, [1] if plugin.input_names else [])
