"""Compares a mixture of experts with a dense model of its active size, both with random weights.

The shape is a quarter of Qwen3-30B-A3B's: 12 of its 48 layers, and a quarter of its vocabulary.
"""

import argparse
import tempfile
from contextlib import ExitStack
from functools import partial
from pathlib import Path

from benchmarks.peers.__main__ import NEW_TOKENS, SHORT, run_comparison
from benchmarks.peers.report import table
from nano import NanoLLM
from nano.builder.generated import llama_config, write_generated_bundle
from nano.builder.recipe import Recipe
from nano.builder.store import export_bundle
from nano.cli import speed
from nano.device.cpu import allowed_targets, cpu_name, default_threads
from nano.device.targets import Target
from nano.weights.source import CheckpointSource

CHOSEN = 8
EXPERT_WIDTH = 768
DENSE = llama_config(2048, 12, 32, 4, CHOSEN * EXPERT_WIDTH, 151_936 // 4) | {"model_type": "qwen3", "head_dim": 128}
MIXTURE = DENSE | {
    "model_type": "qwen3_moe",
    "num_experts": 128,
    "num_experts_per_tok": CHOSEN,
    "moe_intermediate_size": EXPERT_WIDTH,
    "norm_topk_prob": True,
}


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    with ExitStack() as resources:
        folder = Path(resources.enter_context(tempfile.TemporaryDirectory()))

        def load(name: str, config: dict) -> NanoLLM:
            write_generated_bundle(folder / name, config, "q4")
            export_bundle(
                CheckpointSource.parse(folder / name), Recipe(), [Target(allowed_targets()[0])], folder / name
            )
            return resources.enter_context(NanoLLM(folder / name, device="cpu", threads=args.threads))

        mixture = load("mixture", MIXTURE)
        dense = load("dense", DENSE)
        measures = {"decode": (speed.decode_rate, NEW_TOKENS), f"prefill of {SHORT}": (speed.prefill_rate, SHORT)}
        results = [
            run_comparison(
                (name, "tokens/s", partial(rate, mixture, tokens), {"dense": partial(rate, dense, tokens)}), args.rounds
            )
            for name, (rate, tokens) in measures.items()
        ]
    print(f"{cpu_name()}, {args.threads} threads, medians of {args.rounds} rounds\n\n{table(results)}")


if __name__ == "__main__":
    main()
