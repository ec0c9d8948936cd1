"""Converts an MLC-LLM folder's mlc-chat-config.json back into a config.json and a chat template."""

import json
from pathlib import Path
from typing import Any

from nano.errors import ModelError
from nano.files import read_json_object
from nano.weights.mlc_shards import CONFIG

MODEL_TYPES = ("llama", "mistral", "qwen2", "qwen3", "gemma", "gemma2", "phi3", "stablelm")
"""The model types for which MLC keeps every setting of config.json that matters."""
_KEYS = {
    "position_embedding_base": "rope_theta",
    "context_window_size": "max_position_embeddings",
    "sliding_window_size": "sliding_window",
}
_TEMPLATE = """
{%- set given = messages[0].role == "system" %}
{%- set text = messages[0].content if given else mlc.system_message %}
{%- set system = mlc.system_template.replace("{system_message}", text) %}
{{- prefix + system }}
{%- for message in (messages[1:] if given else messages) %}
    {%- if mlc.add_role_after_system_message or not system or not loop.first %}
        {{- mlc.roles[message.role] + mlc.role_content_sep }}
    {%- endif %}
    {{- mlc.role_templates[message.role].replace("{" + message.role + "_message}", message.content) }}
    {{- mlc.seps[-1 if message.role == "assistant" else 0] }}
{%- endfor %}
{%- if add_generation_prompt %}{{ mlc.roles.assistant + mlc.role_empty_sep }}{% endif %}"""


def refuse_legacy(folder: Path) -> ModelError:
    return ModelError(
        f"{folder} is from the old mlc_llm.build, whose tensors have no names. Name the original checkpoint instead."
    )


def _read(folder: Path) -> dict[str, Any]:
    values = read_json_object(folder / CONFIG, ModelError)
    if not isinstance(values.get("model_config"), dict):
        raise refuse_legacy(folder)
    return values


def _conversation(values: dict[str, Any]) -> dict[str, Any]:
    """Returns MLC's conversation template, or {} for an early folder, which has only the template's name."""
    conversation = values.get("conv_template")
    return conversation if isinstance(conversation, dict) else {}


def read_mlc_quantization(folder: Path) -> dict[str, Any]:
    return {"quant_method": "mlc", "scheme": _read(folder).get("quantization")}


def read_mlc_config(folder: Path) -> dict[str, Any]:
    values = _read(folder)
    model_type = values.get("model_type")
    model = values["model_config"]
    if model_type not in MODEL_TYPES:
        raise ModelError(
            f"nano reads MLC's folders of {', '.join(MODEL_TYPES)}, and {folder} holds {model_type!r}. "
            "Name the original checkpoint instead."
        )
    config = {ours: None if model[theirs] == -1 else model[theirs] for theirs, ours in _KEYS.items() if theirs in model}
    config |= {key: value for key, value in model.items() if key not in _KEYS}
    if model_type.startswith("gemma"):  # MLC uses this activation whatever the config says
        config |= dict.fromkeys(("hidden_act", "hidden_activation"), "gelu_pytorch_tanh")
    ends = values.get("eos_token_id")
    ends = [*(ends if isinstance(ends, list) else [ends]), *(_conversation(values).get("stop_token_ids") or [])]
    return config | {
        "model_type": model_type,
        "eos_token_id": list(dict.fromkeys(end for end in ends if isinstance(end, int))),
        "quantization_config": read_mlc_quantization(folder),
    }


def mlc_chat_template(folder: Path) -> str | None:
    """Returns a Jinja template that writes the same prompts as MLC, or None if the folder describes none."""
    conversation = _conversation(_read(folder))
    if not conversation:
        return None
    plain = {role: f"{{{role}_message}}" for role in ("user", "assistant", "tool")}
    conversation = {"add_role_after_system_message": True, "role_templates": plain} | conversation
    fields = json.dumps({key: value for key, value in conversation.items() if value is not None}, ensure_ascii=False)
    prefix = "bos_token" if conversation.get("system_prefix_token_ids") else '""'
    return f"{{%- set mlc = {fields.replace('{function_string}', '')} %}}{{%- set prefix = {prefix} %}}{_TEMPLATE}"
