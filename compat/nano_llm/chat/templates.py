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
"""A program may add to it or change it."""

_SLOT = "${MESSAGE}"
_KEYS = ("name", "system_prompt", "system", "first", "user", "bot", "tool_response", "stop")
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
    """A copy of the template that a model's name suggests, or None."""
    name = (model if isinstance(model, str) else model.config.name).lower()
    matches = (template for pattern, template in _BY_MODEL_NAME.items() if re.search(pattern, name))
    return AttributeDict(ChatTemplates[found]) if (found := next(matches, None)) else None


def _closed(fields: dict[str, Any], tokenizer: Vocabulary) -> dict[str, Any]:
    """NanoLLM kept the stop token in a reply, so its `bot` wrappers often have none. Here the wrapper must add it."""
    bot, names = fields.get("bot"), {token: name for name, token in tokenizer.control_tokens.items()}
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
    """None for what is not a set of wrappers, which nano reads as it is."""
    if isinstance(choice, Mapping):
        return choice
    if choice is None or str(choice).lower() == "auto":
        if guess := None if tokenizer.chat_template() else ChatTemplate(model_name):
            logger.info("%s has no chat template. Going by its name, %s is used.", model_name, guess.name)
        return guess
    if isinstance(choice, str | os.PathLike) and str(choice).lower().endswith(".json"):
        fields = read_json_object(path := user_path(choice))
        return None if "chat_template" in fields else {"name": path.name} | fields
    return ChatTemplates.get(str(choice)) or ChatTemplates.get(str(choice).lower())


def resolve_template(choice: Any, model_name: str, tokenizer: Vocabulary) -> Template:
    """nano's template, with the keys of NanoLLM's as attributes."""
    if isinstance(choice, Template):
        return choice
    if (fields := _fields(choice, model_name, tokenizer)) is None:
        template = load_template(choice, tokenizer)
    else:
        label = "custom" if isinstance(choice, Mapping) else str(choice)
        template = WrapperTemplate(label, _closed(pick(fields, _KEYS), tokenizer), tokenizer)
    calls_in_json = template.wraps_results or "tool_call" in (fields or {})
    extras = {"tool_spec": "openai" if calls_in_json else None, "tool_call": None, **(fields or {})}
    vars(template).update({key: value for key, value in extras.items() if not hasattr(template, key)})
    return template
