"""A spoken conversation with a model."""

from nano.chat.voice.conversation import Conversation
from nano.chat.voice.events import Asked, ConversationEvent, Problem, ReplyEnded, ReplyText
from nano.chat.voice.reply import REPLY_TOKENS, SYSTEM_PROMPT

__all__ = [
    "REPLY_TOKENS",
    "SYSTEM_PROMPT",
    "Asked",
    "Conversation",
    "ConversationEvent",
    "Problem",
    "ReplyEnded",
    "ReplyText",
]
