"""Everything in public_api.txt is still there, as it was. Each name is checked where a user would meet it."""

import argparse
import ast
import inspect
import json
import pkgutil
import re
import sqlite3
from contextlib import closing
from importlib import import_module
from importlib.metadata import entry_points
from pathlib import Path

import numpy as np
import pytest
from prometheus_client.parser import text_string_to_metric_families
from websockets.sync.client import connect

import nano_llm
import nano_plugins
from nano import Agent, ChatHistory, ChatMessage, ClipModel, NanoError, NanoLLM, Plugin
from nano.chat.tool import Tool
from nano.cli import make_parser
from nano.generation.options import Options
from nano.graph.file import load_graph
from nano.model.options import LoadOptions
from nano.server.openai.chat_body import ChatBody
from nano.server.openai.completions import CompletionBody
from nano.server.openai.embeddings import EmbeddingBody
from nano_vision.frame import Frame
from nano_vision.index import ImageIndex
from tests.support.appliance import serving

MADE_UP = "made_up"
"""A name that nothing takes. Each check also tries it, to show that a missing name would be noticed."""


def read_pins():
    """Returns the lines of each section, as {kind: {subject: lines}}."""
    pins = {}
    sections = []
    for line in Path(__file__).with_name("public_api.txt").read_text().splitlines():
        if heading := re.fullmatch(r"\[(\w+): (.+)\]", line):
            sections = [pins.setdefault(heading[1], {}).setdefault(name, []) for name in heading[2].split(", ")]
        elif line and not line.startswith("#"):
            for section in sections:
                section.append(line)
    return pins


PINS = read_pins()


def each(kind):
    return pytest.mark.parametrize(("subject", "lines"), PINS[kind].items(), ids=PINS[kind])


def missing(lines, actual):
    return sorted(set(lines) - set(actual))


def words(lines):
    return " ".join(lines).split()


def split_call(line):
    """Splits `name(parameters)`. The parameters are None for a line that has only a name."""
    name, bracket, parameters = line.removesuffix(")").partition("(")
    return name, parameters if bracket else None


def pinned_defaults(lines):
    pairs = (line.split(" = ") for line in lines if " = " in line)
    return {name: ast.literal_eval(value) for name, value in pairs}


def is_unknown(use, name):
    """Returns whether `use(name)` refuses the name as unknown. Any other refusal comes after it was recognized."""
    try:
        use(name)
    except NanoError as error:
        return bool(re.search(rf"Unknown [\w ]+ '{re.escape(name)}'", str(error)))
    return False


def assert_known(use, names):
    assert [name for name in [*names, MADE_UP] if is_unknown(use, name)] == [MADE_UP]


@pytest.fixture(scope="module")
def model(tiny_vlm_folder):
    with NanoLLM.from_pretrained(tiny_vlm_folder) as model:
        yield model


@pytest.fixture(scope="module")
def clip(tiny_clip_folder):
    with ClipModel.from_pretrained(tiny_clip_folder) as clip:
        yield clip


@pytest.fixture(scope="module")
def instances(model, clip):
    """Gives an instance of each class that has attributes which only an instance shows."""

    def weather():
        """Tells the weather."""

    reply = model.generate("Hello", max_new_tokens=2, logprobs=1).wait()
    return {
        "nano.Agent": Agent(),
        "nano.ChatHistory": ChatHistory(model),
        "nano.ChatMessage": ChatMessage(text="Hello"),
        "nano.ClipModel": clip,
        "nano.NanoLLM": model,
        "nano.Plugin": Plugin(),
        "nano.StreamingResponse": reply,
        "nano.chat.tool.Tool": Tool(weather),
        "nano.generation.scores.TokenScore": reply.scores[0],
        "nano_llm.Agent": nano_llm.Agent(),
        "nano_llm.ChatMessage": nano_llm.ChatMessage(text="Hello"),
        "nano_llm.Plugin": nano_llm.Plugin(),
        "nano_llm.StreamingResponse": nano_llm.StreamingResponse(reply),
        "nano_vision.frame.Frame": Frame(np.zeros((2, 2, 3), np.uint8), "camera", 0, 0.0, 0.0),
    }


def takes(function, pinned):
    """Returns whether every call that fits the pinned parameters still means the same. Optional ones may follow."""
    now = [each.replace(annotation=each.empty) for each in inspect.signature(function).parameters.values()]
    now = [each for each in now if each.name != "self"]
    then = list(inspect.signature(eval(f"lambda {pinned}: None", {"np": np})).parameters.values())
    in_order = [each for each in then if each.kind is each.POSITIONAL_OR_KEYWORD]
    required = [each for each in now if each.default is each.empty and not str(each).startswith("*")]
    return now[: len(in_order)] == in_order and all(p in now for p in then) and all(p in then for p in required)


@each("python")
def test_python_names_and_signatures(subject, lines, instances):
    owner = pkgutil.resolve_name(subject)
    instance = instances.get(subject)
    assert instance is None or isinstance(instance, owner)
    members = {*dir(owner), *(() if instance is None else dir(instance))}
    broken = []
    for name, parameters in map(split_call, lines):
        if name not in members or (parameters is not None and not takes(getattr(owner, name), parameters)):
            broken.append(name)
    assert not broken
    if inspect.ismodule(owner):
        assert not missing(getattr(owner, "__all__", ()), (split_call(line)[0] for line in lines)), "not pinned"


@pytest.mark.parametrize(
    ("function", "is_kept"),
    [
        (lambda a, b=1, *, c=2: None, True),
        (lambda a, b=1, new=0, *, newer=0, c=2: None, True),
        (lambda a, new=0, b=1, *, c=2: None, False),
        (lambda a, b=1, *, c=2, new: None, False),
        (lambda a, b=3, *, c=2: None, False),
        (lambda a, *, b=1, c=2: None, False),
        (lambda renamed, b=1, *, c=2: None, False),
        (lambda a, b=1: None, False),
    ],
)
def test_a_signature_may_only_gain_optional_parameters(function, is_kept):
    assert takes(function, "a, b=1, *, c=2") == is_kept


@pytest.fixture
def calls(model, tmp_path):
    """Gives a way to call each function with keyword arguments. `from_pretrained` checks them, and finds no model."""

    def generate(**options):
        search = {"score": "best_of", "aggregation": "smc"}.get(next(iter(options)))  # the method that takes it
        model.generate("Hello", **{"max_new_tokens": 1, "search": search} | options).wait()

    return {
        "from_pretrained": lambda **options: NanoLLM.from_pretrained(tmp_path / "absent", **options),
        "generate": generate,
        "ChatHistory": lambda **options: ChatHistory(model, **options),
        "connect": lambda **options: Plugin().connect(print, **options),
    }


@each("options")
def test_options_and_their_defaults(subject, lines, calls):
    defaults = pinned_defaults(lines)
    names = [line.partition(" = ")[0] for line in lines]
    assert_known(lambda name: calls[subject](**{name: defaults.get(name)}), names)
    unset = {"from_pretrained": LoadOptions, "generate": Options}[subject]()
    assert {name: repr(getattr(unset, name)) for name in defaults} == {name: repr(defaults[name]) for name in defaults}


@each("values")
def test_names_that_users_choose_among(subject, lines, calls, tmp_path):
    function, parameter = subject.split()

    def in_graph_file(name):
        nodes = {"user": {"type": "UserPrompt"}, "node": {"type": parameter, name: None}}
        (tmp_path / "graph.json").write_text(json.dumps({"version": 1, "nodes": nodes, "edges": ["user -> node"]}))
        load_graph(tmp_path / "graph.json")

    if function == "node":
        assert_known(in_graph_file, words(lines))
    else:
        assert_known(lambda value: calls[function](**{parameter: value}), words(lines))


@each("tunable")
def test_parameters_that_can_change_while_a_graph_runs(subject, lines):
    assert not missing(words(lines), getattr(nano_plugins, subject).tunable)


@each("keys")
def test_keys_of_config_and_stats(subject, lines, model):
    model.generate("Hello", max_new_tokens=2, streaming=False)
    assert not missing(words(lines), getattr(model, subject))


def flags(command):
    """Yields the flags of a command of `nano-edge`, or of a module that `python -m` runs."""
    ours = entry_points(group="nano.commands")
    module = ours[command].load() if command in ours.names else import_module(command)
    for action in make_parser(module, command)._actions:
        values = {0: "", None: " X", 2: " X X", "?": " [X]", "+": " X...", "*": " [X...]"}[action.nargs]
        repeats = " (repeatable)" if isinstance(action, argparse._AppendAction) else ""
        required = " (required)" if action.required else ""
        default = "" if action.nargs == 0 or action.default is None else f" = {action.default!r}"
        for name in action.option_strings or [f"<{action.dest}>"]:
            yield f"{name}{values}{repeats}{required}{default}"


@each("flags")
def test_flags(subject, lines):
    assert not missing(lines, flags(subject))


def test_every_command_is_pinned():
    assert not missing(entry_points(group="nano.commands").names, PINS["flags"])


def test_graph_files_know_the_nodes_by_their_python_names():
    names = [line.partition("(")[0] for line in PINS["python"]["nano_plugins"]]
    nodes = entry_points(group="nano.nodes")
    assert missing(names, nodes.names) == ["Reset", "RosTool"]
    assert all(nodes[name].load() is getattr(nano_plugins, name) for name in nodes.names & set(names))


@pytest.fixture(scope="module")
def server(model, clip, tiny_vlm_folder, tiny_clip_folder):
    """Runs the default graph. `model` and `clip` have built its bundles."""
    with serving("--model", tiny_vlm_folder, "--embedding-model", tiny_clip_folder) as server:
        yield server


def test_routes(server):
    name = server.request("/v1/models")[1]["data"][0]["id"]

    def exists(line):
        method, path = line.replace("{name:path}", name).split()
        if method == "WS":
            with connect(f"ws://127.0.0.1:{server.port}{path}", proxy=None):
                return True
        return server.request(path, {} if method == "POST" else None)[0] not in (404, 405)

    absent = [f"GET /{MADE_UP}", "POST /metrics"]
    assert [line for line in PINS["server"]["routes"] + absent if not exists(line)] == absent


@each("body")
def test_the_parameters_of_the_openai_api(subject, lines, server):
    kind, required = {
        "/v1/chat/completions": (ChatBody, {"messages": [{"role": "user", "content": "Hello"}]}),
        "/v1/completions": (CompletionBody, {"prompt": "Hello"}),
        "/v1/embeddings": (EmbeddingBody, {"input": "Hello"}),
    }[subject]

    def is_read(name):
        """Sends a value that no parameter takes. One that is unknown or only ignored does not blame the value."""
        status, answer = server.request(subject, {"model": "any"} | required | {name: [[[0.5]]]})
        error = answer.get("error", {})
        blames_value = error.get("code") not in ("unknown_parameter", "unsupported_parameter")
        return status == 400 and blames_value and re.match(rf"{name}\b", error["param"])

    names = [line.partition(" = ")[0] for line in lines]
    assert [name for name in [*names, MADE_UP] if not is_read(name)] == [MADE_UP]
    # A response does not show every default, so these come from the class that reads the body.
    defaults = pinned_defaults(lines)
    assert {name: kind.model_fields[name].default for name in defaults} == defaults


@pytest.mark.parametrize("line", PINS["server"]["requests"])
def test_websocket_requests(server, line):
    name, parameters = split_call(line)
    pinned = inspect.signature(eval(f"lambda {parameters}: None")).parameters.values()
    examples = {"topics": [], "images": [], "parameters": {}, "settings": {}, "was": {}, "speak": False}
    examples |= {"armed": True, "mark": "right", "since": 0, "until": 0, "frame": 0, "seconds": 0, "played": 0}
    every = {key.name: examples.get(key.name, "x") for key in pinned}
    required = {key.name: every[key.name] for key in pinned if key.default is key.empty}
    defaults = {key.name: key.default for key in pinned if key.default is not key.empty}

    def fits(keys):
        with server.socket() as websocket:
            message = websocket.outcome(websocket.send(name, **keys)).get("message", "")
        return not re.search("Unknown message type|Unexpected keyword|Missing required|Input should be", message)

    assert fits(every) and fits(required) and fits(required | defaults)
    assert not fits(every | {MADE_UP: 1})


def test_metrics_and_their_labels(server):
    server.request("/healthz")
    found = set()
    for family in text_string_to_metric_families(server.request("/metrics")[1].decode()):
        for sample in family.samples:
            assert family.type == ("counter" if sample.name.endswith("_total") else "gauge")
            found.add(f"{sample.name}({', '.join(sorted(sample.labels))})")
    assert not missing(PINS["server"]["metrics"], found)


def test_the_versions_of_what_is_written(model, clip, server, nano_home, tmp_path):
    manifests = [json.loads(path.read_bytes()) for path in nano_home.glob("bundles/tiny-vlm-*/nano-bundle.json")]
    history = ChatHistory(model)
    history.append("user", "Hello")
    history.save(tmp_path / "chat.json", cache=True)
    chat = json.loads((tmp_path / "chat.json").read_bytes())
    ImageIndex(tmp_path, clip).close()
    with closing(sqlite3.connect(tmp_path / "index.sqlite")) as database:
        (index_version,) = database.execute("PRAGMA user_version").fetchone()
    with server.socket() as websocket:
        status = websocket.expect("status")
    (tmp_path / "graph.yaml").write_text("nodes: {user: {type: UserPrompt}}")
    with pytest.raises(NanoError, match=r"must say: version: \d+") as refusal:
        load_graph(tmp_path / "graph.yaml")

    assert pinned_defaults(PINS["constants"]["formats"]) == {
        "default quantization": model.config.quant,
        "bundle version": manifests[0]["format"],
        "chat format": chat["format"],
        "chat version": chat["version"],
        "first line of a chat's cache": (tmp_path / "chat.json.kv").read_bytes().splitlines(keepends=True)[0],
        "graph file version": int(re.search(r"version: (\d+)", str(refusal.value))[1]),
        "image index version": index_version,
        "websocket protocol": status["protocol"],
    }
