"""Writes a tool call as the text of a reply, and gives calls their ids."""

import itertools
import json
from collections.abc import Iterator

OPEN, CLOSE = "<tool_call>", "</tool_call>"


def call_ids() -> Iterator[str]:
    """Yields ids that depend only on a call's position, so that an earlier turn still hits the prefix cache."""
    return (f"call{number:05}" for number in itertools.count())  # Mistral's templates insist on nine characters


def written(name: str, arguments: str) -> str:
    """Returns a call in the tagged form. `arguments` is JSON text."""
    return f'{OPEN}{{"name": {json.dumps(name)}, "arguments": {arguments.strip() or "{}"}}}{CLOSE}'
