"""Compares nano's Whisper with transformers, faster-whisper and whisper.cpp: word error rate, speed and peak memory.

Each contestant runs in a process of its own, and they take turns, a language at a time. All get the same 16 kHz WAVs.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
import wave
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

from benchmarks.word_errors import error_rate
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.media.sound_files import read_sound
from nano.speech.recognition import DEFAULT_RECOGNIZER

TARGET_POINTS = 1.5
TARGET_SPEEDUP = 1.5
WORKER = Path(__file__).with_name("transcription_worker.py")


@dataclass(frozen=True)
class Clip:
    name: str
    language: str
    sound: Sound
    text: str


@dataclass
class Result:
    """What one contestant has done so far."""

    texts: list[str] = field(default_factory=list)
    seconds: float = 0.0
    peak_bytes: int = 0

    def add(self, other: "Result") -> None:
        self.texts += other.texts
        self.seconds += other.seconds
        self.peak_bytes = max(self.peak_bytes, other.peak_bytes)


Contestant = Callable[[str, list[Path]], Result]
"""Takes a language's code, and WAV files in that language."""


def read_clips(folder: Path) -> list[Clip]:
    """Reads clips with names such as fleurs-de-003.ogg, each beside a .txt with its words, in order of language."""
    clips = []
    for path in sorted(folder.glob("*-*-*")):
        if path.suffix != ".txt":
            sound = join_sounds(read_sound(path), SPEECH_RATE)
            clips.append(Clip(path.stem, path.stem.split("-")[-2], sound, path.with_suffix(".txt").read_text()))
    if not clips:
        sys.exit(f"{folder} has no clips with names such as fleurs-de-003.ogg.")
    return sorted(clips, key=lambda clip: clip.language)


def write_wav(clip: Clip, folder: Path) -> Path:
    path = folder / f"{clip.name}.wav"
    with wave.open(str(path), "wb") as file:
        file.setparams((1, 2, SPEECH_RATE, 0, "NONE", ""))
        file.writeframes(clip.sound.pcm16().tobytes())
    return path


def run_measured(command: list[Any]) -> tuple[str, str, int]:
    """Runs a program, and returns its stdout, its stderr and its peak resident bytes.

    Linux starts a child's peak at its parent's size, so a bare Python stands between this process and the program.
    """
    between = """if True:
        import resource, subprocess, sys
        status = subprocess.call(sys.argv[1:])
        print("", resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss * 1024, file=sys.stderr)
        sys.exit(status)"""
    done = subprocess.run([sys.executable, "-c", between, *map(str, command)], capture_output=True, text=True)
    if done.returncode:
        sys.exit(f"{command[0]} failed:\n{done.stderr}")
    return done.stdout, done.stderr, int(done.stderr.split()[-1])


def run_worker(python: str, kind: str, options: dict[str, Any], language: str, paths: list[Path]) -> Result:
    stdout, _, peak_bytes = run_measured([python, WORKER, kind, json.dumps(options), language, *paths])
    return Result(**json.loads(stdout), peak_bytes=peak_bytes)


def run_whisper_cpp(program: str, model: str, threads: int, language: str, paths: list[Path]) -> Result:
    greedy = ["--beam-size", 1, "--best-of", 1, "--no-fallback", "--no-timestamps", "--no-gpu", "--output-txt"]
    _, log, peak_bytes = run_measured([program, "-m", model, "-t", threads, "-l", language, *greedy, *paths])
    milliseconds = dict(re.findall(r"(load|total) time = *([\d.]+) ms", log))
    texts = [Path(f"{path}.txt").read_text(errors="replace") for path in paths]
    return Result(texts, (float(milliseconds["total"]) - float(milliseconds["load"])) / 1000, peak_bytes)


def own_contestants(args: argparse.Namespace) -> dict[str, Contestant]:
    common = {"model": args.model, "threads": args.threads}
    ours = common | {"quantization": args.quantization, "device": args.device}
    contestants: dict[str, Contestant] = {
        "nano": partial(run_worker, sys.executable, "nano", ours),
        "nano, live": partial(run_worker, sys.executable, "nano", ours | {"live": True}),
    }
    if not args.no_transformers:
        contestants["transformers"] = partial(run_worker, sys.executable, "transformers", common)
    return contestants


def peers(args: argparse.Namespace) -> dict[str, Contestant]:
    contestants: dict[str, Contestant] = {}
    if args.faster_whisper:
        python, model = args.faster_whisper
        options = {"model": model, "threads": args.threads}
        contestants["faster-whisper, int8"] = partial(run_worker, python, "faster-whisper", options)
    program, *models = args.whisper_cpp or [None]
    for model in models:
        contestants[f"whisper.cpp, {Path(model).stem}"] = partial(run_whisper_cpp, program, model, args.threads)
    return contestants


def run_all(contestants: dict[str, Contestant], clips: list[Clip]) -> dict[str, Result]:
    results = {name: Result() for name in contestants}
    with tempfile.TemporaryDirectory() as folder:
        contestants["nano"](clips[0].language, [])  # The bundle is built now, and not in a measured run.
        for language in dict.fromkeys(clip.language for clip in clips):
            paths = [write_wav(clip, Path(folder)) for clip in clips if clip.language == language]
            for name, run in contestants.items():
                print(f"{language}: {name}", file=sys.stderr)
                results[name].add(run(language, paths))
    return results


def rate_of(clips: list[Clip], result: Result, language: str | None = None) -> float:
    pairs = zip(clips, result.texts, strict=True)
    return error_rate((clip.text, text) for clip, text in pairs if language in (None, clip.language))


def report(clips: list[Clip], results: dict[str, Result], peer_names: list[str]) -> None:
    languages = list(dict.fromkeys(clip.language for clip in clips))
    print(f"{len(clips)} clips with {sum(clip.sound.duration for clip in clips):.0f} s of sound.\n")
    print(f"| Recognizer | WER, % | {' | '.join(languages)} | Seconds | Peak, MB |")
    print("|---" * (len(languages) + 4) + "|")
    for name, result in results.items():
        rates = " | ".join(f"{rate_of(clips, result, language):.1f}" for language in [None, *languages])
        print(f"| {name} | {rates} | {result.seconds:.1f} | {result.peak_bytes / 1e6:.0f} |")
    ours = results["nano"]
    if "transformers" in results:
        points = rate_of(clips, ours) - rate_of(clips, results["transformers"])
        print(f"\nWord error rate against transformers: {points:+.1f} points (the target is within {TARGET_POINTS}).")
    if peer_names:
        name = min(peer_names, key=lambda name: results[name].seconds)
        speedup, memory = results[name].seconds / ours.seconds, ours.peak_bytes / results[name].peak_bytes
        print(f"\nAgainst {name}: {speedup:.2f}x the speed (target {TARGET_SPEEDUP}x), in {memory:.2f}x the memory.")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of clips such as fleurs-de-003.ogg, each with a .txt")
    parser.add_argument("--model", default=DEFAULT_RECOGNIZER)
    parser.add_argument("--quantization")
    parser.add_argument("--device", default="cpu")
    parser.add_argument("--threads", type=int, default=len(os.sched_getaffinity(0)))
    parser.add_argument("--limit", type=int, help="use only the first so many clips")
    parser.add_argument("--no-transformers", action="store_true")
    parser.add_argument(
        "--faster-whisper", nargs=2, metavar=("PYTHON", "MODEL"), help="a Python with it, and its model"
    )
    parser.add_argument("--whisper-cpp", nargs="+", metavar="PATH", help="whisper-cli, and then one model or more")
    args = parser.parse_args()
    clips = read_clips(args.clips)[: args.limit]
    report(clips, run_all(own_contestants(args) | peers(args), clips), list(peers(args)))


if __name__ == "__main__":
    main()
