"""Imports point one way: down the table in docs/architecture.md."""

import ast
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
_CORE = """cli server graph chat model generation backends decoding scheduler prompt builder engines runtime cache
kernels weights architectures media device"""
LAYERS = ["nano_llm", "nano_plugins", "nano_vision", *(f"nano.{package}" for package in _CORE.split())]
ENTRY_POINTS = {"nano.__init__", "nano.__main__", "nano.completion", "nano.chat.__main__"}
SOURCES = {
    ".".join(path.relative_to(ROOT / folder).with_suffix("").parts): path
    for folder, package in (
        ("", "nano"),
        ("compat", "nano_llm"),
        ("plugins", "nano_plugins"),
        ("vision", "nano_vision"),
    )
    for path in (ROOT / folder / package).rglob("*.py")
}


def depth(module):
    """`nano` itself gathers the public names. Its loose modules, such as `nano.errors`, lie below all the layers."""
    module = "nano.graph" if module == "nano" else module
    return next((n for n, layer in enumerate(LAYERS) if f"{module}.".startswith(f"{layer}.")), len(LAYERS))


def imports(path):
    for node in ast.walk(ast.parse(path.read_text())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            packages = {f"{node.module}.{alias.name}" for alias in node.names} & set(LAYERS)
            yield from packages or [node.module]


@pytest.fixture(scope="module")
def edges():
    return [(module, name) for module, path in SOURCES.items() if module not in ENTRY_POINTS for name in imports(path)]


def test_no_import_points_up(edges):
    assert len(edges) > 1000
    assert [(module, name) for module, name in edges if depth(name) < depth(module)] == []


def test_cameras_know_nothing_of_graphs(edges):
    assert [edge for edge in edges if edge[0].startswith("nano_vision") and edge[1].startswith("nano.graph")] == []


def test_only_the_kernels_import_tvm(edges):
    assert {module.split(".")[1] for module, name in edges if name.partition(".")[0] == "tvm"} == {"kernels"}
