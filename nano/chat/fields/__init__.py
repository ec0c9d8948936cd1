"""Answers a schema about a picture by asking for each field in words.

Small vision models answer plain questions well, but have hardly seen JSON: constrained to a schema, they do no better
than chance. The questions share the picture's rows in the cache, so each costs only its own few tokens.
"""

from nano.chat.fields.reply import start_field_reply

__all__ = ["start_field_reply"]
