"""Times a loaded model as its users would: with the scheduler, sampling and preprocessing.

Prefix reuse and speculation are left out, since their gain depends on the text.
"""

import time
from typing import Any

import numpy as np

from nano.backends.response import StreamingResponse
from nano.chat import ChatHistory
from nano.model import NanoLLM

_random = np.random.default_rng(0)


def forget(model: NanoLLM) -> None:
    """Empties the model's prefix cache."""
    model.backend.cache_control.require("bench").clear()


def start_reply(model: NanoLLM, prompt_tokens: int, new_tokens: int) -> StreamingResponse:
    """Starts a reply of exactly `new_tokens` to a prompt of random tokens."""
    prompt = _random.integers(0, model.config.vocab_size, prompt_tokens)
    lengths: dict[str, Any] = {"max_new_tokens": new_tokens, "min_new_tokens": new_tokens}
    response: StreamingResponse = model.generate(prompt, speculate=False, **lengths)
    return response


def prefill_rate(model: NanoLLM, tokens: int) -> float:
    """Returns the prompt's tokens per second, timed up to the first token of the reply."""
    forget(model)
    return float(start_reply(model, tokens, 1).wait().stats.prefill_rate)


def decode_rate(model: NanoLLM, tokens: int, depth: int = 0, clients: int = 1) -> float:
    """Returns the tokens per second of all clients together, over `tokens` steps after `depth` tokens of context."""
    forget(model)
    replies = [start_reply(model, max(depth, 1), tokens + 1) for _ in range(clients)]
    return clients * min(float(reply.wait().stats.decode_rate) for reply in replies)


def picture_seconds(model: NanoLLM, picture: Any = None, question: str = "What is in this picture?") -> float:
    """Returns the seconds from a picture to the first token of the answer.

    The picture must be one that the model has not seen. The default is a VGA frame of noise.
    """
    forget(model)
    if picture is None:
        picture = _random.integers(0, 256, (480, 640, 3), np.uint8)
    history = ChatHistory(model)
    started = time.perf_counter()
    history.append("user", image=picture, text=question)
    history.generate(max_new_tokens=1).wait()
    return time.perf_counter() - started
