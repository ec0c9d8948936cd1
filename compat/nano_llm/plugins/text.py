"""Plugins that bring prompts into a graph, and print its replies."""

import re
from collections.abc import Iterable
from typing import Any

import nano_plugins
from nano.cli import terminal
from nano.cli.prompts import check_line, piped_lines
from nano.errors import InputError, choose
from nano_llm.chat.history import ChatHistory
from nano_llm.chat.stream import without_ending
from nano_llm.plugin import Plugin
from nano_llm.utils import load_prompts

_ALIASES = {"txt": "text", "msg": "text", "img": "image", "clear": "reset"}


def color_name(color: str) -> str:
    """Returns the terminal's colour that is nearest to one of termcolor's."""
    plain = re.sub("^(light|dark)_", "", color.lower())
    return choose("colour", "white" if plain == "grey" else plain, terminal.COLORS)


class UserPrompt(Plugin):
    """Puts out its prompts, and then if `interactive` the lines of stdin. It passes on what it is given, too."""

    def __init__(self, prompt: Any = None, interactive: bool = False, prefix: str | None = None, **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "outputs": "text", "threaded": False})
        self.interactive = interactive
        self.prefix = prefix
        self._prompts = load_prompts(prompt) or []
        if not (interactive or self._prompts):  # Then it is no source, and its end is not the graph's.
            self.input_names = ["text"]

    def process(self, input: Any, **metadata: Any) -> None:
        for prompt in load_prompts(input):
            self.output(prompt)

    def _show_prefix(self) -> None:
        if self.prefix:
            print(terminal.paint(self.prefix, "blue"), end="", flush=True)

    def run(self) -> None:
        for prompt in self._prompts:
            self.output(prompt)
        if not self.interactive:
            return
        self._show_prefix()
        try:
            for line in piped_lines():
                self._take_line(line.strip())
                self._show_prefix()
        except InputError as error:
            self.report_problem(error)

    def _take_line(self, line: str) -> None:
        try:
            self.process([check_line(line)] if line else [])
        except InputError as error:  # A file that is not there, for instance, costs only its own line.
            self.report_problem(error)


class AutoPrompt(Plugin, delivery="queued"):
    """Fills a template's <image> and <text> with the latest inputs of each kind, once it has enough of them."""

    def __init__(self, template: str = "<reset><image>Describe what you see in one sentence.", **kwargs: Any) -> None:
        super().__init__(**{**kwargs, "outputs": "list"})
        self.add_parameter("template", default=template)

    @property
    def template(self) -> str:
        return self._template

    @template.setter
    def template(self, template: str) -> None:
        self._plain = re.sub(r"<(\w+)>", lambda tag: f"<{_ALIASES.get(tag[1].lower(), tag[1])}>", template)
        self._filler = nano_plugins.AutoPrompt(self._plain)
        self._template = template
        self._filler.observers.append(lambda filled, metadata: self._send(filled))

    def process(self, input: Any, **metadata: Any) -> None:
        if ("<text>" if isinstance(input, str) else "<image>") in self._plain.lower():
            self._filler.process(input)

    def _send(self, filled: list[Any]) -> None:
        items: list[Any] = []
        for item in filled:
            if isinstance(item, str) and items and isinstance(items[-1], str):
                items[-1] += item  # Apart, each text would get a reply.
            else:
                items.append(item)
        self.output(["/reset" if isinstance(item, nano_plugins.Reset) else item for item in items])


class PrintStream(Plugin, delivery="lossless"):
    """Prints text, a reply or a history's last message. A stop token becomes the end of the line."""

    def __init__(self, partial: bool = True, prefix: str | None = None, color: str | None = "green", **kwargs: Any):
        super().__init__(**kwargs)
        self.partial = partial
        self.prefix = prefix
        self.color = color and color_name(color)

    def process(self, input: str | Iterable[str] | ChatHistory, **metadata: Any) -> None:
        if isinstance(input, ChatHistory):
            return self.print(input[-1].content, whole=True)
        for text in [input] if isinstance(input, str) else input:
            self.print(text)

    def print(self, text: str, whole: bool = False) -> None:
        shown = without_ending(text)
        ends_line = whole or shown != text or not self.partial
        print(terminal.paint((self.prefix or "") + shown, self.color), end="\n" if ends_line else "", flush=True)
