"""Imports point down the table in docs/architecture.md, and form no circle.

Imports inside functions and under TYPE_CHECKING count like any other.
"""

import ast
from collections import deque
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
PACKAGES = ("nano", "compat/nano_llm", "plugins/nano_plugins", "vision/nano_vision")
_CORE = """cli server graph chat speech model backends decoding scheduler prompt builder engines runtime cache kernels
weights architectures media device"""
LAYERS = ["nano_llm", "nano_plugins", "nano_vision", *(f"nano.{package}" for package in _CORE.split())]
# What `python -m` runs, and the first release's import paths. They may import any layer, and none may import them.
FRONTS = ("nano.__main__", "nano.completion", "nano.chat.__main__", "nano.generation", "nano.chat.tool")


def is_within(module, *packages):
    return any(f"{module}.".startswith(f"{package}.") for package in packages)


def read_imports(root):
    """Returns the modules that each module under `root` imports."""
    paths = {}
    for package in PACKAGES:
        for path in (root / package).rglob("*.py"):
            parts = path.relative_to((root / package).parent).with_suffix("").parts
            paths[".".join(parts).removesuffix(".__init__")] = path
    return {module: set(imported_by(path, paths)) for module, path in paths.items()}


def imported_by(path, modules):
    """Yields the modules that a file imports. `from a import b` counts as `a.b` if that is a module, or else `a`."""
    for node in ast.walk(ast.parse(path.read_bytes())):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            assert not node.level, f"{path} has a relative import"
            for alias in node.names:
                submodule = f"{node.module}.{alias.name}"
                yield submodule if submodule in modules else node.module


def depth(module):
    """Returns a module's row in the table. Loose modules, such as `nano.errors`, lie below the last row."""
    if is_within(module, *FRONTS):
        return -1
    if module == "nano":  # it gathers the public names, of which the graph's are the highest
        return LAYERS.index("nano.graph")
    return next((row for row, layer in enumerate(LAYERS) if is_within(module, layer)), len(LAYERS))


def upward_imports(imports):
    return sorted(
        f"{module} -> {name}" for module in imports for name in imports[module] if depth(name) < depth(module)
    )


def shortest_chain(imports, start, is_goal):
    """Returns the shortest chain of imports from `start` to a module for which `is_goal` holds, or None."""
    queue = deque([[start]])
    seen = set()
    while queue:
        chain = queue.popleft()
        for name in sorted(imports.get(chain[-1], set()) - seen):
            if is_goal(name):
                return [*chain, name]
            seen.add(name)
            queue.append([*chain, name])
    return None


def circles(imports):
    """Returns the shortest circle through each module that is in one."""
    found = {}
    for module in sorted(imports):
        if chain := shortest_chain(imports, module, lambda name, module=module: name == module):
            found.setdefault(frozenset(chain), " -> ".join(chain))
    return list(found.values())


def camera_chains_to_graphs(imports):
    cameras = sorted(module for module in imports if is_within(module, "nano_vision"))
    chains = [shortest_chain(imports, module, lambda name: is_within(name, "nano.graph")) for module in cameras]
    return [" -> ".join(chain) for chain in chains if chain]


@pytest.fixture(scope="module")
def imports():
    found = read_imports(ROOT)
    assert sum(map(len, found.values())) > 1000
    return found


def test_every_package_has_a_layer():
    packages = {f"nano.{path.parent.name}" for path in ROOT.glob("nano/*/*.py")}
    assert packages <= {*LAYERS, *FRONTS}


def test_no_import_points_up(imports):
    assert upward_imports(imports) == []


def test_imports_form_no_circle(imports):
    assert circles(imports) == []


def test_cameras_know_nothing_of_graphs(imports):
    assert camera_chains_to_graphs(imports) == []


def test_only_the_kernels_import_tvm(imports):
    importers = [module for module, names in imports.items() if any(is_within(name, "tvm") for name in names)]
    assert importers and all(is_within(module, "nano.kernels") for module in importers)


@pytest.fixture
def planted(tmp_path):
    """Returns the imports of a small, clean project to which some files are added."""

    def read(files):
        clean = {
            "nano/__init__.py": "from nano.graph import Plugin",
            "nano/errors.py": "import difflib",
            "nano/graph/__init__.py": "from nano.graph.plugin import Plugin",
            "nano/graph/plugin.py": "from nano import errors",
            "nano/cli/flags.py": "from nano import Plugin",
            "vision/nano_vision/frame.py": "from nano import errors\nfrom nano.errors import InputError",
        }
        for name, source in (clean | files).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(source)
        return read_imports(tmp_path)

    return read


def test_the_checks_pass_a_clean_project(planted):
    imports = planted({})
    assert upward_imports(imports) == circles(imports) == camera_chains_to_graphs(imports) == []


@pytest.mark.parametrize(
    ("source", "chain"),
    [
        ("from nano import Plugin", "nano -> nano.graph"),
        ("from nano import errors, Plugin", "nano -> nano.graph"),
        ("import nano", "nano -> nano.graph"),
        ("from nano import graph", "nano.graph"),
        ("def later():\n    import nano.graph.plugin", "nano.graph.plugin"),
        ("from nano.cli.flags import DEFAULT", "nano.cli.flags -> nano -> nano.graph"),
    ],
)
def test_a_camera_that_imports_the_graph_is_caught(planted, source, chain):
    imports = planted({"vision/nano_vision/gate.py": source})
    assert camera_chains_to_graphs(imports) == [f"nano_vision.gate -> {chain}"]


@pytest.mark.parametrize(
    ("file", "source", "found"),
    [
        ("nano/cache/pages.py", "from nano import Plugin", "nano.cache.pages -> nano"),
        ("nano/cache/__init__.py", "from nano import graph", "nano.cache -> nano.graph"),
        ("nano/files.py", "import nano.device.board", "nano.files -> nano.device.board"),
        ("nano/cli/run.py", "import nano.generation.options", "nano.cli.run -> nano.generation.options"),
    ],
)
def test_an_upward_import_is_caught(planted, file, source, found):
    assert upward_imports(planted({file: source})) == [found]


@pytest.mark.parametrize(
    "source",
    [
        "from nano.chat import a",
        "if TYPE_CHECKING:\n    from nano.chat.a import A",
        "class C:\n    def later(self):\n        import nano.chat.a",
    ],
)
def test_a_circle_is_caught(planted, source):
    files = {"nano/chat/a.py": "import nano.chat.b", "nano/chat/b.py": "import nano.chat.c", "nano/chat/c.py": source}
    assert circles(planted(files)) == ["nano.chat.a -> nano.chat.b -> nano.chat.c -> nano.chat.a"]


def test_a_circle_through_a_package_is_caught(planted):
    imports = planted({"nano/graph/plugin.py": "from nano.graph import Agent"})
    assert circles(imports) == ["nano.graph -> nano.graph.plugin -> nano.graph"]
