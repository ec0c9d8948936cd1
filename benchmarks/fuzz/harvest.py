"""Gathers seeds and keywords from the repository's own source, tests and manual, so that they keep up with it."""

import ast
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).parents[2]


def _nodes(patterns: tuple[str, ...]) -> Iterator[ast.AST]:
    for pattern in patterns:
        paths = sorted(ROOT.glob(pattern))
        assert paths, f"Nothing matches {pattern}."
        for path in paths:
            yield from ast.walk(ast.parse(path.read_text()))


def strings(*patterns: str) -> list[str]:
    """Returns the string literals in the Python files that match."""
    found = {node.value for node in _nodes(patterns) if isinstance(node, ast.Constant) and isinstance(node.value, str)}
    return sorted(text for text in found if not re.search("[\ud800-\udfff]", text))


def keywords(*patterns: str) -> list[str]:
    return [text for text in strings(*patterns) if re.fullmatch(r"\S{1,30}", text)]


def dicts(*patterns: str) -> Iterator[dict[Any, Any]]:
    """Yields the dicts that are written out in full in the Python files that match."""
    for node in _nodes(patterns):
        if isinstance(node, ast.Dict):
            try:
                yield ast.literal_eval(node)
            except (ValueError, TypeError):
                continue


def manual_blocks(language: str) -> list[str]:
    """Returns the manual's examples in a language."""
    pages = [path.read_text() for path in sorted(ROOT.glob("docs/*.md"))]
    return [block for page in pages for block in re.findall(rf"```{language}\n(.*?)```", page, re.DOTALL)]
