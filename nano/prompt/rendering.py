"""A conversation as rows. The tokens are those of transformers, except that a message's text stays text."""

import itertools
import re
import secrets
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import Any, NamedTuple

from nano.backends.vision import PictureEncoder
from nano.errors import InputError
from nano.media.pictures import Picture
from nano.prompt.call_text import call_ids
from nano.prompt.rows import Rows
from nano.prompt.templates import Template, Tools, Turns
from nano.prompt.tokenizer import Tokenizer


class Part(NamedTuple):
    """Neighbouring parts with the same role make one turn."""

    role: str
    content: str | Picture | Rows
    tool_calls: Sequence[dict[str, Any]] = ()
    detail: str | None = None
    """For a picture, in place of the model's `image_detail`."""
    reasoning: str = ""
    """The thinking that came before an assistant's text. The template decides whether the model sees it again."""


def _groups(parts: Sequence[Part], with_tools: bool) -> Iterator[tuple[str, list[Part]]]:
    """The parts of each turn. A tool template expects a turn for each result."""
    for role, members in itertools.groupby(parts, lambda part: part.role):
        if with_tools and role == "tool":
            yield from ((role, [member]) for member in members)
        else:
            yield role, list(members)


def _with_call_ids(turns: Turns) -> Turns:
    """Gives each call an id, and each result that of its call. Mistral's and Gemma 4's templates need them."""
    ids = call_ids()
    unanswered: list[str] = []
    for turn in turns:
        if turn["role"] == "tool":
            turn["tool_call_id"] = unanswered.pop(0) if unanswered else next(ids)
        elif "tool_calls" in turn:
            turn["tool_calls"] = [{"id": next(ids), **call} for call in turn["tool_calls"]]
            unanswered = [call["id"] for call in turn["tool_calls"]]
    return turns


class Prompt:
    """Renders once. While the template runs, marks stand in for whatever it must not confuse with its own text."""

    def __init__(self, template: Template, tokenizer: Tokenizer, encoder: PictureEncoder | None) -> None:
        self._template, self._tokenizer, self._encoder = template, tokenizer, encoder
        self._secret = f"{secrets.randbits(64):020}"
        self._hidden_text: list[str] = []
        self._embeddings: list[Rows] = []
        self._pictures: list[tuple[Picture, str | None]] = []

    def render(self, parts: Sequence[Part], add_generation_prompt: bool, tools: Tools = ()) -> Rows:
        template = self._template
        if template.variables:
            template = template.with_variables({name: self._mark_data(v) for name, v in template.variables.items()})
        text = template.render(self._turns(parts, bool(tools)), add_generation_prompt, self._mark_data(tools))
        return replace(self._rows(text), thinking=template.thinking_block(text) if add_generation_prompt else None)

    def _rows(self, text: str) -> Rows:
        if self._pictures:
            text, features = self._expand_pictures(text)
        rows = Rows()
        for number, piece in enumerate(re.split(rf"{self._secret}e(\d+)_", text)):
            rows += self._embeddings[int(piece)] if number % 2 else Rows(self._encode(piece))
        if not self._encoder:
            return rows
        # Unlike a tokenizer, a processor adds the BOS token where the template has not.
        start = self._tokenizer.encode("", add_special_tokens=True)[:1]
        rows = rows if rows.keys[: len(start)] == start else Rows(start) + rows
        if not self._pictures:
            return rows
        placeholder, keys = self._tokenizer.control_tokens[self._encoder.tiling.token], iter(features.keys)
        return Rows(
            [next(keys) if key == placeholder else key for key in rows.keys], rows.embeddings | features.embeddings
        )

    def _turns(self, parts: Sequence[Part], with_tools: bool) -> Turns:
        turns = []
        for role, members in _groups(parts, with_tools):
            items: list[dict[str, Any]] = []
            self._pictures += [(m.content, m.detail) for m in members if isinstance(m.content, Picture)]
            for is_picture, run in itertools.groupby((m.content for m in members), lambda c: isinstance(c, Picture)):
                if is_picture:
                    items += [{"type": "image"} for _ in run]
                else:
                    items.append({"type": "text", "text": "\n".join(map(self._mark, run))})
            if role == "assistant" and self._template.spaces_replies and "text" in items[0]:
                items[0]["text"] = items[0]["text"].removeprefix(" ")
            as_parts = self._encoder and self._template.takes_parts
            picture = self._encoder.tiling.placeholder if self._encoder else ""
            content = items if as_parts else "".join(item.get("text", picture) for item in items)
            turns.append({"role": role, "content": content})
            if reasoning := "\n".join(member.reasoning for member in members if member.reasoning):
                turns[-1][self._template.reasoning_key] = self._mark(reasoning)
            if calls := [call for member in members for call in member.tool_calls]:
                turns[-1]["tool_calls"] = self._mark_data(calls)
        return _with_call_ids(turns)

    def _mark_data(self, value: Any) -> Any:
        if isinstance(value, dict):
            return {self._mark_data(key): self._mark_data(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self._mark_data(member) for member in value]
        return self._mark(value) if isinstance(value, str) else value

    def _mark(self, content: Any) -> str:
        if isinstance(content, Rows):
            self._embeddings.append(content)
            return f"{self._secret}e{len(self._embeddings) - 1}_"

        def hide(name: re.Match[str]) -> str:
            self._hidden_text.append(name[0])
            return f"{self._secret}t{len(self._hidden_text) - 1}_"

        return self._tokenizer.control_pattern.sub(hide, content)

    def _expand_pictures(self, text: str) -> tuple[str, Rows]:
        assert self._encoder
        token = self._encoder.tiling.token
        expanded, *following = text.split(token)
        if len(following) != len(self._pictures) or token not in self._tokenizer.control_tokens:
            raise InputError(f"The chat template {self._template.name} does not place these pictures in the prompt.")
        features = Rows()
        for (picture, detail), after in zip(self._pictures, following, strict=True):
            encoded = self._encoder.encode(picture, detail)
            expanded, features = expanded + self._encoder.tiling.markup(encoded.grid) + after, features + encoded.rows
        return expanded, features

    def _encode(self, text: str) -> list[int]:
        """Tokenizers cut at control tokens first, so a stretch between two can be encoded apart from the rest."""
        tokens, plain = [], ""
        for stretch in self._tokenizer.control_pattern.split(text):
            if self._secret in stretch:
                restored = re.sub(rf"{self._secret}t(\d+)_", lambda mark: self._hidden_text[int(mark[1])], stretch)
                tokens += self._tokenizer.encode(plain) + self._tokenizer.encode(restored, literal=True)
                plain = ""
            else:
                plain += stretch
        return tokens + self._tokenizer.encode(plain)
