"""Transcribes long recordings that are made of clips: for the words at windows' edges, and for the peak memory."""

import argparse
import itertools
import json
import sys
import tempfile
import time
from collections.abc import Iterator
from pathlib import Path

import numpy as np

from benchmarks.transcription import Clip, read_clips, run_measured
from benchmarks.word_errors import error_rate
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.media.sound_encoding import save_sound
from nano.speech.recognition import DEFAULT_RECOGNIZER, SpeechRecognizer

PARTS = ["edges", "memory"]
SECONDS_BETWEEN_CLIPS = 600
SECONDS_OF_NOISE = 30


def report_edges(clips: list[Clip], model: str) -> None:
    """Compares each language's clips, one by one, with the same clips joined without a gap."""
    print("| Language | Seconds | WER one by one, % | WER joined, % |\n|---|---|---|---|")
    with SpeechRecognizer(model) as recognizer:
        for language, grouped in itertools.groupby(clips, lambda clip: clip.language):
            group = list(grouped)
            reference = " ".join(clip.text for clip in group)
            apart = " ".join(recognizer.transcribe(clip.sound, language=language).text for clip in group)
            joined = recognizer.transcribe(join_sounds((clip.sound for clip in group), SPEECH_RATE), language=language)
            rates = " | ".join(f"{error_rate([(reference, text)]):.1f}" for text in (apart, joined.text))
            print(f"| {language} | {joined.duration:.0f} | {rates} |", flush=True)


def sparse_recording(clips: list[Clip]) -> Iterator[Sound]:
    """Yields a stretch of SECONDS_BETWEEN_CLIPS for each clip: the clip, then noise, then silence."""
    noise = np.random.default_rng(0).normal(0, 0.003, SECONDS_OF_NOISE * SPEECH_RATE)
    for clip in clips:
        samples = np.concatenate([clip.sound.samples, noise])
        yield Sound(np.pad(samples, (0, SECONDS_BETWEEN_CLIPS * SPEECH_RATE - len(samples))))


def report_memory(clips: list[Clip], model: str, hours: float) -> None:
    """Runs the command on a short and a long recording, in which somebody speaks every ten minutes."""
    SpeechRecognizer(model).close()  # The bundle is built now, and not in a measured run.
    clips = [clip for clip in clips if clip.language == clips[0].language]
    print("| Hours | WER, % | Seconds | Peak, MB |\n|---|---|---|---|")
    for count in (3, round(hours * 3600 / SECONDS_BETWEEN_CLIPS)):
        spoken = list(itertools.islice(itertools.cycle(clips), count))
        with tempfile.TemporaryDirectory() as folder:
            save_sound(sparse_recording(spoken), path := Path(folder) / "long.flac")
            started = time.perf_counter()
            command = [sys.executable, "-m", "nano", "transcribe", path, "--json", "--model", model]
            stdout, _, peak_bytes = run_measured(command)
            seconds = time.perf_counter() - started
        result = json.loads(stdout)
        rate = error_rate([(" ".join(clip.text for clip in spoken), result["text"])])
        print(f"| {result['duration'] / 3600:.1f} | {rate:.1f} | {seconds:.0f} | {peak_bytes / 1e6:.0f} |", flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("clips", type=Path, help="a folder of clips such as fleurs-de-003.ogg, each with a .txt")
    parser.add_argument("--parts", nargs="+", choices=PARTS, default=PARTS)
    parser.add_argument("--model", default=DEFAULT_RECOGNIZER)
    parser.add_argument("--hours", type=float, default=10)
    args = parser.parse_args()
    clips = read_clips(args.clips)
    if "edges" in args.parts:
        report_edges(clips, args.model)
    if "memory" in args.parts:
        report_memory(clips, args.model, args.hours)


if __name__ == "__main__":
    main()
