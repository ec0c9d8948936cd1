"""Puts the questions to a model, through the same photo decoding and the same node as `watch`."""

import logging
import threading
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

from nano import NanoLLM
from nano.errors import InputError
from nano_plugins.commands.evaluation.progress import Progress
from nano_plugins.commands.evaluation.text import counted, printable
from nano_plugins.nodes.frame_query import FrameQuery
from nano_vision.address import Address
from nano_vision.frame import Frame
from nano_vision.photos import photo_frames

logger = logging.getLogger(__name__)

Answers = dict[str, dict[Path, dict[str, Any]]]
"""FrameQuery's answer to each prompt about each picture."""


def _read_frame(path: Path) -> Frame:
    def fail(error: InputError) -> None:
        raise InputError(printable(error))

    address = Address("photos", str(path), str(path), (path,))
    return next(photo_frames(address, threading.Event(), fail))


def find_unreadable(paths: Sequence[Path]) -> dict[Path, str]:
    """Decodes every picture, and returns the reason for each that cannot be read."""
    reasons = {}
    with Progress("checking the files", len(paths)) as progress:
        for path in paths:
            try:
                _read_frame(path)
            except InputError as error:
                reasons[path] = str(error)
            progress.advance()
    return reasons


def ask(model: NanoLLM, paths: Sequence[Path], arguments: Mapping[str, Any]) -> Answers:
    """Asks every prompt about every picture. `arguments` are FrameQuery's."""
    query = FrameQuery(model=model, **arguments)
    answers: Answers = {prompt: {} for prompt in query.prompts}

    def keep(answer: dict[str, Any]) -> None:
        answers[answer["prompt"]][Path(answer["source"])] = answer

    query.connect(keep)
    query.open()
    logger.info("Asking %s about %s.", printable(model.config.name), counted(len(paths), "picture"))
    with Progress(model.config.name, len(paths)) as progress:
        for path in paths:
            query.process(_read_frame(path))
            progress.advance()
    logger.info("That took %.2f s for each picture.", progress.elapsed / len(paths))
    return answers
