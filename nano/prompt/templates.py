"""Chat templates: a checkpoint's Jinja, run in a sandbox, or a wrapper for each role as in NanoLLM."""

import copy
import json
import math
import os
import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress
from datetime import datetime
from functools import cached_property, lru_cache, partial
from types import MappingProxyType
from typing import Any, NoReturn

import jinja2
from jinja2.defaults import DEFAULT_NAMESPACE
from jinja2.sandbox import ImmutableSandboxedEnvironment

from nano.arguments import as_list
from nano.errors import InputError, choose, unknown
from nano.files import read_json_object, read_text, user_path
from nano.prompt.named_templates import NAMED_TEMPLATES
from nano.prompt.thinking import THINK, ThinkingBlock, ThinkingTags, find_tags
from nano.prompt.vocabulary import Vocabulary

Turns = list[dict[str, Any]]
"""Messages as transformers has them, with the roles system, user, assistant and tool."""
Tools = Sequence[dict[str, Any]]
"""The tools' JSON Schemas, in OpenAI's form."""

_PROBE_TOOL = {
    "type": "function",
    "function": {"name": "probe_tool", "description": "", "parameters": {"type": "object", "properties": {}}},
}
_THINKING_SWITCHES = ("enable_thinking", "thinking")
"""The variables by which templates turn thinking on and off."""
_RESERVED_VARIABLES = ("messages", "tools", "add_generation_prompt", "raise_exception", "strftime_now")
_SLOT = "${MESSAGE}"
_WRAPPER_NAMES = {"assistant": "bot", "tool": "tool_response"}


class Template(ABC):
    """A chat template, which renders a conversation as a prompt.

    What a template supports is found by rendering small probe conversations with it.
    """

    name: str
    stop: list[Any]
    """What ends a reply: token ids, lists of them, or strings."""
    system_prompt: str | None = None
    wraps_results = False
    """Whether it has a wrapper for the results of tools."""
    variables: Mapping[str, Any] = MappingProxyType({})
    """The values that it is rendered with, beside the conversation."""
    thinking: bool | None = None
    """Whether thinking has been turned on or off. None stands for the template's own default."""
    thinking_tags: ThinkingTags | None = None
    """The tags of its thinking block, if it is a thinking model's template."""
    reasoning_key = "reasoning_content"
    """The key under which it expects the reasoning in an assistant's message."""

    @abstractmethod
    def render(self, turns: Turns, add_generation_prompt: bool, tools: Tools = ()) -> str: ...

    def with_variables(self, variables: Mapping[str, Any]) -> "Template":
        """Returns a copy that is rendered with these variables too, as with keywords of `apply_chat_template`."""
        for name in variables:
            if name in _RESERVED_VARIABLES or name in DEFAULT_NAMESPACE or name.endswith("_token"):
                raise InputError(f"The template variable {name!r} belongs to nano and the tokenizer. Leave it out.")
        changed = copy.copy(self)
        changed.variables = {**self.variables, **variables}
        return changed

    def with_thinking(self, thinking: bool | None) -> "Template":
        """Returns a copy that turns thinking on or off. None changes nothing, nor does a model that cannot think."""
        if thinking is None or not self.can_think:
            return self
        changed = copy.copy(self)
        changed.thinking = thinking
        return changed

    @property
    def can_think(self) -> bool:
        """Whether turning thinking on or off has any effect."""
        return False

    @property
    def thinks(self) -> bool:
        """Whether the model is expected to think in reply to this template's prompts."""
        return False

    def thinking_block(self, prompt: str) -> ThinkingBlock:
        """Describes the block that may follow a prompt that this template has rendered."""
        if not self.can_think:
            return ThinkingBlock()
        tags = self.thinking_tags or THINK
        is_open = prompt.rstrip().endswith(tags.opening)
        is_closed = prompt.rstrip().endswith(tags.closing)
        return ThinkingBlock(tags, is_open, expected=is_open or (self.thinks and not is_closed))

    @cached_property
    def takes_parts(self) -> bool:
        """Whether a message's content may be a list of parts, as templates for pictures expect."""
        text = self._try_exchange([{"type": "text", "text": "probe"}])
        return "probe" in text and "'type'" not in text  # a template that expects a string prints the list's repr

    @cached_property
    def spaces_replies(self) -> bool:
        """Whether a space stands before a reply. The model then writes it, though it belongs to the template."""
        question, answer = ([{"type": "text", "text": text}] if self.takes_parts else text for text in "QA")
        return self._try_exchange(question, answer).startswith(self._try_exchange(question) + " A")

    @cached_property
    def takes_system(self) -> bool:
        return "probe" in self._try_render([self._turn("system", "probe"), self._turn("user", "Q")])

    @cached_property
    def takes_tools(self) -> bool:
        """Whether it describes the tools itself."""
        return "probe_tool" in self._try_render([self._turn("user", "Q")], [_PROBE_TOOL])

    @cached_property
    def calls_per_turn(self) -> float:
        """The number of one message's `tool_calls` that it can write: 0, 1 or infinity. Llama 3.1's takes one."""
        call = {"id": "call00000", "type": "function", "function": {"name": "probe_call", "arguments": {}}}
        for count, answer in ((2, math.inf), (1, 1)):
            turns = [self._turn("user", "Q"), self._turn("assistant", "") | {"tool_calls": [call] * count}]
            if self._try_render(turns, [_PROBE_TOOL]).count("probe_call") >= count:
                return answer
        return 0

    def _turn(self, role: str, text: str) -> dict[str, Any]:
        return {"role": role, "content": [{"type": "text", "text": text}] if self.takes_parts else text}

    def _try_exchange(self, *contents: Any) -> str:
        """Renders a user's message, and a reply to it if one is given."""
        turns = [{"role": role, "content": text} for role, text in zip(("user", "assistant"), contents, strict=False)]
        return self._try_render(turns)

    def _try_render(self, turns: Turns, tools: Tools = ()) -> str:
        """Renders the turns, or returns an empty string if the template refuses them."""
        try:
            return self.render(turns, turns[-1]["role"] == "user", tools)
        except InputError:
            return ""


def _refuse(message: str) -> NoReturn:
    raise jinja2.TemplateError(message)


def _to_json(value: Any, ensure_ascii: bool = False, **options: Any) -> str:
    return json.dumps(value, ensure_ascii=ensure_ascii, **options)  # Jinja's own would escape HTML


@lru_cache(maxsize=8)
def _compile(name: str, source: str) -> jinja2.Template:
    environment = ImmutableSandboxedEnvironment(
        trim_blocks=True, lstrip_blocks=True, extensions=["jinja2.ext.loopcontrols"]
    )
    environment.filters["tojson"] = _to_json
    environment.globals.update(raise_exception=_refuse, strftime_now=lambda form: datetime.now().strftime(form))
    # {% generation %} only marks text for training.
    source = re.sub(r"(\{%[-+]?\s*)(end)?generation\b", lambda tag: tag[1] + ("endif" if tag[2] else "if true"), source)
    try:
        return environment.from_string(source)
    except jinja2.TemplateSyntaxError as cause:
        raise InputError(f"The chat template {name} has an error on line {cause.lineno}: {cause.message}") from None


class JinjaTemplate(Template):
    """A template in Jinja, as transformers has them, run in a sandbox."""

    _switch: str | None = None
    _thinks_by_default = True

    def __init__(self, name: str, source: str, tokenizer: Vocabulary) -> None:
        self.name = name
        self.stop = list(tokenizer.end_tokens)
        self._template = _compile(name, source)
        self._named_tokens = tokenizer.named_tokens
        turns = [[{"role": "user", "content": content}] for content in ("probe", [{"type": "text", "text": "probe"}])]
        with suppress(InputError):  # a template that refuses the probe will give its reason for a real conversation
            if not any("probe" in self.render(probe, add_generation_prompt=True) for probe in turns):
                source = ""
        if not source:
            raise InputError(f"The chat template {name} leaves out the messages. It must print each one's content.")
        self.thinking_tags = find_tags(source)
        if self.thinking_tags and "message.thinking" in source:
            self.reasoning_key = "thinking"
        self._find_switch(source)
        self.stop += [token for token in self._end_of_turn(tokenizer) if token not in self.stop]

    def _end_of_turn(self, tokenizer: Vocabulary) -> list[int]:
        """Returns the control token that it writes after a reply, if any. Gemma 2's config.json leaves that out."""
        turns = [self._turn("user", "Q"), self._turn("assistant", "probe"), self._turn("user", "Q")]
        _, found, after = self._try_render(turns).partition("probe")
        name = tokenizer.control_pattern.match(after.lstrip())
        return [tokenizer.control_tokens[name[0]]] if found and name else []

    def _find_switch(self, source: str) -> None:
        """Finds the variable that turns thinking on, and its default, by seeing which one changes a prompt."""
        for name in (name for name in _THINKING_SWITCHES if name in source):
            question = [self._turn("user", "Q")]
            on = self.with_variables({name: True})._try_render(question)
            off = self.with_variables({name: False})._try_render(question)
            if on != off:
                self._switch = name
                self._thinks_by_default = self._try_render(question) != off
                return

    @property
    def can_think(self) -> bool:
        return bool(self._switch or self.thinking_tags)

    @property
    def thinks(self) -> bool:
        if self.thinking is not None:
            return self.thinking
        return self.can_think and bool(self.variables.get(self._switch or "", self._thinks_by_default))

    def render(self, turns: Turns, add_generation_prompt: bool, tools: Tools = ()) -> str:
        variables = dict(self.variables)
        if self._switch and self.thinking is not None:
            variables[self._switch] = self.thinking
        text = self._run(variables, turns, add_generation_prompt, tools)
        if add_generation_prompt and self.thinking is False and not self._switch:
            return self._with_closed_block(text)
        return text

    def _with_closed_block(self, prompt: str) -> str:
        """Ends the prompt with an empty thinking block, which turns thinking off where the template has no switch."""
        tags = self.thinking_tags
        if tags is None or prompt.rstrip().endswith(tags.closing):
            return prompt
        opening = "" if prompt.rstrip().endswith(tags.opening) else f"{tags.opening}\n"
        return f"{prompt}{opening}\n{tags.closing}{tags.separator}"

    def _run(self, variables: dict[str, Any], turns: Turns, add_generation_prompt: bool, tools: Tools) -> str:
        try:
            return self._template.render(
                self._named_tokens | variables,
                messages=turns,
                add_generation_prompt=add_generation_prompt,
                tools=tools or None,
            )
        except Exception as cause:  # a template is a program, and can fail in any way
            raise InputError(f"The chat template {self.name} refuses this conversation: {cause}") from None


class WrapperTemplate(Template):
    """A template in NanoLLM's form, with a wrapper around each role's text. The one for `user` also opens the reply."""

    _WRAPPERS = ("system", "first", "user", "bot", "tool_response")

    def __init__(self, name: str, fields: Mapping[str, Any], tokenizer: Vocabulary) -> None:
        known = (*self._WRAPPERS, "name", "stop", "system_prompt")
        for key in fields:
            if key not in known:
                raise unknown("chat template key", key, known)
        self._wrappers = {key: fields.get(key) for key in self._WRAPPERS if key in ("user", "bot", *fields)}
        for key, wrapper in self._wrappers.items():
            if not isinstance(wrapper, str) or _SLOT not in wrapper:
                raise InputError(f"The chat template {name} needs a string for {key!r} that contains {_SLOT}.")
        self.name = fields.get("name", name)
        self.system_prompt = fields.get("system_prompt")
        self.wraps_results = "tool_response" in self._wrappers
        stops = as_list(fields.get("stop")) or tokenizer.end_tokens
        self.stop = [tokenizer.control_tokens.get(stop, stop) if isinstance(stop, str) else stop for stop in stops]

    def render(self, turns: Turns, add_generation_prompt: bool, tools: Tools = ()) -> str:
        text = ""
        preamble = ""  # system text that has no wrapper, and goes inside the next message
        awaits_first = "first" in self._wrappers
        for turn in turns:
            role = _WRAPPER_NAMES.get(str(turn["role"]), str(turn["role"]))
            content = turn["content"]
            if role == "system" and role not in self._wrappers:
                preamble += f"{content}\n\n"
                continue
            if role == "user" and awaits_first:
                role = "first"
                awaits_first = False
            wrapper = self._wrappers.get(role) or self._wrappers["user"]
            text += str(wrapper).replace(_SLOT, f"{preamble}{content}")
            preamble = ""
        return text


def _checkpoint_template(tokenizer: Vocabulary) -> Template:
    source = tokenizer.chat_template()
    if not source:
        raise InputError(
            "This model has no chat template. Use it for completion, or pass chat_template= (--chat-template) "
            f"with a file or one of: {', '.join(sorted(NAMED_TEMPLATES))}."
        )
    return JinjaTemplate("auto", source, tokenizer)


def _jinja(name: str, source: str) -> Callable[[Vocabulary], Template]:
    _compile(name, source)
    return partial(JinjaTemplate, name, source)


def read_template(choice: Any) -> Callable[[Vocabulary], Template]:
    """Returns the function that makes a template for a tokenizer. So a mistake shows before any model has loaded.

    `choice` is None or "auto" (the checkpoint's own), a name, a .json or .jinja file, Jinja source, or a dict of
    wrappers.
    """
    if isinstance(choice, Mapping):
        return partial(WrapperTemplate, "custom", choice)
    if choice is None or str(choice).lower() == "auto":
        return _checkpoint_template
    if not isinstance(choice, str | os.PathLike):
        raise InputError(f"chat_template must be a name, a file or a dict, not {type(choice).__name__}.")
    if "{{" in str(choice):
        return _jinja("custom", str(choice))
    path = user_path(choice)
    if path.suffix.lower() == ".json":
        fields = read_json_object(path)
        if isinstance(fields.get("chat_template"), str):
            return _jinja(path.name, fields["chat_template"])
        return partial(WrapperTemplate, path.name, fields)
    if path.suffix.lower() in (".jinja", ".j2"):
        return _jinja(path.name, read_text(path))
    name = choose("chat template", choice, NAMED_TEMPLATES)
    return partial(WrapperTemplate, name, NAMED_TEMPLATES[name])


def load_template(choice: Any, tokenizer: Vocabulary) -> Template:
    """Returns the template for what `read_template` takes, or for a function of the tokenizer that returns such."""
    if callable(choice):
        choice = choice(tokenizer)
    return choice if isinstance(choice, Template) else read_template(choice)(tokenizer)
