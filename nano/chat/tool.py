"""Keeps the first release's import path of `Tool`."""

from nano.chat.tools.tool import Tool

__all__ = ["Tool"]
