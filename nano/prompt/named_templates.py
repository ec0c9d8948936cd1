"""Chat formats by name, for checkpoints that come without a template."""

from typing import Any

NAMED_TEMPLATES: dict[str, dict[str, Any]] = {
    "chat-ml": {
        "system": "<|im_start|>system\n${MESSAGE}<|im_end|>\n",
        "user": "<|im_start|>user\n${MESSAGE}<|im_end|>\n<|im_start|>assistant\n",
        "bot": "${MESSAGE}<|im_end|>\n",
        "stop": "<|im_end|>",
    },
    "gemma": {
        "first": "<bos><start_of_turn>user\n${MESSAGE}<end_of_turn>\n<start_of_turn>model\n",
        "user": "<start_of_turn>user\n${MESSAGE}<end_of_turn>\n<start_of_turn>model\n",
        "bot": "${MESSAGE}<end_of_turn>\n",
        "stop": "<end_of_turn>",
    },
    "llama-2": {
        "system_prompt": "You are a helpful assistant.",
        "system": "<s>[INST] <<SYS>>\n${MESSAGE}\n<</SYS>>\n\n",
        "first": "${MESSAGE} [/INST]",
        "user": "<s>[INST] ${MESSAGE} [/INST]",
        "bot": " ${MESSAGE} </s>",
    },
    "llama-3": {
        "system_prompt": "You are a helpful assistant.",
        "system": "<|begin_of_text|><|start_header_id|>system<|end_header_id|>\n\n${MESSAGE}<|eot_id|>",
        "user": "<|start_header_id|>user<|end_header_id|>\n\n${MESSAGE}<|eot_id|>"
        "<|start_header_id|>assistant<|end_header_id|>\n\n",
        "bot": "${MESSAGE}<|eot_id|>",
        "stop": "<|eot_id|>",
    },
    "tiny-llama": {
        "system": "<|system|>\n${MESSAGE}</s>\n",
        "user": "<|user|>\n${MESSAGE}</s>\n<|assistant|>\n",
        "bot": "${MESSAGE}</s>\n",
    },
    "vicuna-v1": {
        "system_prompt": "You are a helpful assistant.",
        "system": "<s>${MESSAGE} ",
        "user": "USER: ${MESSAGE} ASSISTANT:",
        "bot": " ${MESSAGE}</s>",
    },
    "vicuna-v0": {
        "system_prompt": "You are a helpful assistant.",
        "system": "<s>${MESSAGE}\n\n",
        "user": "### Human: ${MESSAGE}\n### Assistant:",
        "bot": " ${MESSAGE}\n",
        "stop": "\n###",
    },
    "bunny": {"user": "USER: ${MESSAGE}\nASSISTANT:", "bot": " ${MESSAGE}\n", "stop": "\nUSER:"},
    "nous-obsidian": {
        "system": "<|im_start|>system\n${MESSAGE}\n###\n",
        "user": "<|im_start|>user\n${MESSAGE}\n###\n<|im_start|>assistant\n",
        "bot": "${MESSAGE}\n###\n",
        "stop": ["\n###", "<|im_end|>"],
    },
    "open-llama": {"user": "Q: ${MESSAGE}\nA:", "bot": " ${MESSAGE}\n", "stop": "\n"},
    "openvla": {"user": "<s>${MESSAGE}", "bot": "${MESSAGE}</s>", "stop": "</s>"},
    "phi-2-chat": {"user": "Alice: ${MESSAGE}\nBob:", "bot": " ${MESSAGE}\n", "stop": "\nAlice:"},
    "phi-2-instruct": {"user": "Instruct: ${MESSAGE}\nOutput:", "bot": " ${MESSAGE}\n", "stop": "\nInstruct:"},
    "sheared-llama": {
        "system_prompt": "You are a helpful assistant.",
        "system": "<s>${MESSAGE}\n\n",
        "user": "### Input:\n${MESSAGE}\n\n### Response:",
        "bot": " ${MESSAGE}</s>\n\n",
    },
    "stablelm-zephyr": {
        "system": "<|system|>\n${MESSAGE}<|endoftext|>\n",
        "user": "<|user|>\n${MESSAGE}<|endoftext|>\n<|assistant|>\n",
        "bot": "${MESSAGE}<|endoftext|>\n",
    },
}

_VARIANTS: dict[str, tuple[str, dict[str, Any]]] = {
    "chat-ml-tools": (
        "chat-ml",
        {
            "tool_response": "<|im_start|>tool\n<tool_response>\n${MESSAGE}\n</tool_response><|im_end|>\n"
            "<|im_start|>assistant\n"
        },
    ),
    "llama-3.1": (
        "llama-3",
        {
            "tool_response": "<|start_header_id|>ipython<|end_header_id|>\n\n${MESSAGE}<|eot_id|>"
            "<|start_header_id|>assistant<|end_header_id|>\n\n",
            "stop": ["<|eot_id|>", "<|eom_id|>"],
        },
    ),
    "llava-llama-2": ("llama-2", {}),
    "llava-v0": ("vicuna-v0", {}),
    "llava-v1": ("vicuna-v1", {}),
}
NAMED_TEMPLATES |= {name: NAMED_TEMPLATES[base] | changes for name, (base, changes) in _VARIANTS.items()}
