"""Finds the tool calls in a reply, in each family's own form. They are read as data, and nothing is evaluated."""

from nano.prompt.calls.call import FORM, ToolCall
from nano.prompt.calls.markers import MARKERS
from nano.prompt.calls.python_form import read_python_calls
from nano.prompt.calls.reply import Parsed, parse

__all__ = ["FORM", "MARKERS", "Parsed", "ToolCall", "parse", "read_python_calls"]
