"""Language and vision models on NVIDIA Jetson. docs/python.md lists the public names."""

from nano.backends.kv_cache import KVCache
from nano.backends.response import StreamingResponse
from nano.chat import BotFunctions, ChatHistory, ChatMessage, bot_function
from nano.errors import NanoError
from nano.graph import Agent, Pipeline, Plugin
from nano.model import NanoLLM
from nano.model.clip import ClipModel

__version__ = "0.1.0"
__all__ = [
    "Agent",
    "BotFunctions",
    "ChatHistory",
    "ChatMessage",
    "ClipModel",
    "KVCache",
    "NanoError",
    "NanoLLM",
    "Pipeline",
    "Plugin",
    "StreamingResponse",
    "bot_function",
]
