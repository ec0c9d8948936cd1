"""Renders a conversation as rows.

The text is that of transformers' `apply_chat_template`, and its tokens are those of the checkpoint's tokenizer.json.
transformers 5 overrides that file for some Llama tokenizers, such as Phi-3.5's and TinyLlama's, and then differs in the
space after a control token. A control token's name in a message stays plain text.
"""

import itertools
import re
import secrets
from collections.abc import Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import replace
from typing import Any, NamedTuple

from nano.device.shares import borrow_memory
from nano.errors import InputError
from nano.media.pictures import Picture
from nano.media.video.clip import Video
from nano.media.whole import MEDIA_MARKER
from nano.prompt.call_text import call_ids
from nano.prompt.pictures import PictureLayout
from nano.prompt.rows import Rows
from nano.prompt.templates import Template, Tools, Turns
from nano.prompt.videos import ClipLayout
from nano.prompt.vocabulary import Vocabulary

_SHORT_TEXT = 200_000
"""The most characters that are rendered without borrowing memory."""
_TEXT_COPIES = 8
"""How many copies of the messages' text a template and the renderer may hold at once."""
_MARK_CHARACTERS = 30


class Part(NamedTuple):
    """One piece of a conversation. Neighbouring parts with the same role make one turn."""

    role: str
    content: str | Picture | Video | Rows
    tool_calls: Sequence[dict[str, Any]] = ()
    detail: str | None = None
    """A picture's own detail, which takes the place of the model's `image_detail`."""
    reasoning: str = ""
    """The thinking that came before an assistant's text. The template decides whether the model sees it again."""
    clips: int | None = None
    """The number of clips with which a clip shares the context, itself included. By default they are one turn's."""


def _groups(parts: Sequence[Part], with_tools: bool) -> Iterator[tuple[str, list[Part]]]:
    """Yields the role and the parts of each turn. A tool template expects a turn for each result."""
    for role, members in itertools.groupby(parts, lambda part: part.role):
        if with_tools and role == "tool":
            yield from ((role, [member]) for member in members)
        else:
            yield role, list(members)


def _system_as_user(parts: Sequence[Part]) -> list[Part]:
    """Puts each system text at the start of the user's turn after it, with a blank line between as in Gemma 3."""
    folded = []
    for part, following in itertools.zip_longest(parts, parts[1:]):
        if part.role == "system":
            if isinstance(part.content, str) and following and following.role == "user":
                part = part._replace(content=part.content + "\n")
            part = part._replace(role="user")
        folded.append(part)
    return folded


def _always_shown(parts: Sequence[Part]) -> list[str]:
    """Returns the texts of the system prompt and the question. A template may leave out others, such as thinking."""
    system = itertools.takewhile(lambda part: part.role == "system", parts)
    question = itertools.takewhile(lambda part: part.role == "user", reversed(parts))
    return [part.content for part in (*system, *question) if isinstance(part.content, str)]


def _strings(value: Any) -> Iterator[str]:
    """Yields every string in some JSON data, or in a conversation's parts."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, Mapping):
        yield from _strings(list(value.items()))
    elif isinstance(value, list | tuple):
        for member in value:
            yield from _strings(member)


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


class Renderer:
    """Renders one prompt.

    While the template runs, unguessable marks stand in for embeddings, and for the names of control tokens in
    messages. They are swapped back when the template's output is tokenized.
    """

    def __init__(
        self, template: Template, tokenizer: Vocabulary, layout: PictureLayout | None, clips: ClipLayout | None = None
    ) -> None:
        """A model without vision has no `layout`, and one without video has no `clips`."""
        self._template = template
        self._tokenizer = tokenizer
        self._layout = layout
        self._secret = f"{secrets.randbits(64):020}"
        self._hidden_names: dict[str, str] = {}
        """The name of the control token that each mark stands for."""
        self._embeddings: list[Rows] = []
        self._media: list[Part] = []
        """The parts that hold a picture or a clip."""
        self._clips = clips
        self._clip_placeholder = (clips and clips.layout.placeholder) or f"{self._secret}v_"

    def render(
        self, parts: Sequence[Part], add_generation_prompt: bool, tools: Tools = (), context: int | None = None
    ) -> Rows:
        """Returns the prompt's rows. It raises TextTooLong early if the text is far beyond a given `context`."""
        template = self._template
        if context is not None:
            self._tokenizer.check_size(_always_shown(parts), context)
        with self._memory_for(list(_strings([list(parts), list(tools), template.variables]))):
            if template.variables:
                template = template.with_variables({name: self._mark_data(v) for name, v in template.variables.items()})
            if any(part.role == "system" for part in parts) and not self._template.takes_system:
                parts = _system_as_user(parts)
            text = template.render(self._turns(parts, bool(tools)), add_generation_prompt, self._mark_data(tools))
            if context is not None:
                self._tokenizer.check_size(re.split(rf"{self._secret}e\d+_", self._restore_names(text)), context)
            thinking = template.thinking_block(text) if add_generation_prompt else None
        return replace(self._rows(text), thinking=thinking)

    def _memory_for(self, texts: list[str]) -> AbstractContextManager[None]:
        """Borrows what it takes to run the template on these texts, if they are long."""
        length = sum(map(len, texts))
        if length <= _SHORT_TEXT:
            return nullcontext()
        names = sum(1 for text in texts for _ in self._tokenizer.control_pattern.finditer(text))
        bytes_per_character = 1 if all(map(str.isascii, texts)) else 4
        size = (length + names * _MARK_CHARACTERS) * bytes_per_character * _TEXT_COPIES
        return borrow_memory(f"A conversation of {length:,} characters", size)

    # From parts to the template's input

    def _turns(self, parts: Sequence[Part], with_tools: bool) -> Turns:
        turns = []
        for role, members in _groups(parts, with_tools):
            turn: dict[str, Any] = {"role": role, "content": self._content(role, members)}
            reasoning = "\n".join(member.reasoning for member in members if member.reasoning)
            if reasoning:
                turn[self._template.reasoning_key] = self._mark(reasoning)
            calls = [call for member in members for call in member.tool_calls]
            if calls:
                turn["tool_calls"] = self._mark_data(calls)
            turns.append(turn)
        return _with_call_ids(turns)

    def _content(self, role: str, parts: list[Part]) -> str | list[dict[str, Any]]:
        """Returns a turn's content: a list of items if the template takes one, and otherwise a string."""
        items: list[dict[str, Any]] = []
        clips = sum(isinstance(part.content, Video) for part in parts)
        for is_media, run in itertools.groupby(parts, lambda part: isinstance(part.content, Picture | Video)):
            if not is_media:
                items.append({"type": "text", "text": "\n".join(self._mark(part.content) for part in run)})
                continue
            for part in run:
                self._media.append(part._replace(clips=part.clips or clips))
                items.append(self._picture_item() if isinstance(part.content, Picture) else self._clip_item())
        if role == "assistant" and self._template.spaces_replies and "text" in items[0]:
            items[0]["text"] = items[0]["text"].removeprefix(" ")
        if self._layout and self._template.takes_parts:
            return items
        placeholder = self._layout.tiling.placeholder if self._layout else ""
        return "".join(item.get("text", placeholder) for item in items)

    def _picture_item(self) -> dict[str, Any]:
        is_marked_by_engine = self._layout and self._layout.tiling.token == MEDIA_MARKER
        return {"type": "text", "text": MEDIA_MARKER} if is_marked_by_engine else {"type": "image"}

    def _clip_item(self) -> dict[str, Any]:
        """Returns the item for a clip. A template that knows nothing of clips gets its placeholder as text."""
        assert self._clips
        if self._clips.layout.placeholder and self._template.takes_parts:
            return {"type": "video"}
        return {"type": "text", "text": self._clip_placeholder}

    def _mark_data(self, value: Any) -> Any:
        """Returns a copy of some JSON data, with each of its strings marked."""
        if isinstance(value, dict):
            return {self._mark_data(key): self._mark_data(member) for key, member in value.items()}
        if isinstance(value, list | tuple):
            return [self._mark_data(member) for member in value]
        return self._mark(value) if isinstance(value, str) else value

    def _mark(self, content: Any) -> str:
        """Returns a mark for embeddings, or a text with a mark in place of each control token's name."""
        if isinstance(content, Rows):
            self._embeddings.append(content)
            return f"{self._secret}e{len(self._embeddings) - 1}_"

        def hide(name: re.Match[str]) -> str:
            mark = f"{self._secret}t{self._tokenizer.control_tokens[name[0]]}_"
            self._hidden_names[mark] = name[0]
            return mark

        return self._tokenizer.control_pattern.sub(hide, content)

    # From the template's output to rows

    def _restore_names(self, text: str) -> str:
        return re.sub(rf"{self._secret}t\d+_", lambda mark: self._hidden_names[mark[0]], text)

    def _rows(self, text: str) -> Rows:
        media_rows = Rows()
        if self._media:
            text, media_rows = self._expand_media(text)
        rows = Rows()
        for number, piece in enumerate(re.split(rf"{self._secret}e(\d+)_", text)):
            is_embedding = number % 2 == 1  # re.split puts what its group matched between the pieces of text.
            rows += self._embeddings[int(piece)] if is_embedding else Rows(self._tokenize(piece))
        if not self._layout:
            return rows

        # Unlike a tokenizer, a vision model's processor adds the BOS token where the template has not.
        bos = self._tokenizer.encode("", add_special_tokens=True)[:1]
        if rows.keys[: len(bos)] != bos:
            rows = Rows(bos) + rows
        if not self._media:
            return rows
        row_tokens = {self._tokenizer.control_tokens[self._row_token(part)] for part in self._media}
        media_keys = iter(media_rows.keys)
        keys = [next(media_keys) if key in row_tokens else key for key in rows.keys]
        return Rows(keys, rows.embeddings, media_rows.tiles)

    def _row_token(self, part: Part) -> str:
        assert self._layout
        is_clip = isinstance(part.content, Video)
        return self._clips.layout.row_token if self._clips and is_clip else self._layout.tiling.row_token

    def _place(self, part: Part) -> tuple[str, Rows]:
        if isinstance(part.content, Video):
            assert self._clips and part.clips
            return self._clips.place(part.content, part.detail, part.clips)
        assert self._layout and isinstance(part.content, Picture)
        placed = self._layout.place(part.content, part.detail)
        return placed.markup, placed.rows

    def _expand_media(self, text: str) -> tuple[str, Rows]:
        """Puts each picture's and clip's markup in its place. Returns that text, and the rows of them all."""
        assert self._layout
        token = self._layout.tiling.token
        expanded, *pieces = re.split(f"({re.escape(token)}|{re.escape(self._clip_placeholder)})", text)
        expected = [token if isinstance(part.content, Picture) else self._clip_placeholder for part in self._media]
        has_tokens = all(self._row_token(part) in self._tokenizer.control_tokens for part in self._media)
        if pieces[::2] != expected or not has_tokens:
            raise InputError(f"The chat template {self._template.name} does not place these pictures in the prompt.")
        rows = Rows()
        for part, text_after in zip(self._media, pieces[1::2], strict=True):
            markup, placed = self._place(part)
            expanded += markup + text_after
            rows += placed
        return expanded, rows

    def _tokenize(self, text: str) -> list[int]:
        """Tokenizes the text, with each hidden name restored as plain text.

        Tokenizers cut at control tokens first, so a stretch between two of them can be tokenized on its own.
        """
        tokens: list[int] = []
        unmarked = ""
        for stretch in self._tokenizer.control_pattern.split(text):
            if self._secret in stretch:
                restored = self._restore_names(stretch)
                tokens += self._tokenizer.encode(unmarked) + self._tokenizer.encode(restored, literal=True)
                unmarked = ""
            else:
                unmarked += stretch
        return tokens + self._tokenizer.encode(unmarked)
