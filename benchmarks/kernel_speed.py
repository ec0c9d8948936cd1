"""Profiles a step on the CPU: each kernel's share of the time, and its rates beside the machine's peak rates."""

import argparse
import time
from collections import Counter, defaultdict

import numpy as np

from nano import NanoLLM
from nano.cli import flags
from nano.engines.protocol import Chunk, OutputRequest
from nano.model.whisper import WhisperModel
from nano.runtime import peak_rates
from nano.weights.bundle import Bundle
from nano.weights.program import PAGE


def profile(title: str, runtime, bundle: Bundle, target: str, routine: str, repeats: int) -> None:
    """Runs the routine launch by launch, on the inputs of its last run. That adds a few microseconds to each."""
    launches = bundle.program(target).routines[routine]
    seconds = defaultdict(list)
    work = {}  # For each matrix kernel, the bytes and the multiply-accumulates of one launch.
    counts = Counter(launch.kernel for launch in launches)
    for _ in range(repeats):
        totals = Counter()
        for number, launch in enumerate(launches):
            started = time.perf_counter()
            runtime.run(routine, slice(number, number + 1))
            totals[launch.kernel] += time.perf_counter() - started
        for kernel, total in totals.items():
            seconds[kernel].append(total)
    for launch in launches:
        if launch.kernel.startswith(("linear", "upprojection")):
            form = next(bundle.matrices[name] for name in launch.arguments if name in bundle.matrices)
            work[launch.kernel] = (
                form.nbytes,
                form.rows * form.columns * runtime.read(launch.arguments[0], 0, 1)[0].item(),
            )
    medians = {kernel: float(np.median(samples)) for kernel, samples in seconds.items()}
    whole = sum(medians.values())
    print(f"\n{title}: {1e3 * whole:.2f} ms")
    for kernel, total in sorted(medians.items(), key=lambda item: -item[1]):
        rates = "".join(
            f"{amount * counts[kernel] / total / 1e9:9.1f} {unit}"
            for amount, unit in zip(work.get(kernel, ()), ("GB/s", "GMAC/s"), strict=False)
        )
        if total > 0.003 * whole:
            print(f"  {kernel:16}{counts[kernel]:4} x {1e3 * total:9.2f} ms {total / whole:4.0%}{rates}")


def profile_whisper(name: str, threads: int | None) -> None:
    with WhisperModel(name, device="cpu", threads=threads) as model:
        features = np.random.default_rng(0).uniform(-1, 1, (model.mel_bins, model.max_frames))
        with model.window(features) as window:
            window.logits(range(20))
            window.logits(range(21))
            where = (model._engine._runtime, Bundle(model.folder), model.target)
            profile("1 token after 20", *where, "step", 15)
            profile("The audio encoder", *where, "audio", 3)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=flags.TEXT_MODEL)
    parser.add_argument("--whisper", metavar="MODEL", help="profile this Whisper model instead")
    parser.add_argument("--threads", type=int)
    parser.add_argument(
        "--steps", nargs="*", default=["1@0", "4@0", "1@2048", "256@0", "256@1792"], metavar="ROWS@DEPTH"
    )
    args = parser.parse_args()
    if args.whisper:
        profile_whisper(args.whisper, args.threads)
        return
    with NanoLLM(args.model, device="cpu", threads=args.threads) as model:
        engine = model.backend.scheduler.engine
        bundle = Bundle(model.backend.folder)
        target = model.config.target
        bandwidth = peak_rates.cpu_bandwidth(bundle, target, model.config.threads)
        peak = peak_rates.cpu_peak(bundle, target, model.config.threads)
        print(f"Limits: {bandwidth / 1e9:.1f} GB/s, {peak / 1e9:.0f} GMAC/s")
        for step in args.steps:
            rows, depth = map(int, step.split("@"))
            pages = range((depth + rows) // PAGE + 1)
            want = OutputRequest(rows if rows <= 8 else 1)
            engine.step([Chunk(list(range(100, 100 + rows)), {}, pages, depth, range(depth, depth + rows), want)])
            profile(f"{rows} rows after {depth}", engine._runtime, bundle, target, "step", 15 if rows <= 8 else 3)
        if model.has_vision:
            model.embed_image(np.random.default_rng(0).integers(0, 256, (480, 640, 3), np.uint8))
            profile("The vision tower", engine._runtime, bundle, target, "encode", 3)


if __name__ == "__main__":
    main()
