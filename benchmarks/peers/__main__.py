"""Compares nano with llama.cpp and transformers, on the same threads, in turns, with each peer at its best setting.

Run it as `python -m benchmarks.peers`. docs/performance.md says how to prepare llama.cpp's files.
"""

import argparse
import itertools
import re
import statistics
import subprocess
import sys
import tempfile
import threading
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path

import numpy as np
import skimage.data
from PIL import Image

from benchmarks.peers.others import QUESTION, VISION_MODEL, LlamaCpp, peak_megabytes, transformers_timer
from benchmarks.peers.report import Result, chart, table
from nano import NanoLLM
from nano.cli import speed
from nano.device.cpu import cpu_name, default_threads

SHORT = 256
LONG = 2048
NEW_TOKENS = 64
CLIENTS = 4
CONTEXT = 4096
ALONE = "nano alone"
Measure = Callable[[], float]
Comparison = tuple[str, str, Measure, dict[str, Measure]]
"""The name of a measure, its unit, the function that takes it for nano, and one for each peer."""


def run_comparison(comparison: Comparison, rounds: int) -> Result:
    """Measures nano and the best peer in alternating rounds. A first round warms nano up and finds that peer."""
    measure, unit, ours, peers = comparison
    ours()
    trials = {name: peer() for name, peer in peers.items()}
    choose_best = max if unit == "tokens/s" else min
    best = choose_best(trials, key=lambda name: trials[name])
    samples = [(ours(), peers[best]()) for _ in range(rounds)]
    result = Result(measure, unit, *map(statistics.median, zip(*samples, strict=True)), best)
    print(result.row(), np.round(samples, 2).tolist(), trials, file=sys.stderr, flush=True)
    return result


def beside_busy_process(measure: Measure) -> float:
    with subprocess.Popen(
        [sys.executable, "-c", "print(flush=True)\nwhile True: pass"], stdout=subprocess.PIPE
    ) as busy:
        try:
            busy.stdout.readline()
            return measure()
        finally:
            busy.kill()


def beside_busy_thread(measure: Measure) -> float:
    done = threading.Event()

    def spin() -> None:
        while not done.is_set():
            pass

    thread = threading.Thread(target=spin)
    thread.start()
    try:
        return measure()
    finally:
        done.set()
        thread.join()


def llama_cpp_settings(args: argparse.Namespace, gguf: Path) -> dict[str, LlamaCpp]:
    return {
        f"llama.cpp, flash attention {on}": LlamaCpp(args.llama_cpp, gguf, args.threads, on) for on in ("off", "on")
    }


def text_comparisons(args: argparse.Namespace, name: str, gguf: Path, in_full: bool) -> Iterator[Comparison]:
    """Yields the comparisons for a text model. `in_full` adds a long context, several clients and a busy machine."""

    def llama(method: Callable[..., float], *arguments: int) -> dict[str, Measure]:
        return {label: partial(method, peer, *arguments) for label, peer in llama_cpp_settings(args, gguf).items()}

    size = name.rpartition("/")[2].removesuffix("-Instruct")
    with NanoLLM(name, device="cpu", threads=args.threads) as model:
        decode = partial(speed.decode_rate, model, NEW_TOKENS)
        yield f"{size}, decode", "tokens/s", decode, llama(LlamaCpp.rate, 0, NEW_TOKENS)
        for tokens in (SHORT, LONG):
            prefill = partial(speed.prefill_rate, model, tokens)
            yield f"{size}, prefill of {tokens:,}", "tokens/s", prefill, llama(LlamaCpp.rate, tokens)
        if in_full:
            deep = partial(decode, LONG)
            together = partial(decode, 16, CLIENTS)
            yield f"{size}, decode after {LONG:,}", "tokens/s", deep, llama(LlamaCpp.rate, 0, NEW_TOKENS, LONG)
            yield (
                f"{size}, decode of four clients",
                "tokens/s",
                together,
                llama(LlamaCpp.batched_rate, CLIENTS, 16, NEW_TOKENS),
            )
            for what, beside in (("process", beside_busy_process), ("Python thread", beside_busy_thread)):
                yield f"{size}, decode beside a busy {what}", "tokens/s", partial(beside, decode), {ALONE: decode}
    options = f"--threads {args.threads} --max-context-len {CONTEXT} --max-new-tokens 8 --device cpu".split()
    ours = [sys.executable, "-m", "nano.completion", "--model", name, *options, "--prompt", "a " * SHORT]
    yield f"{size}, peak memory", "MB", partial(peak_megabytes, ours), llama(LlamaCpp.peak, CONTEXT, SHORT, 8)


def picture_comparisons(args: argparse.Namespace) -> Iterator[Comparison]:
    cat = Image.fromarray(skimage.data.chelsea()).resize((512, 512))
    shifts = itertools.count(1)  # Each run shifts the picture, since nano caches one that it has seen.
    with (
        NanoLLM(VISION_MODEL, quantization="q4", device="cpu", threads=args.threads) as model,
        tempfile.TemporaryDirectory() as folder,
    ):
        path = Path(folder) / "cat.png"
        cat.save(path)
        peers = {
            f"transformers, {dtype}": transformers_timer(dtype, cat, args.threads) for dtype in ("float32", "bfloat16")
        }
        for mmproj, (label, peer) in itertools.product(args.mmproj, llama_cpp_settings(args, args.vlm_gguf).items()):
            peers[f"{label}, {mmproj.stem}"] = partial(peer.picture_seconds, mmproj, path)

        def ours() -> float:
            return speed.picture_seconds(model, np.roll(np.asarray(cat), next(shifts), 1), QUESTION)

        yield "SmolVLM-256M, new frame to first token", "s", ours, peers


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--llama-cpp", type=Path, required=True, help="the folder with llama.cpp's programs")
    text_help = "a model and its Q4_0 file; repeatable, and the first gets the most measures"
    parser.add_argument("--model", nargs=2, action="append", default=[], metavar=("NAME", "GGUF"), help=text_help)
    parser.add_argument("--vlm-gguf", type=Path, help="SmolVLM-256M's decoder as Q4_0")
    parser.add_argument("--mmproj", type=Path, nargs="+", default=[], help="its vision tower, in each precision to try")
    parser.add_argument("--only", default="", metavar="REGEX", help="the measures to take")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--chart", type=Path, metavar="SVG", help="where to draw the speeds")
    args = parser.parse_args()
    if not (args.model or args.vlm_gguf) or bool(args.vlm_gguf) != bool(args.mmproj):
        parser.error("give --model, or --vlm-gguf with --mmproj, or both")
    groups = [
        text_comparisons(args, name, Path(gguf), in_full=number == 0) for number, (name, gguf) in enumerate(args.model)
    ]
    if args.vlm_gguf:
        groups.append(picture_comparisons(args))
    results = [run_comparison(each, args.rounds) for each in itertools.chain(*groups) if re.search(args.only, each[0])]
    print(f"{cpu_name()}, {args.threads} threads, medians of {args.rounds} rounds\n\n{table(results)}")
    if args.chart:
        args.chart.write_text(chart([result for result in results if result.unit != "MB" and result.peer != ALONE]))


if __name__ == "__main__":
    main()
