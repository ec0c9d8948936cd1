"""Starts the replies to several prompts that were given in one call. The scheduler decides which share a step."""

from collections.abc import Sequence
from typing import Any

from nano.arrays import to_numpy
from nano.backends.protocol import Backend
from nano.backends.response import StreamingResponse
from nano.decoding.options import Options
from nano.errors import InputError

AT_ONCE = 32
"""The most replies of a batch that are under way. A step takes no more, and others need the queue too."""


def is_batch(inputs: Any) -> bool:
    """Returns whether the inputs are several prompts.

    A list of shape [N], [1, N], [N, width] or [1, N, width] is the token ids or embeddings of just one.
    """
    if not isinstance(inputs, list | tuple) or not inputs:
        return False
    if any(isinstance(member, str) for member in inputs):
        return True
    first = to_numpy(inputs[0])
    prompt_dimensions = 2 if first.dtype.kind == "f" else 1
    if first.ndim == prompt_dimensions:
        return len(inputs) > 1
    return first.ndim > prompt_dimensions


def start_batch(backend: Backend[Any], model: Any, prompts: Sequence[Any], options: Options) -> list[StreamingResponse]:
    """Returns the responses once the last has started. If one cannot start, all are stopped."""
    for number, prompt in enumerate(prompts):
        try:
            backend.check_length(backend.input_prompt(prompt), options.least_room)
        except InputError as error:
            raise type(error)(f"Prompt {number}: {error}") from None
    responses: list[StreamingResponse] = []
    try:
        for prompt in prompts:
            if len(responses) >= AT_ONCE:
                responses[-AT_ONCE].join()
            responses.append(backend.generate(model, prompt, options, None, None))
    except BaseException:
        for response in responses:
            response.stop()
        raise
    return responses
