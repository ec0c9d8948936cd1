"""Reads a graph file and makes its nodes, without starting them. It then saves a parameter, unchanged and changed."""

import inspect
import json
import random
import re
import zlib
from importlib.metadata import entry_points
from pathlib import Path
from typing import Any

import yaml

from benchmarks.fuzz import harvest
from benchmarks.fuzz.confinement import ENVIRONMENT, SECRET
from benchmarks.fuzz.mutation import Mutator
from benchmarks.fuzz.oracles import expect, may_refuse
from nano.errors import InputError
from nano.graph.document import read_document
from nano.graph.editing import save_parameters
from nano.graph.environment import substitute
from nano.graph.file import GraphFile
from nano.model.options import LoadOptions

_NODES = {entry.name: entry.load() for entry in entry_points(group="nano.nodes")}
_PARAMETERS = {name: [*inspect.signature(kind).parameters, *kind.keyword_options] for name, kind in _NODES.items()}
WORDS = sorted(
    {
        *_NODES,
        *(name for names in _PARAMETERS.values() for name in names),
        *inspect.signature(LoadOptions).parameters,
        *harvest.keywords("nano/graph/file.py", "nano/graph/edge.py", "plugins/nano_plugins/nodes/*.py"),
        *(f"${{{name}}}" for name in ENVIRONMENT),
        *(f"\npassword: {sign}{SECRET}!\n" for sign in "*&!@%`|>[{'"),
        *(" -> ", "$${A}", "&a ", "*a", "!!str ", "? ", "- ", "|\n", ">-\n", "---\n", " # note\n", "%YAML 1.1\n"),
        *("1GB", "a:B", "http://host.invalid/a", "mqtt://host.invalid", "gst:a", "a.mp4", "graph.json"),
    }
)
_NEEDED = {
    **dict.fromkeys(("prompts", "folder", "topic", "template", "words"), "a"),
    "video_input": "rtsp://host.invalid",
    "video_output": "a.mp4",
    "url": "http://host.invalid",
    "broker": "host.invalid",
    "labels": "[a, b]",
    "rate": "1",
}
"""Values with which each kind of node can be made."""
_NEW_VALUES = ("a: b # c", "${SECRET}", "two\nlines", "yes", "1", 2, 0.5, None, [], ["a", "é"], {"a": {"b": [True]}})


def seeds() -> list[bytes]:
    files = [*harvest.ROOT.glob("examples/*.yaml"), harvest.ROOT / "tests/data/release-0.1/graph.yaml"]
    texts = [path.read_text() for path in files] + harvest.manual_blocks("yaml")
    texts = [re.sub(r"\$\{\w*(CAMERA|PHOTOS)\}", "${CAMERA}", text) for text in texts]
    texts = [re.sub(r"\$\{\w*HOOK\}", "http://host.invalid/${SECRET}", text) for text in texts]
    for kind, parameters in _PARAMETERS.items():
        needed = "".join(f", {name}: {_NEEDED[name]}" for name in parameters if name in _NEEDED)
        nodes = f"nodes:\n  a: {{type: BrowserCamera}}\n  b: {{type: {kind}{needed}}}\n"
        texts.append(f"version: 1\n{nodes}edges: [{'' if kind.endswith(('Source', 'Prompt')) else 'a -> b'}]\n")
    texts += [json.dumps(yaml.safe_load(text), indent=1) for text in texts]
    for text in harvest.strings("tests/graph/*.py"):
        if text.startswith("    p:"):
            texts.append(f"version: 1\nnodes:\n  ask:\n    type: FrameQuery\n{text}".replace("WHO", "SECRET"))
        elif "nodes" in text and "\n" in text:
            texts.append(text)
    return [text.encode() for text in texts]


def _change_a_node(graph: Any, mutator: Mutator) -> None:
    """Adds a node with an edge to it, or sets a parameter that a node really has."""
    choose = mutator.random.choice
    name = choose(list(graph["nodes"]))
    if mutator.random.random() < 0.2:
        kind = choose(list(_NODES))
        graph["edges"].append(f"{name} -> {kind.lower()}")
        name = kind.lower()
        graph["nodes"][name] = {"type": kind}
    node = graph["nodes"][name]
    parameter = choose(_PARAMETERS[node["type"]])
    if parameter == "load":
        node["load"] = {choose(list(inspect.signature(LoadOptions).parameters)): mutator.new_value()}
    elif mutator.random.random() < 0.15:
        node[parameter] = f"${{{choose(list(ENVIRONMENT))}}}"
    else:
        node[parameter] = mutator.value(node.get(parameter, mutator.new_value()))


def mutate(data: bytes, mutator: Mutator) -> bytes:
    choose = mutator.random.choice
    if mutator.random.random() < 0.25:  # This keeps the comments and the layout.
        return mutator.text(data.decode()).encode()
    try:
        graph = json.loads(data) if data.startswith(b"{") else yaml.safe_load(data.replace(b"*", b""))
        if mutator.random.random() < 0.6:
            _change_a_node(graph, mutator)
        else:
            graph = mutator.value(graph)
        if mutator.random.random() < 0.6:
            return json.dumps(graph, indent=choose((None, 1))).encode()
        return yaml.safe_dump(graph, default_flow_style=choose((None, False)), sort_keys=False).encode()
    except (yaml.YAMLError, LookupError, TypeError, AttributeError, OverflowError) as cause:
        raise ValueError("It is not a graph.") from cause


def _check_json(data: bytes, document: Any) -> None:
    try:
        expected = json.dumps(json.loads(data, parse_constant=str), ensure_ascii=False).encode()
    except ValueError:  # It is YAML, or has half of a surrogate pair, which nano replaces.
        return
    expect(json.dumps(document, ensure_ascii=False).encode() == expected, "JSON is read otherwise than by json")


def _check_saving(path: Path, data: bytes, document: Any) -> None:
    nodes = document.get("nodes") if isinstance(document, dict) else None
    if not isinstance(nodes, dict):
        return
    places = [(name, key) for name, node in nodes.items() if isinstance(node, dict) for key in node]
    if not places:
        return
    choose = random.Random(zlib.crc32(data)).choice
    name, key = choose(places)
    old = substitute(nodes[name][key])
    save_parameters(path, {name: {key: old}})
    expect(path.read_bytes() == data, "Saving a value as it is changes the file", path.read_bytes())

    new = choose(_NEW_VALUES)
    if isinstance(old, list):
        new = choose((new, [*old, new], [new, *old], old[1:], old[::-1]))
    key = choose((key, key, "added"))
    save_parameters(path, {name: {key: new}})
    saved = read_document(path).plain()
    written = substitute(saved["nodes"][name].pop(key, "absent"))
    nodes[name].pop(key, None)
    expect(written == new or written == str(new), "A saved value is read back as another", path.read_bytes())
    expect(saved == document, "Saving one value changes another", path.read_bytes())


def check(data: bytes) -> None:
    path = Path("graph.json" if data.startswith(b"{") else "graph.yaml")
    path.write_bytes(data)
    secrets = [] if b"hunter" in data else [SECRET]
    with may_refuse(secrets):
        try:
            GraphFile(path)
        except InputError as error:
            is_quoted = SECRET in str(error).partition("is not valid")[2].partition("\n")[0]
            expect(not is_quoted, "A mistake of syntax shows a password", error)
            raise
    if path.suffix == ".yaml" and zlib.crc32(data) % 3:  # Saving parses six more times, and YAML is slow.
        return
    with may_refuse(secrets):
        document = read_document(path).plain()
        if path.suffix == ".json":
            _check_json(data, document)
        _check_saving(path, data, document)
