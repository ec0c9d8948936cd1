"""Writes changed parameters into a graph file.

The parser says where each value is, and only the text of the values that differ is replaced. To dump the whole document
again would also change the indentation, spacing and quotes of lines that nobody edited.
"""

import json
import re
from collections.abc import Mapping
from contextlib import suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from nano.errors import InputError
from nano.files import read_text, write_atomically
from nano.graph.document import Item, parse_document
from nano.graph.environment import as_written, substitute

_COMMENT = re.compile(r"[ \t]*#.*")
_PLAIN_KEY = re.compile(r"[A-Za-z_][\w.-]*", re.ASCII)


def _literal(value: Any) -> str:
    """Returns a value as JSON, which is YAML too."""
    text = json.dumps(value, ensure_ascii=False)
    return text if text.isprintable() else json.dumps(value)


def _means(written: Any, value: Any) -> bool:
    """Returns whether what the file says gives `value`, after its `${NAME}`s and the conversions of type hints."""
    if isinstance(written, dict) and isinstance(value, dict):  # The order of a schema's fields matters.
        return list(written) == list(value) and all(_means(written[key], value[key]) for key in value)
    if isinstance(written, list) and isinstance(value, list):
        return len(written) == len(value) and all(map(_means, written, value))
    if not isinstance(written, str):
        return written == value and isinstance(written, bool) == isinstance(value, bool)
    try:
        text = substitute(written)
        is_number_from_environment = text != written and type(value) in (int, float)
        return bool(float(text) == value if is_number_from_environment else text == value)
    except ValueError:  # The variable is not set, or is not a number.
        return False


def _is_table(value: Any) -> bool:
    """Returns whether a value maps names to mappings, as a node's rules do. On one line it would be hard to read."""
    return isinstance(value, dict) and bool(value) and all(isinstance(member, dict) for member in value.values())


@dataclass(frozen=True)
class _Entry:
    """The text of one member of a list or mapping, with the comments that belong to it."""

    text: str
    lines_above: tuple[str, ...] = ()
    comment: str = ""


class _Editor:
    """Works out the new text of one value in a document."""

    def __init__(self, text: str, old: Item | None) -> None:
        self._text = text
        self._variables: dict[str, str] = {}
        """The variables that the old value used. No other is ever written, so an edit cannot reach a secret."""
        with suppress(InputError):
            substitute(old.plain() if old else None, self._variables)

    def set_member(self, mapping: Item, key: str, value: Any) -> str:
        """Returns the whole document, with one member of a mapping changed or added."""
        old = mapping.value.get(key)
        if mapping.is_block and _is_table(value) and not (old and (old.plain() or self._comments_within(old))):
            start, end, text = self._start_table(mapping, key, value)
        elif old:
            start, end, text = self._edit(old, value)
        else:
            start, end, text = self._append(mapping, [self._new_entry(mapping, key, value)])
        return self._text[:start] + text + self._text[end:]

    def _start_table(self, mapping: Item, key: str, table: dict[str, Any]) -> tuple[int, int, str]:
        """Gives each entry of a member that was absent or empty a line of its own, as later ones then get too."""
        indent = f"{self._own_line_indent(mapping)}  "
        lines = "".join(f"\n{indent}{self._new_entry(mapping, *entry).text}" for entry in table.items())
        old = mapping.value.get(key)
        if old is None:
            return self._append(mapping, [_Entry(f"{key}:{lines}")])
        comment = self._comment_after(old.end)
        return old.key.end, old.end + len(comment), f":{comment}{lines}"

    def _edit(self, item: Item, value: Any) -> tuple[int, int, str]:
        """Returns the span to replace so that `item` becomes `value`, and the text to put there."""
        if _means(item.plain(), value):
            return item.start, item.start, ""
        if item.members and value and isinstance(value, type(item.value)):
            matches = self._match(item, value)
            keeps_something = any(old and _means(old.plain(), new) for _, new, old in matches)
            if keeps_something or self._comments_within(item) or isinstance(value, dict):
                return self._edit_members(item, matches)
        return self._replace(item, value)

    def _replace(self, item: Item, value: Any) -> tuple[int, int, str]:
        literal = _literal(as_written(value, self._variables))
        comments = self._comments_within(item)
        if item.key is None and not comments:
            return item.start, item.end, literal if item.end > item.start else f" {literal}"
        start = item.key.end if item.key else item.start
        separator = ": " if item.key else ""
        if not item.is_block and not comments and item.end > item.start:
            return item.start, item.end, literal
        indent = " " * (self._column(item.key.start) + 2 if item.key else self._column(item.start))
        kept = "".join(f"{comment.strip()}\n{indent}" for comment in comments)
        return start, item.end, separator + kept + literal

    def _match(self, item: Item, value: Any) -> list[tuple[str | None, Any, Item | None]]:
        """Returns each new member's key, its value, and the old member that it is the same as or an edit of."""
        if isinstance(value, dict):
            return [(key, member, item.value.get(key)) for key, member in value.items()]
        unused = dict(enumerate(item.members))
        places: list[int | None] = []
        for member in value:
            place = next((place for place, old in unused.items() if _means(old.plain(), member)), None)
            places.append(place)
            if place is not None:
                del unused[place]
        previous = -1
        for number, place in enumerate(places):
            if place is None and previous + 1 in unused:  # It stands where an old member stood.
                place = places[number] = previous + 1
                del unused[place]
            if place is not None:
                previous = place
        return [
            (None, member, None if place is None else item.members[place])
            for member, place in zip(value, places, strict=True)
        ]

    def _edit_members(self, item: Item, matches: list[tuple[str | None, Any, Item | None]]) -> tuple[int, int, str]:
        members = item.members
        keeps_order = len(matches) >= len(members) and all(
            old is member for (_, _, old), member in zip(matches, members, strict=False)
        )
        if not keeps_order:
            return self._rebuild(item, matches)
        edits = [self._edit(old, new) for _, new, old in matches if old]
        added = [self._new_entry(item, key, new) for key, new, old in matches if old is None]
        if added:
            edits.append(self._append(item, added))
        return self._combine(edits)

    def _combine(self, edits: list[tuple[int, int, str]]) -> tuple[int, int, str]:
        """Returns one edit that does the work of several, which are in order."""
        start = position = edits[0][0]
        text = ""
        for edit_start, edit_end, replacement in edits:
            text += self._text[position:edit_start] + replacement
            position = max(position, edit_end)
        return start, position, text

    def _new_entry(self, item: Item, key: str | None, value: Any) -> _Entry:
        literal = _literal(as_written(value, self._variables))
        if key is None:
            return _Entry(f"- {literal}" if item.is_block else literal)
        quotes_keys = self._text[self._entry_start(item, -1)] in "\"'"
        name = key if _PLAIN_KEY.fullmatch(key) and not quotes_keys else _literal(key)
        return _Entry(f"{name}: {literal}")

    def _append(self, item: Item, entries: list[_Entry]) -> tuple[int, int, str]:
        end = item.members[-1].end
        comment = self._comment_after(end)
        indent = self._own_line_indent(item)
        if item.is_block:
            end += len(comment)
            return end, end, "".join(f"\n{indent}{entry.text}" for entry in entries)
        if indent is None:
            return end, end, "".join(f", {entry.text}" for entry in entries)
        after = re.compile(r"([ \t]*,)?(?P<comment>[ \t]+#.*)").match(self._text, end)
        texts = f",\n{indent}".join(entry.text for entry in entries)
        if after:
            return end, after.end(), f",{after['comment']}\n{indent}{texts}"
        return end, end, f",\n{indent}{texts}"

    def _rebuild(self, item: Item, matches: list[tuple[str | None, Any, Item | None]]) -> tuple[int, int, str]:
        """Writes the members in their new order. Each takes its comments along, and lines of comment always stay."""
        old_entries = self._old_entries(item)
        matched = {id(old) for _, _, old in matches}
        by_member: dict[int, _Entry] = {}
        loose_lines: tuple[str, ...] = ()
        for member, entry in zip(item.members, old_entries, strict=True):
            loose_lines += entry.lines_above
            if id(member) in matched:
                by_member[id(member)] = replace(entry, lines_above=loose_lines)
                loose_lines = ()

        entries = []
        for key, new, old in matches:
            if old is None:
                entries.append(self._new_entry(item, key, new))
                continue
            start = self._entry_start(item, [id(member) for member in item.members].index(id(old)))
            _, _, text = self._combine([(start, start, ""), self._edit(old, new), (old.end, old.end, "")])
            entries.append(replace(by_member[id(old)], text=text))
        return self._lay_out(item, entries, loose_lines)

    def _lay_out(self, item: Item, entries: list[_Entry], loose_lines: tuple[str, ...]) -> tuple[int, int, str]:
        start = self._entry_start(item, 0)
        end = item.members[-1].end
        last_comment = re.compile(r"[ \t]*,?[ \t]+#.*" if not item.is_block else r"[ \t]+#.*").match(self._text, end)
        end = last_comment.end() if last_comment else end
        has_comments = loose_lines or any(entry.comment or entry.lines_above for entry in entries)
        if self._own_line_indent(item) is None and not has_comments:
            return start, end, ", ".join(entry.text for entry in entries)

        indent = self._own_line_indent(item) or " " * self._column(start)
        lines: list[str] = []
        for entry in entries:
            comma = "" if item.is_block or entry is entries[-1] else ","
            lines += [*entry.lines_above, indent + entry.text + comma + entry.comment]
        lines += [line for line in loose_lines if line.strip()]
        text = "\n".join(lines).lstrip()
        rest_of_line = self._text[end:].partition("\n")[0]
        ends_in_comment = entries[-1].comment or any(map(str.strip, loose_lines))
        if ends_in_comment and rest_of_line.strip():  # The closing bracket must not become part of a comment.
            text += f"\n{indent}"
        return start, end, text

    def _old_entries(self, item: Item) -> list[_Entry]:
        entries = []
        lines_above: tuple[str, ...] = ()
        for number, member in enumerate(item.members):
            if number + 1 < len(item.members):
                gap = self._text[member.end : self._entry_start(item, number + 1)]
            elif item.is_block:
                gap = self._comment_after(member.end)
            else:
                gap = self._text[member.end : item.end].partition("\n")[0]
            same_line, *other_lines = gap.split("\n")
            comment = _COMMENT.search(same_line)
            entries.append(_Entry("", lines_above, comment[0] if comment else ""))
            lines_above = tuple(line for line in other_lines[:-1] if not line.strip() or _COMMENT.fullmatch(line))
        return entries

    def _entry_start(self, item: Item, number: int) -> int:
        """Returns where a member's key or dash is."""
        member = item.members[number]
        if member.key:
            return member.key.start
        if not item.is_block:
            return member.start
        dashes = re.finditer(r"^[ -]*?(-)(?=[ \t]*(#.*)?$)", self._text[: member.start], re.MULTILINE)
        return max(dash.start(1) for dash in dashes)

    def _own_line_indent(self, item: Item) -> str | None:
        """Returns the indentation of the members, or None if they share their lines within brackets."""
        start = self._entry_start(item, -1)
        before = self._text[start - self._column(start) : start]
        if item.is_block:
            return " " * len(before)
        return None if before.strip() else before

    def _column(self, position: int) -> int:
        return position - (self._text.rfind("\n", 0, position) + 1)

    def _comment_after(self, position: int) -> str:
        comment = _COMMENT.match(self._text, position)
        return comment[0] if comment else ""

    def _comments_within(self, item: Item) -> list[str]:
        """Returns the comments from a value's key to its end."""
        gaps = []
        position = item.key.end if item.key else item.start
        for start, end in _scalar_spans(item):
            gaps.append(self._text[position:start])
            position = end
        gaps.append(self._text[position : item.end])
        return [comment for gap in gaps for comment in _COMMENT.findall(gap)]


def _scalar_spans(item: Item) -> list[tuple[int, int]]:
    if not isinstance(item.value, dict | list):
        return [(item.start, item.end)]
    spans = []
    for member in item.members:
        if member.key:
            spans.append((member.key.start, member.key.end))
        spans += _scalar_spans(member)
    return spans


def _node_in(root: Item, name: str, path: Path) -> Item:
    item = root
    for key in ("nodes", name):
        if not isinstance(item.value, dict) or key not in item.value:
            break
        item = item.value[key]
    else:
        if isinstance(item.value, dict) and item.value:
            return item
    raise InputError(f"{path.name} no longer has the nodes that were changed, so nothing was saved.")


def _set_parameter(text: str, path: Path, name: str, parameter: str, value: Any) -> str:
    """Returns the document with one parameter set, after reading it back to check that nothing else has changed."""
    root = parse_document(text, path)
    node = _node_in(root, name, path)
    edited = _Editor(text, node.value.get(parameter)).set_member(node, parameter, value)
    with suppress(InputError, KeyError, TypeError):
        before = root.plain()
        after = parse_document(edited, path).plain()
        before["nodes"][name].pop(parameter, None)
        written = after["nodes"][name].pop(parameter)
        if after == before and _means(written, value):
            return edited
    raise InputError(
        f"{path.name} is laid out in a way that nano cannot edit, so nothing was saved. Change {parameter} of {name} "
        "in the file itself."
    )


def _encoded_like(original: bytes, text: str) -> bytes:
    """Returns the text in the file's own encoding and line endings."""
    encoding = json.detect_encoding(original)
    if "\r\n" in original.decode(encoding):
        text = text.replace("\n", "\r\n")
    return text.encode(encoding)


def save_parameters(path: Path, changes: Mapping[str, Mapping[str, Any]]) -> None:
    """Writes into the file as it is now, so that edits made by hand since it was loaded are kept."""
    original = text = read_text(path)
    for name, parameters in changes.items():
        for parameter, value in parameters.items():
            text = _set_parameter(text, path, name, parameter, value)
    if text != original:
        write_atomically(path, _encoded_like(path.read_bytes(), text))


def save_entries(path: Path, name: str, parameter: str, before: Mapping[str, Any], after: Mapping[str, Any]) -> None:
    """Writes the difference between two values of a mapping into the file. Its other entries stay as they are there."""
    written = _node_in(parse_document(read_text(path), path), name, path).plain().get(parameter)
    entries = substitute(written) if isinstance(written, dict) else {}
    for key in before.keys() - after.keys():
        entries.pop(key, None)
    entries |= {key: value for key, value in after.items() if key not in before or before[key] != value}
    save_parameters(path, {name: {parameter: entries}})
