"""NanoLLM's ways to name, guess and write a chat template."""

import os
import re
from collections.abc import Mapping
from typing import Any

from nano.arguments import as_list
from nano.files import read_json_object, user_path
from nano.prompt.named_templates import NAMED_TEMPLATES
from nano.prompt.templates import Template, WrapperTemplate, load_template
from nano.prompt.vocabulary import Vocabulary
from nano_llm.chat.stream import StopTokens
from nano_llm.options import logger, pick
from nano_llm.utils import AttributeDict

ChatTemplates = {name: AttributeDict(fields, name=name) for name, fields in NAMED_TEMPLATES.items()}
"""The named templates. A program may add to them or change them."""

_SLOT = "${MESSAGE}"
_KEYS = ("name", "system_prompt", "system", "first", "user", "bot", "tool_response", "stop")
# The template for each pattern in a model's name. The first match wins.
_BY_MODEL_NAME = {
    "stablelm.*zephyr": "stablelm-zephyr",
    "obsidian-3b": "nous-obsidian",
    r"(?<![a-z])phi-?[12]": "phi-2-instruct",
    "gemma": "gemma",
    "tinyllama": "tiny-llama",
    "sheared-llama": "sheared-llama",
    "open_llama": "open-llama",
    "llava.*llama-2": "llava-llama-2",
    "llama-2": "llama-2",
    r"llama-3\.[1-3]": "llama-3.1",
    "llama-3": "llama-3",
    "vila|vicuna.*v1|v1.*vicuna": "vicuna-v1",
    "vicuna": "vicuna-v0",
    "llava.*(v1|1\\.5)": "llava-v1",
    "llava": "llava-v0",
    "openvla": "openvla",
}


def ChatTemplate(model: Any) -> AttributeDict | None:
    """Returns a copy of the template that a model's name suggests, or None."""
    name = (model if isinstance(model, str) else model.config.name).lower()
    for pattern, template in _BY_MODEL_NAME.items():
        if re.search(pattern, name):
            return AttributeDict(ChatTemplates[template])
    return None


def _with_stop_token(fields: dict[str, Any], tokenizer: Vocabulary) -> dict[str, Any]:
    """Returns a template's fields, with a stop token added to the `bot` wrapper if that has none.

    NanoLLM kept the stop token in a reply's text, so its wrappers often lack one. nano's replies do not keep it.
    """
    bot = fields.get("bot")
    names = {token: name for name, token in tokenizer.control_tokens.items()}
    stops = [
        names.get(stop) if isinstance(stop, int) else stop
        for stop in as_list(fields.get("stop")) or tokenizer.end_tokens
    ]
    texts = [stop for stop in stops if isinstance(stop, str)]
    if (
        not isinstance(bot, str)
        or tokenizer.control_pattern.search(bot)
        or any(stop in bot for stop in texts + StopTokens)
    ):
        return fields
    ending = next((stop for stop in texts if stop in tokenizer.control_tokens), "")
    return fields | {"bot": bot.replace(_SLOT, _SLOT + ending)}


def _fields(choice: Any, model_name: str, tokenizer: Vocabulary) -> Mapping[str, Any] | None:
    """Returns the fields of the NanoLLM template that `choice` means, or None if nano should load `choice` itself."""
    if isinstance(choice, Mapping):
        return choice
    if choice is None or str(choice).lower() == "auto":
        if tokenizer.chat_template():
            return None
        guess = ChatTemplate(model_name)
        if guess:
            logger.info("%s has no chat template. Going by its name, %s is used.", model_name, guess.name)
        return guess
    if isinstance(choice, str | os.PathLike) and str(choice).lower().endswith(".json"):
        path = user_path(choice)
        fields = read_json_object(path)
        return None if "chat_template" in fields else {"name": path.name} | fields
    return ChatTemplates.get(str(choice)) or ChatTemplates.get(str(choice).lower())


def resolve_template(choice: Any, model_name: str, tokenizer: Vocabulary) -> Template:
    """Returns nano's template for `choice`. It also has the fields of NanoLLM's as attributes, which programs read."""
    if isinstance(choice, Template):
        return choice
    fields = _fields(choice, model_name, tokenizer)
    if fields is None:
        template = load_template(choice, tokenizer)
    else:
        label = "custom" if isinstance(choice, Mapping) else str(choice)
        template = WrapperTemplate(label, _with_stop_token(pick(fields, _KEYS), tokenizer), tokenizer)
    calls_in_json = template.wraps_results or "tool_call" in (fields or {})
    extras = {"tool_spec": "openai" if calls_in_json else None, "tool_call": None, **(fields or {})}
    vars(template).update({key: value for key, value in extras.items() if not hasattr(template, key)})
    return template
