"""The conversation formats on which the original LLaVA and VILA were trained. Their checkpoints do not carry them.

A model expects its system prompt word for word.
"""

import json
from dataclasses import asdict, dataclass, replace

from tokenizers import Tokenizer

IMAGE_TOKEN = "<image>"

_JINJA = """\
{%- set has_system = messages[0].role == 'system' %}
{{- form.system[0] + (messages[0].content if has_system else form.system_prompt) + form.system[1] }}
{%- for message in (messages[1:] if has_system else messages) %}
    {%- if message.role == 'assistant' %}
        {{- form.reply_prompt + form.reply[0] + message.content + form.reply[1] }}
    {%- else %}
        {{- (form.first_opening if loop.first else form.user[0]) + message.content + form.user[1] }}
    {%- endif %}
{%- endfor %}
{{- form.reply_prompt if add_generation_prompt else '' }}
"""


@dataclass(frozen=True)
class _Form:
    """A conversation format. Each pair is the text before a message and after it."""

    system_prompt: str
    system: tuple[str, str]
    user: tuple[str, str]
    first_opening: str
    """What comes before the user's first message, in place of `user[0]`."""
    reply_prompt: str
    reply: tuple[str, str]


def _vicuna(person: str) -> _Form:
    prompt = (
        f"A chat between a curious {person} and an artificial intelligence assistant. "
        f"The assistant gives helpful, detailed, and polite answers to the {person}'s questions."
    )
    return _Form(prompt, ("", " "), ("USER: ", " "), "USER: ", "ASSISTANT:", (" ", "</s>"))


def _header(role: str) -> str:
    return f"<|start_header_id|>{role}<|end_header_id|>\n\n"


_LLAMA_2 = _Form(
    system_prompt="You are a helpful language and vision assistant. You are able to understand the visual content that "
    "the user provides, and assist the user with a variety of tasks using natural language.",
    system=("[INST] <<SYS>>\n", "\n<</SYS>>\n\n"),
    user=("<s>[INST] ", " [/INST]"),
    first_opening="",
    reply_prompt="",
    reply=(" ", " </s>"),
)
_LLAMA_3 = replace(
    _LLAMA_2,
    system=("<|begin_of_text|>" + _header("system"), "<|eot_id|>"),
    user=(_header("user"), "<|eot_id|>"),
    first_opening=_header("user"),
    reply_prompt=_header("assistant"),
    reply=("", "<|eot_id|>"),
)


def llava_template(name: str, is_vila: bool, tokenizer: Tokenizer) -> str | None:
    """Returns a model's template, or None if its tokenizer is of a family that needs another format.

    Only the name tells a LLaVA that was made from Llama 2's chat model from one that was made from Vicuna.
    """
    if tokenizer.token_to_id("<|eot_id|>") is not None:
        form = _LLAMA_3
    elif tokenizer.token_to_id("</s>") is None:
        return None
    elif is_vila:
        form = _vicuna("user")
    else:
        form = _LLAMA_2 if "llama-2" in name.lower() else _vicuna("human")
    return f"{{%- set form = {json.dumps(asdict(form))} %}}\n{_JINJA}"
