"""Nodes that make a model's input."""

import re
from collections import defaultdict, deque
from typing import Any

from nano import Plugin
from nano.arguments import as_list
from nano.cli.prompts import check_line, piped_lines
from nano.errors import InputError, choose
from nano_plugins.nodes.chat_query import PictureInput, Reset
from nano_plugins.nodes.event_fields import TEXT_FIELDS, Fields
from nano_plugins.nodes.frame_window import FrameWindow as FrameWindow
from nano_plugins.nodes.frame_window import PromptList
from nano_vision.frame import Frame

_TAG = re.compile(r"(<(?:image|text|reset)>)", re.IGNORECASE)


class UserPrompt(Plugin, produces=str):
    """Puts out the given prompts, or else the lines of stdin, and ends with them."""

    is_finite = True

    def __init__(self, prompt: str | list[str] | None = None) -> None:
        super().__init__(inputs=0)
        self.prompts = as_list(prompt)

    def event_fields(self, output: str) -> Fields:
        return TEXT_FIELDS

    def run(self) -> None:
        try:
            for line in filter(str.strip, self.prompts or piped_lines()):
                self.output(check_line(line))
        except InputError as error:
            self.report_problem(error)


class AutoPrompt(Plugin, accepts=str | Frame | PictureInput, produces=list, delivery="queued"):
    """Fills a template's <image> and <text> with the latest inputs of each kind, once it has enough of them."""

    def __init__(
        self, template: str = "<reset><image>Describe what you see in one sentence.", trigger: str = "any"
    ) -> None:
        """With the trigger "text", each text is used once, and pictures only keep the template up to date."""
        super().__init__()
        self._text_triggers = choose("trigger", trigger, ("any", "text")) == "text"
        self._unused_text: str | None = None
        self._parts = [part.lower() if _TAG.fullmatch(part) else part for part in _TAG.split(template) if part.strip()]
        self._texts: deque[Any] = deque(maxlen=self._parts.count("<text>"))
        self._pictures: dict[Any, deque[Any]] = defaultdict(lambda: deque(maxlen=self._parts.count("<image>")))
        """The latest pictures of each camera."""
        self._camera: str | None = None
        if not {"<image>", "<text>"} & set(self._parts):
            raise InputError("The template needs an <image> or a <text> to fill.")
        if self._text_triggers and "<text>" not in self._parts:
            raise InputError("With trigger: text, the template needs a <text>.")

    def largest_frame_side(self) -> int:
        return 0

    def process(self, input: Any, **metadata: Any) -> None:
        tag = "<text>" if isinstance(input, str) else "<image>"
        if tag not in self._parts:
            raise InputError(f"The template has no {tag} for this input.")
        if isinstance(input, Frame):
            self._camera = input.camera
        recent = {"<text>": self._texts, "<image>": self._pictures[self._camera]}
        recent[tag].append(input)
        if isinstance(input, str):
            self._unused_text = input
        cause = self._unused_text if self._text_triggers else input
        if cause is None or any(len(kept) != kept.maxlen for kept in recent.values()):
            return
        self._unused_text = None
        frames = [picture for picture in recent["<image>"] if isinstance(picture, Frame)]
        about: dict[str, Any] = {"frame": frames[-1]} if frames else {}
        self.output(PromptList(self._fill(recent), cause), **about)

    def _fill(self, recent: dict[str, deque[Any]]) -> list[Any]:
        fillers = {tag: iter(kept) for tag, kept in recent.items()}
        filled: list[Any] = []
        for part in self._parts:
            if part == "<reset>":
                filled.append(Reset())
            elif part in fillers:
                filled.append(next(fillers[part]))
            else:
                filled.append(part)
        return filled
