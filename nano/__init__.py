"""Language, vision and speech models on NVIDIA Jetson. docs/python.md lists the public names."""

import importlib
from typing import TYPE_CHECKING, Any

from nano.backends.kv_cache import KVCache
from nano.backends.response import StreamingResponse
from nano.chat import BotFunctions, ChatHistory, ChatMessage, bot_function
from nano.errors import NanoError
from nano.media.video.clip import Video
from nano.model import NanoLLM

if TYPE_CHECKING:
    from nano.graph import Agent, Pipeline, Plugin
    from nano.media.sound import Sound
    from nano.model.clip import ClipModel
    from nano.model.detector import DetectorModel
    from nano.model.text_encoder import TextEncoderModel
    from nano.speech.recognition import SpeechRecognizer
    from nano.speech.synthesis import Voice

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "BotFunctions",
    "ChatHistory",
    "ChatMessage",
    "ClipModel",
    "DetectorModel",
    "KVCache",
    "NanoError",
    "NanoLLM",
    "Pipeline",
    "Plugin",
    "Sound",
    "SpeechRecognizer",
    "StreamingResponse",
    "TextEncoderModel",
    "Video",
    "Voice",
    "bot_function",
]

_LAZY_NAMES = {
    "Agent": "nano.graph",
    "Pipeline": "nano.graph",
    "Plugin": "nano.graph",
    "ClipModel": "nano.model.clip",
    "DetectorModel": "nano.model.detector",
    "Sound": "nano.media.sound",
    "SpeechRecognizer": "nano.speech.recognition",
    "TextEncoderModel": "nano.model.text_encoder",
    "Voice": "nano.speech.synthesis",
}
"""The module of each name that is imported at its first use, so that a plain chat starts sooner."""


def __getattr__(name: str) -> Any:
    if name == "graph":
        return importlib.import_module("nano.graph")
    if name not in _LAZY_NAMES:
        raise AttributeError(f"module 'nano' has no attribute {name!r}")
    return getattr(importlib.import_module(_LAZY_NAMES[name]), name)


def __dir__() -> list[str]:
    return sorted({*globals(), *__all__})
