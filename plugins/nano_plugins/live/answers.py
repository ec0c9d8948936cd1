"""Observes the graph's answers about frames, in one form whichever kind of node gives them."""

from collections.abc import Callable
from functools import partial
from typing import Any

from nano import Plugin
from nano.server.hub import Json
from nano_plugins import ChatQuery, ClipLabels, FrameQuery

AnswerObserver = Callable[[str, Json, dict[str, Any]], None]
"""A function that takes a node's name, its answer and that answer's metadata."""

ANSWERING_NODES = (FrameQuery, ClipLabels, ChatQuery)
_REPLY_KEYS = ("prompt", "data", "probabilities", "reasoning", "finish_reason")


def _on_chat_output(observe: AnswerObserver, node: str, output: Any, metadata: dict[str, Any]) -> None:
    """Passes on a chat's whole reply about a frame. Only its output `final` has a `finish_reason`."""
    frame = metadata.get("frame")
    if frame and "finish_reason" in metadata:
        answer = {"source": frame.source, "frame": frame.number, "time": frame.time, "text": output}
        observe(node, answer | {key: metadata[key] for key in _REPLY_KEYS if metadata.get(key) is not None}, metadata)


def observe_answers(nodes: dict[str, Plugin], observe: AnswerObserver) -> None:
    """Has `observe` called with each answer about a frame, on the thread of the node that gives it."""
    for name, node in nodes.items():
        if isinstance(node, ChatQuery):
            node.observers.append(partial(_on_chat_output, observe, name))
        elif isinstance(node, ANSWERING_NODES):
            node.observers.append(partial(observe, name))
