"""Holds conversations with a model. `python -m nano.chat` opens one in the terminal."""

from nano.chat.history import ChatHistory
from nano.chat.message import ChatMessage
from nano.chat.tools.functions import BotFunctions, bot_function

__all__ = ["BotFunctions", "ChatHistory", "ChatMessage", "bot_function"]
