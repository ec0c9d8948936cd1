"""Checks nano on this machine's GPU, and times it against the memory's bandwidth and against transformers.

With --prepare it writes a kit for a machine that has no network and no compiler. docs/jetson.md says how to use it.
"""

import argparse
import shutil
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from functools import partial
from pathlib import Path

import nano
from nano import NanoError, NanoLLM
from nano.builder.generated import llama_config, write_generated_bundle, write_random_weights
from nano.builder.recipe import Recipe
from nano.builder.store import export_bundle
from nano.cli import flags, speed
from nano.device import clocks
from nano.device.board import find_board
from nano.device.cuda import find_gpu
from nano.device.targets import parse_targets
from nano.runtime import peak_rates
from nano.weights.bundle import WEIGHTS, Bundle
from nano.weights.source import CheckpointSource, read_config

PROMPT_TOKENS = 256
NEW_TOKENS = 64
DEPTH = 2048

_SMALL = llama_config(width=288, layers=2, heads=6, kv_heads=2, mlp_width=800, vocab_size=1000)
_TOWER = {"hidden_size": 144, "intermediate_size": 200, "num_hidden_layers": 2, "num_attention_heads": 2}
_VISION = {
    "model_type": "idefics3",
    "text_config": _SMALL,
    "vision_config": _TOWER | {"image_size": 80, "patch_size": 8},
}
_QWEN3_5 = _SMALL | {
    "model_type": "qwen3_5_moe_text",
    "layer_types": ["linear_attention", "full_attention"],
    "linear_num_key_heads": 1,
    "linear_num_value_heads": 2,
    "num_experts": 12,
}
_LFM2 = _SMALL | {"model_type": "lfm2", "layer_types": ["conv", "full_attention"]}
_GEMMA4 = _SMALL | {
    "model_type": "gemma4_text",
    "num_hidden_layers": 4,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "num_kv_shared_layers": 2,
    "vocab_size_per_layer_input": 1000,
}
CHECKED = {
    "check-4-bit": (_SMALL, "q4"),
    "check-dense": (_SMALL, "q0f16"),
    "check-vision": (_VISION, "q8f16_0"),
    "check-delta-rule-and-experts": (_QWEN3_5, "q4"),
    "check-short-convolution": (_LFM2, "q4"),
    "check-gemma-4": (_GEMMA4, "q4"),
}
TIMED = {
    "shaped-like-SmolLM2-360M": (llama_config(960, 32, 15, 5, 2560, 49152), "q4"),
    "shaped-like-Llama-3.2-3B": (llama_config(3072, 28, 24, 8, 8192, 128256), "q4"),
}
_RUN_KIT = """#!/bin/sh
set -e
cd "$(dirname "$0")"
if ! python3 -c 'import jinja2, numpy, PIL, tokenizers' 2>/dev/null; then
    export PYTHONPATH="$(mktemp -d)"
    for wheel in wheels/*.whl; do python3 -m zipfile -e "$wheel" "$PYTHONPATH"; done
fi
python3 gpu.py --kit . "$@"
"""


def write_bundles(kit: Path, targets: list[str]) -> None:
    """Writes the bundles without their weights. The other machine generates those, and the checksums confirm them."""
    chosen = [target for name in targets for target in parse_targets(name) if target.is_gpu]
    for name, (config, quantization) in (CHECKED | TIMED).items():
        print(f"Building {name}", flush=True)
        folder = kit / "bundles" / name
        write_generated_bundle(folder, config, quantization)
        export_bundle(CheckpointSource.parse(folder), Recipe(), chosen, folder)
        (folder / WEIGHTS).unlink()


def write_program(kit: Path, python: str, machine: str) -> None:
    shutil.copytree(Path(nano.__file__).parent, kit / "nano", ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(__file__, kit)
    (kit / "run").write_text(_RUN_KIT)
    (kit / "run").chmod(0o755)
    platforms = [f"--platform={tag}_{machine}" for tag in ("manylinux2014", "manylinux_2_28")]
    options = ["--quiet", "--no-deps", "--only-binary=:all:", f"--python-version={python}", f"--dest={kit / 'wheels'}"]
    packages = ["jinja2", "markupsafe", "numpy", "pillow", "tokenizers<1"]
    subprocess.run([sys.executable, "-m", "pip", "download", *options, *platforms, *packages], check=True)


def transformers_rates(config: dict[str, object]) -> dict[str, Callable[[], float]]:
    """Returns functions that time transformers on a model of the same shape, with random float16 weights."""
    try:
        import torch
        import transformers
    except ImportError as missing:
        print(f"  transformers is not timed: {missing.name} is not installed")
        return {}
    if not torch.cuda.is_available():
        print("  transformers is not timed: this torch cannot use the GPU")
        return {}
    try:
        with torch.device("cuda"):
            model = transformers.AutoModelForCausalLM.from_config(
                transformers.AutoConfig.for_model(**config), dtype=torch.float16
            )
    except RuntimeError as error:
        print(f"  transformers is not timed: {str(error).splitlines()[0]}")
        return {}

    def seconds(prompt: int, new: int) -> float:
        tokens = torch.randint(100, (1, prompt), device="cuda")
        started = time.perf_counter()
        model.generate(tokens, max_new_tokens=new, min_new_tokens=new, do_sample=False, pad_token_id=0).cpu()
        return time.perf_counter() - started

    return {
        "transformers float16, prefill": lambda: PROMPT_TOKENS / seconds(PROMPT_TOKENS, 1),
        "transformers float16, decode": lambda: NEW_TOKENS / (seconds(1, NEW_TOKENS + 1) - seconds(1, 1)),
    }


def measure(model: NanoLLM, rounds: int) -> None:
    bundle = Bundle(model.backend.folder)
    config = read_config(model.backend.folder)
    per_token = peak_rates.bytes_per_token(bundle)
    bandwidth = partial(peak_rates.gpu_bandwidth, find_gpu())
    contestants = {
        "nano, prefill": partial(speed.prefill_rate, model, PROMPT_TOKENS),
        "nano, decode": partial(speed.decode_rate, model, NEW_TOKENS),
        f"nano, decode after {DEPTH} tokens": partial(speed.decode_rate, model, NEW_TOKENS, DEPTH),
        **transformers_rates(config.get("text_config", config)),
    }
    samples = [
        {name: run() for name, run in (contestants | {"bandwidth": bandwidth}).items()} for _ in range(rounds + 1)
    ]
    medians = {name: statistics.median(sample[name] for sample in samples[1:]) for name in samples[0]}
    for name in contestants:
        print(f"  {name:36}{medians[name]:10.1f} tokens/s")
    read = per_token * medians["nano, decode"]
    limit = medians["bandwidth"]
    print(f"  decode reads {read / 1e9:.1f} GB/s of weights: {read / limit:.0%} of the measured {limit / 1e9:.1f} GB/s")
    speed.decode_rate(model, NEW_TOKENS)  # so that the clocks are read as decoding leaves them
    if readings := clocks.read_clocks():
        print(f"  {clocks.describe(readings)}")
    if find_board() and clocks.can_fall(readings):
        print(f"  {clocks.ADVICE}")


def run_kit(kit: Path, rounds: int) -> bool:
    """Loads each bundle, which runs its self-test against numpy, and returns whether all of them passed."""
    passed = True
    for name in CHECKED | TIMED:
        with tempfile.TemporaryDirectory() as scratch:
            folder = Path(shutil.copytree(kit / "bundles" / name, Path(scratch) / name))
            write_random_weights(Bundle(folder).manifest.tensors, folder / WEIGHTS)
            try:
                with NanoLLM(folder, device="cuda", max_context_len=DEPTH + NEW_TOKENS + 1) as model:
                    print(f"{name}: passed the self-test", flush=True)
                    if name in TIMED and rounds:
                        measure(model, rounds)
            except NanoError as error:
                print(f"{name}: FAILED. {error}")
                passed = False
    return passed


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=flags.TEXT_MODEL)
    parser.add_argument("--rounds", type=int, default=5, help="0 times nothing, as for a sanitizer")
    parser.add_argument("--kit", type=Path, help="run from this kit, not from a real model")
    parser.add_argument("--prepare", type=Path, metavar="KIT", help="write a kit to this new folder, and stop")
    parser.add_argument("--target", nargs="+", default=["orin"], help="the kit's GPUs: orin, thor, sm_90 and so on")
    parser.add_argument("--python", default="3.10", help="the version that the kit's wheels are for")
    parser.add_argument("--machine", default="aarch64", choices=["aarch64", "x86_64"], help="and their processor")
    args = parser.parse_args()
    if args.prepare:
        args.prepare.mkdir(parents=True)
        write_bundles(args.prepare, args.target)
        write_program(args.prepare, args.python, args.machine)
        return 0
    print(f"{find_gpu()}, medians of {args.rounds} rounds")
    if args.kit:
        return int(not run_kit(args.kit, args.rounds))
    with NanoLLM(args.model, device="cuda") as model:
        print(f"{model.config.name}: passed the self-test")
        if args.rounds:
            measure(model, args.rounds)
    return 0


if __name__ == "__main__":
    try:
        sys.exit(main())
    except (NanoError, FileExistsError) as error:
        sys.exit(f"Error: {error}")
