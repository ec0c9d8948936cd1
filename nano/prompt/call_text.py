"""A tool call as the text of a reply, and its id."""

import itertools
import json
from collections.abc import Iterator

OPEN, CLOSE = "<tool_call>", "</tool_call>"


def call_ids() -> Iterator[str]:
    """Yields ids that follow from a call's place, so that an earlier turn is found in the cache."""
    return (f"call{number:05}" for number in itertools.count())  # Mistral's templates insist on nine characters


def written(name: str, arguments: str) -> str:
    """From the JSON of its arguments."""
    return f'{OPEN}{{"name": {json.dumps(name)}, "arguments": {arguments.strip() or "{}"}}}{CLOSE}'
