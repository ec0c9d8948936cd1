"""Times best-of-8 against one sample, each with its prefill."""

import argparse
import statistics
import time
from typing import Any

import numpy as np

from nano import NanoLLM
from nano.cli import speed

TEXT = (
    "The lighthouse stood on a rock two miles from the harbour, and its keeper rowed ashore only once a month. "
    "On the night of the great storm he had just trimmed the lamp when he heard somebody knock at the door below. "
    "No boat could have landed in such a sea. He took a lantern, went down the hundred steps, and drew the bolt. "
)
TARGET = 3.5


def timed(model: NanoLLM, prompt: list[int], **options: Any) -> tuple[float, Any]:
    """Generates with an empty cache, and returns the seconds that it took and the reply's stats."""
    speed.forget(model)
    started = time.perf_counter()
    stats = model.generate(prompt, **options).wait().stats
    assert stats.cached_tokens == 0 and stats.output_tokens == options["max_new_tokens"]
    return time.perf_counter() - started, stats


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    parser.add_argument("--device")
    parser.add_argument("--threads", type=int)
    parser.add_argument("--candidates", type=int, default=8)
    parser.add_argument("--tokens", type=int, default=64, help="in the prompt, and in each reply")
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    if min(args.candidates, args.tokens, args.rounds) < 1:
        parser.error("--candidates, --tokens and --rounds must be at least 1")
    with NanoLLM.from_pretrained(args.model, device=args.device, threads=args.threads) as model:
        prompt = np.resize(model.tokenize(TEXT), args.tokens).tolist()
        # Every candidate runs to the full length, and the one sample gains nothing from guessing.
        options = {"max_new_tokens": args.tokens, "min_new_tokens": args.tokens, "do_sample": True, "speculate": False}
        timed(model, prompt, **options)
        single_seconds = []
        best_of_seconds = []
        computed_tokens = []
        for seed in range(args.rounds):
            single_seconds.append(timed(model, prompt, seed=seed, **options)[0])
            seconds, stats = timed(model, prompt, seed=seed, search="best_of", candidates=args.candidates, **options)
            best_of_seconds.append(seconds)
            computed_tokens.append(stats.computed_tokens)
    ratios = [best / one for one, best in zip(single_seconds, best_of_seconds, strict=True)]
    print(f"One sample: {statistics.median(single_seconds):.2f} s, {2 * args.tokens - 1} tokens computed.")
    print(
        f"Best of {args.candidates}: {statistics.median(best_of_seconds):.2f} s, "
        f"{statistics.median(computed_tokens):.0f} tokens computed."
    )
    print(
        f"Ratio: {statistics.median(ratios):.2f}x ({min(ratios):.2f} to {max(ratios):.2f}; "
        f"the target for 8 is under {TARGET:g}x)"
    )


if __name__ == "__main__":
    main()
