"""Measures the perplexity cost of eviction and the int8 cache, or memory and speed far past the context."""

import argparse
import math
import time
from pathlib import Path

import numpy as np

from nano import NanoLLM
from nano.device.memory import resident_bytes

CONTEXT = 512
TOKENS = 4096
STRIDE = 32
LONG_REPLY = 10_000
LAP = 1000
"""The long reply's speed and memory are reported once for this many tokens."""


def token_losses(model: NanoLLM, tokens: np.ndarray, last: int) -> np.ndarray:
    """Returns the negative log-likelihood of each of the `last` tokens."""
    logits = model.logits(tokens[:-1])[-last:]
    totals = np.array([np.logaddexp.reduce(row.astype(np.float64)) for row in logits])
    return totals - logits[np.arange(last), tokens[-last:]]


def perplexities(name: str, text: str) -> None:
    """Prints each setting's perplexity over the positions past the small context, since all agree before that."""

    def report(label: str, found: np.ndarray) -> None:
        print(f"{label:48}{math.exp(found.mean()):8.3f}", flush=True)

    with NanoLLM(name, max_context_len=TOKENS) as model:
        tokens = model.tokenize(text)[0, : TOKENS + 1]
        report("The full cache", token_losses(model, tokens, TOKENS - CONTEXT))
        ends = range(CONTEXT + STRIDE, TOKENS + 1, STRIDE)
        windows = [token_losses(model, tokens[end - CONTEXT : end + 1], STRIDE) for end in ends]
        report(f"The last {CONTEXT} tokens, computed again every {STRIDE}", np.concatenate(windows))
    for context, options in (
        (TOKENS, {"kv_dtype": "int8"}),
        (CONTEXT, {"eviction": "window"}),
        (CONTEXT, {"eviction": "h2o"}),
        (CONTEXT, {"eviction": "window", "kv_dtype": "int8"}),
    ):
        with NanoLLM(name, max_context_len=context, **options) as model:
            report(f"{context} tokens, {', '.join(options.values())}", token_losses(model, tokens, TOKENS - CONTEXT))


def long_reply(name: str, eviction: str) -> None:
    """Prints the time for each token, and the memory, along a reply that is far longer than the context."""
    with NanoLLM(name, max_context_len=CONTEXT, eviction=eviction) as model:
        lengths = {"max_new_tokens": LONG_REPLY + 1, "min_new_tokens": LONG_REPLY + 1}
        reply = model.generate("Once upon a time", speculate=False, detokenize=False, **lengths)
        times, sizes = np.array([(time.perf_counter(), resident_bytes()) for _ in reply]).T
    gaps = 1e3 * np.diff(times)
    print(f"{eviction}, ms a token for each {LAP}:", gaps.reshape(-1, LAP).mean(1).round(2))
    print(f"  the longest wait: {gaps.max():.0f} ms; MB:", (sizes[LAP::LAP] / 1e6).round(1), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--text", type=Path, help="measure perplexity on the start of this file, and not speed")
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    args = parser.parse_args()
    if args.text:
        perplexities(args.model, args.text.read_text())
        return
    for eviction in ("window", "h2o"):
        long_reply(args.model, eviction)


if __name__ == "__main__":
    main()
