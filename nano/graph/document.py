"""Reads YAML or JSON into values that remember where in the text they are."""

import json
import logging
import re
import warnings
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from ruamel.yaml import YAML
from ruamel.yaml.error import YAMLError, YAMLWarning
from ruamel.yaml.nodes import MappingNode, Node, SequenceNode
from ruamel.yaml.scanner import Scanner

from nano.errors import InputError
from nano.files import read_text
from nano.nesting import MAX_DEPTH

logger = logging.getLogger(__name__)

MAX_BYTES = 1_000_000
_JSON_SCALAR = re.compile(r"true|false|null|-?(0|[1-9]\d*)(\.\d+)?(e[-+]?\d+)?", re.IGNORECASE)
_JSON_PUNCTUATION = re.compile(r"[ \t\r\n,:]*")
_SURROGATE = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Item:
    """A value of a document, and its place."""

    line: int
    """The line to name in a message. For a mapping's value, it is the key's."""
    value: Any
    """A scalar, a list of Items, or a dict of them."""
    start: int = 0
    end: int = 0
    """Where the value's text starts and ends, without the comments and blank lines that follow it."""
    is_block: bool = False
    """Whether it is a YAML list or mapping that is laid out by indentation, and not within brackets."""
    column: int = 0
    key: "Item | None" = field(default=None, repr=False)

    @property
    def members(self) -> list["Item"]:
        if isinstance(self.value, dict):
            return list(self.value.values())
        return self.value if isinstance(self.value, list) else []

    def plain(self) -> Any:
        """Returns the value as plain lists, dicts and scalars."""
        if isinstance(self.value, dict):
            return {key: item.plain() for key, item in self.value.items()}
        if isinstance(self.value, list):
            return [item.plain() for item in self.value]
        return self.value


def _check_depth(depth: int, path: Path, line: int) -> None:
    if depth > MAX_DEPTH:
        raise InputError(f"{path}:{line}: This is nested more than {MAX_DEPTH} levels deep.")


def _add_member(members: dict[str, Item], key: Item, value: Item, path: Path) -> None:
    if key.value in members:
        raise InputError(f"{path}:{key.line}: {key.value!r} is given twice.")
    members[key.value] = replace(value, line=key.line, key=key)


def _whole_characters(text: str) -> str:
    """Joins the surrogate pairs with which JSON escapes an emoji, and marks a half that has no partner."""
    if not _SURROGATE.search(text):
        return text
    return _SURROGATE.sub("\N{REPLACEMENT CHARACTER}", json.loads(json.dumps(text)))


class _Scanner(Scanner):
    """Ends a bare key at its colon in `{choices:[yes, no]}`, as YAML's specification says. ruamel.yaml would not."""

    def fetch_flow_collection_start(self, *args: Any, **keywords: Any) -> None:
        if self.flow_level > 2 * MAX_DEPTH:  # Each further level would slow the scanning of every token.
            raise RecursionError
        super().fetch_flow_collection_start(*args, **keywords)

    def scan_plain(self) -> Any:
        if not self.flow_level or self.reader.peek() == ":":  # A word must not end before its first character.
            return super().scan_plain()
        peek = self.reader.peek

        def peek_with_space_after_colon(index: int = 0) -> Any:
            character = peek(index)
            return " " if index and character in ",[]{}" and peek(index - 1) == ":" else character

        self.reader.peek = peek_with_space_after_colon
        try:
            return super().scan_plain()
        finally:
            del self.reader.peek


class _YamlReader:
    """Turns ruamel.yaml's nodes into Items."""

    def __init__(self, text: str, path: Path) -> None:
        self._text = text
        self._path = path
        self._seen: set[int] = set()

    def read(self) -> Item:
        parser = YAML(typ="base", pure=True)
        parser.Scanner = _Scanner
        try:
            with warnings.catch_warnings():
                warnings.simplefilter("ignore", YAMLWarning)  # These quote the line, as the errors do.
                root = parser.compose(self._text)
        except YAMLError as cause:  # Its own text quotes the line, and with it any password.
            mark = getattr(cause, "problem_mark", None)
            problem = str(getattr(cause, "problem", "it holds a control character"))
            if "alias" in problem or "tag handle" in problem:  # These quote the value, which may be a password.
                problem = "a value that starts with *, & or ! needs quotes"
            line = mark.line + 1 if mark else 1
            raise InputError(f"{self._path}:{line}: This is not valid YAML or JSON: {problem}.") from None
        except (AssertionError, ValueError, OverflowError):  # It raises these for a bad %YAML line or \U escape.
            raise InputError(f"{self._path}:1: This is not valid YAML or JSON.") from None
        return self._item(root, 1, 1) if root else Item(1, None)

    def _item(self, node: Node, depth: int, line: int) -> Item:
        _check_depth(depth, self._path, line)
        if id(node) in self._seen:
            raise InputError(f"{self._path}:{line}: This uses a YAML alias. Write it out.")
        self._seen.add(id(node))
        if isinstance(node, SequenceNode):
            value: Any = [self._item(member, depth + 1, member.start_mark.line + 1) for member in node.value]
        elif isinstance(node, MappingNode):
            value = self._mapping(node, depth)
        else:
            return self._placed(node, line, self._scalar(node))
        item = self._placed(node, line, value)
        if node.flow_style or not item.members:
            return item
        # The library ends a block where the next thing starts, which takes in blank lines and comments.
        return replace(item, is_block=True, end=item.members[-1].end)

    def _mapping(self, node: MappingNode, depth: int) -> dict[str, Item]:
        members: dict[str, Item] = {}
        for key_node, value_node in node.value:
            line = key_node.start_mark.line + 1
            if not isinstance(key_node.value, str):
                raise InputError(f"{self._path}:{line}: A key must be text.")
            key = self._placed(key_node, line, _whole_characters(key_node.value))
            value = self._item(value_node, depth + 1, line)
            if value.start == value.end:  # The value is left out, so it lies just after the colon.
                colon = re.compile(r"([ \t]*:)?").match(self._text, key.end)
                assert colon
                value = replace(value, start=colon.end(), end=colon.end())
            _add_member(members, key, value, self._path)
        return members

    @staticmethod
    def _scalar(node: Any) -> Any:
        """Only JSON's scalars count, because YAML's would make the answers yes and no into booleans."""
        text = node.value or "null"
        if not node.style and _JSON_SCALAR.fullmatch(text):
            return json.loads(text.lower())
        return _whole_characters(node.value)

    def _placed(self, node: Node, line: int, value: Any) -> Item:
        start = node.start_mark.index
        end = start + len(self._text[start : node.end_mark.index].rstrip())
        return Item(line, value, start, end, column=node.start_mark.column)


class _JsonReader:
    """Finds the place of each value in text that the json module has accepted."""

    def __init__(self, text: str, path: Path) -> None:
        self._text = text
        self._path = path
        self._decoder = json.JSONDecoder(parse_constant=str)
        self._position = 0
        self._line = 1

    def read(self, depth: int = 1) -> Item:
        opening = self._next_character()
        start = self._position
        line = self._line
        _check_depth(depth, self._path, line)
        value: Any
        if opening == "[":
            value = []
            self._position += 1
            while self._next_character() != "]":
                value.append(self.read(depth + 1))
            self._position += 1
        elif opening == "{":
            value = {}
            self._position += 1
            while self._next_character() != "}":
                key = self.read(depth)
                _add_member(value, key, self.read(depth + 1), self._path)
            self._position += 1
        else:
            value, self._position = self._decoder.raw_decode(self._text, start)
            value = _whole_characters(value) if isinstance(value, str) else value
        return Item(line, value, start, self._position)

    def _next_character(self) -> str:
        skipped = _JSON_PUNCTUATION.match(self._text, self._position)
        assert skipped
        self._line += skipped[0].count("\n")
        self._position = skipped.end()
        return self._text[self._position]


def _parse_json(text: str, path: Path) -> Item:
    """A .json file may also have comments or trailing commas, which are read as YAML reads them."""
    try:
        json.loads(text)
    except json.JSONDecodeError as cause:
        mistake = f"{path}:{cause.lineno}: This is not valid JSON: {cause.msg}."
    else:
        return _JsonReader(text, path).read()
    try:
        root = _YamlReader(text.replace("\t", " "), path).read()
    except InputError:
        raise InputError(mistake) from None
    logger.warning("%s It is read as YAML.", mistake)
    return root


def _check_size(size: int, path: Path) -> None:
    if size > MAX_BYTES:
        raise InputError(f"{path} is over {MAX_BYTES // 10**6} MB.")


def parse_document(text: str, path: Path) -> Item:
    """Parses JSON if the path ends in .json, and otherwise YAML."""
    _check_size(len(text.encode()), path)
    try:
        return _parse_json(text, path) if path.suffix.lower() == ".json" else _YamlReader(text, path).read()
    except RecursionError:
        raise InputError(f"{path} is nested more than {MAX_DEPTH} levels deep.") from None
    except InputError:
        raise
    except ValueError:  # Python refuses to convert thousands of digits.
        raise InputError(f"{path} holds a number that is too long.") from None


def read_document(path: Path) -> Item:
    if path.is_file():
        _check_size(path.stat().st_size, path)
    return parse_document(read_text(path), path)
