"""Compares this nano's speed with another installed version's, such as the last release. The two take turns."""

import argparse
import json
import os
import statistics
import subprocess
import sys
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

TEXT_MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
LOAD_OPTIONS = {"quantization": "q4", "max_context_len": 4096, "device": "cpu"}
"""These are spelt out because the defaults differ between versions."""
PROMPT_TOKENS = 256
NEW_TOKENS = 64
FRAME_TOKENS = 8


def exactly(tokens: int) -> dict[str, int | bool]:
    return {"max_new_tokens": tokens, "min_new_tokens": tokens, "speculate": False}


def serve_measures() -> None:
    """Runs in each version's own Python, on the public API alone. It answers a measure's name with its seconds."""
    import numpy as np
    import skimage.data
    from PIL import Image

    from nano import ChatHistory, NanoLLM

    text_model = NanoLLM.from_pretrained(TEXT_MODEL, **LOAD_OPTIONS)
    vision_model = NanoLLM.from_pretrained(VISION_MODEL, **LOAD_OPTIONS)
    random = np.random.default_rng(0)
    frame = np.array(Image.fromarray(skimage.data.chelsea()).resize((1280, 720)))

    def generate(prompt_tokens: int, new_tokens: int) -> None:
        text_model.generate(random.integers(100, 40000, prompt_tokens), **exactly(new_tokens)).wait()

    def answer_about_frame() -> None:
        frame[0] = random.integers(0, 256, frame[0].shape)  # No cache has seen this frame.
        history = ChatHistory(vision_model)
        history.append("user", image=frame, text="What animal is this?")
        history.generate(**exactly(FRAME_TOKENS)).wait()

    measures = {
        "decode": lambda: generate(1, NEW_TOKENS),
        "prefill": lambda: generate(PROMPT_TOKENS, 1),
        "frame": answer_about_frame,
    }
    for name in sys.stdin:
        print(json.dumps(seconds_of(measures[name.strip()])), flush=True)


def seconds_of(work: Callable[[], object]) -> float:
    started = time.perf_counter()
    work()
    return time.perf_counter() - started


@contextmanager
def version(python: str, home: Path) -> Iterator[Callable[[str], float]]:
    """Yields a function that takes one measure with that Python. Each version keeps its bundles in its own `home`."""
    home.mkdir(parents=True, exist_ok=True)
    where = {"env": os.environ | {"NANO_HOME": str(home)}, "cwd": home, "text": True}
    flags = [f"--{name.replace('_', '-')}={value}" for name, value in LOAD_OPTIONS.items()]
    start_up = [python, "-m", "nano.chat", "--model", TEXT_MODEL, *flags, "--max-new-tokens=1", "--prompt", "Hi"]
    command = [python, str(Path(__file__).resolve()), "--worker"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, **where) as worker:

        def measure(name: str) -> float:
            if name == "start-up":
                return seconds_of(lambda: subprocess.run(start_up, check=True, capture_output=True, **where))
            print(name, file=worker.stdin, flush=True)
            return json.loads(worker.stdout.readline())

        yield measure


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("python", help="the Python of an environment that has the other version")
    parser.add_argument("--homes", type=Path, required=True, help="a folder for both versions' bundles")
    parser.add_argument("--rounds", type=int, default=30)
    args = parser.parse_args()
    print("| Measure | This version, s | The other, s | Ratio of times (quartiles) |\n|---|---|---|---|")
    with ExitStack() as stack:
        this = stack.enter_context(version(sys.executable, args.homes.resolve() / "this"))
        other = stack.enter_context(version(args.python, args.homes.resolve() / "other"))
        for name in ("decode", "prefill", "frame", "start-up"):
            this(name)  # The first run builds the bundles, and warms the caches.
            other(name)
            seconds: dict[Callable[[str], float], list[float]] = {this: [], other: []}
            for number in range(args.rounds):
                for measure in (this, other) if number % 2 else (other, this):
                    seconds[measure].append(measure(name))
            ratios = [ours / theirs for ours, theirs in zip(seconds[this], seconds[other], strict=True)]
            low, median, high = statistics.quantiles(ratios, n=4)
            ours, theirs = map(statistics.median, seconds.values())
            print(f"| {name} | {ours:.3f} | {theirs:.3f} | {median:.3f} ({low:.3f} to {high:.3f}) |", flush=True)


if __name__ == "__main__":
    serve_measures() if sys.argv[1:] == ["--worker"] else main()
