"""Measures the time from the end of a spoken question to the first sound of its reply, and the agent's peak memory.

The peer is faster-whisper, llama.cpp and Piper, run one after another. It has the same models, threads and silence,
is loaded and warm, decodes greedily, keeps the system prompt in its cache, and goes to Piper with its first sentence.
nano hears each question in real time. Neither time has a sound card's buffers in it. docs/talk.md has the command.
llama-cpp-python must be an ordinary build: the one that .ci/run makes for the tests is not optimized.
"""

import argparse
import json
import os
import re
import select
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Iterator
from contextlib import ExitStack
from pathlib import Path

import numpy as np
from PIL import Image

from benchmarks.peers.others import peak_megabytes
from nano import ChatHistory, NanoLLM
from nano.chat.voice import REPLY_TOKENS, SYSTEM_PROMPT, Conversation
from nano.device.cpu import cpu_name, default_threads
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.media.sound_encoding import save_sound
from nano.model.defaults import VISION_MODEL
from nano.speech.listener import Guess
from nano.speech.recognition import DEFAULT_RECOGNIZER, SpeechRecognizer
from nano.speech.synthesis import DEFAULT_VOICE, Voice
from nano.speech.turns import TurnDetector, TurnEnded
from nano.speech.voice_files import find_voice

ASKING_VOICE = "en_US-john-medium"
WARM_UP = "How are you today?"
QUESTIONS = (
    "What is the capital of France?",
    "Why is the sky blue?",
    "Tell me something about elephants.",
    "How many legs does a spider have?",
    "Who wrote Romeo and Juliet?",
    "Explain what a robot does in a factory.",
    "Which planet is closest to the sun?",
    "Could you suggest something to cook tonight?",
    "Name the largest ocean.",
)
"""Each is asked once, since nano would find a repeated one in its cache."""
CAMERA_QUESTIONS = ("What do you see in front of you?", "Is there a person in the picture?", "Describe the scene.")
STAGES = (
    "Silence before work starts",
    "Transcript",
    "First words written",
    "First words synthesized",
    "Rest of silence",
)
PIECE = 320

FASTER_WHISPER = """
import json, sys, numpy, faster_whisper
model = faster_whisper.WhisperModel(sys.argv[1], device="cpu", compute_type="int8", cpu_threads=int(sys.argv[2]))
for line in sys.stdin:
    options = dict(language="en", beam_size=1, temperature=0, without_timestamps=True)
    segments, _ = model.transcribe(numpy.load(line.strip()), **options)
    print(json.dumps("".join(segment.text for segment in segments).strip()), flush=True)
"""


def spoken(voice: Voice, text: str) -> tuple[Sound, float]:
    """Returns a question between silences, over faint noise, and the time at which its speech ends."""
    speech = voice.synthesize(text).resampled(SPEECH_RATE).samples * 0.3
    samples = np.pad(speech, (SPEECH_RATE // 2, 3 * SPEECH_RATE))
    end = np.flatnonzero(np.abs(samples) > 0.01)[-1] / SPEECH_RATE
    return Sound(samples + np.random.default_rng(0).normal(0, 0.001, len(samples))), float(end)


class Stopwatch:
    """Stands between a conversation and its recognizer, voice and speaker, and notes when each was last used."""

    queued = 0.0
    position = 0.0

    def __init__(self, recognizer: SpeechRecognizer, voice: Voice) -> None:
        self.check_language = recognizer.check_language
        self.language = voice.language
        self._recognizer = recognizer
        self._voice = voice
        self.times: dict[str, float] = {}

    def transcribe(self, sound: Sound, **options):
        self.times = {"paused": time.perf_counter()}
        return self._recognizer.transcribe(sound, **options)

    def on_event(self, event) -> None:
        if isinstance(event, Guess):
            self.times["transcribed"] = time.perf_counter()

    def stream(self, text: str, **options) -> Iterator[Sound]:
        times = self.times
        times.setdefault("written", time.perf_counter())
        for sound in self._voice.stream(text, **options):
            times.setdefault("synthesized", time.perf_counter())
            yield sound

    def play(self, sound: Sound) -> float:
        self.times.setdefault("played", time.perf_counter())
        self.position += sound.duration
        return self.position - sound.duration

    def stop(self) -> None:
        """Does nothing, as nothing is ever queued."""


def ask_nano(model: NanoLLM, watch: Stopwatch, sound: Sound, speech_end: float, frame=None) -> list[float]:
    """Returns the seconds of each of STAGES."""
    history = ChatHistory(model, system_prompt=SYSTEM_PROMPT)
    camera = None if frame is None else lambda: frame
    watch.times = {}
    with Conversation(history, watch, watch, watch, watch.on_event, camera) as conversation:
        started = time.perf_counter()
        for end in range(PIECE, len(sound.samples), PIECE):
            time.sleep(max(started + end / SPEECH_RATE - time.perf_counter(), 0))
            conversation.hear(Sound(sound.samples[end - PIECE : end]))
            if "played" in watch.times:
                break
        if end / SPEECH_RATE < speech_end or not conversation.wait(60):
            sys.exit("The question was not taken as one turn, so it cannot be timed.")
    print("nano:", [message.content for message in history][1:], file=sys.stderr)
    moments = [watch.times[name] for name in ("paused", "transcribed", "written", "synthesized", "played")]
    return list(np.diff([started + speech_end, *moments]))


class Peer:
    """faster-whisper and Piper as programs that stay loaded, and llama.cpp through llama-cpp-python."""

    def __init__(self, args: argparse.Namespace, model: NanoLLM, folder: Path, stack: ExitStack) -> None:
        from llama_cpp import Llama

        def start(*command) -> subprocess.Popen:
            pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "bufsize": 0}
            environment = os.environ | {"OMP_NUM_THREADS": str(args.threads)}
            process = stack.enter_context(subprocess.Popen(list(map(str, command)), env=environment, **pipes))
            stack.callback(process.kill)
            return process

        python, whisper = args.faster_whisper
        self._whisper = start(python, "-I", "-c", FASTER_WHISPER, whisper, args.threads)
        self._piper = start(args.piper, "-m", find_voice(args.voice), "--output-raw")
        self._llama = Llama(args.gguf, n_ctx=1024, n_threads=args.threads, n_threads_batch=args.threads, verbose=False)
        self._model = model
        self._file = folder / "turn.npy"

    def ask(self, sound: Sound, speech_end: float) -> list[float]:
        """Returns the seconds of each of STAGES."""
        turn = [event for event in TurnDetector().feed(sound) if isinstance(event, TurnEnded)][-1]
        np.save(self._file, turn.sound.samples)
        moments = [time.perf_counter()]
        self._whisper.stdin.write(f"{self._file}\n".encode())
        question = json.loads(self._whisper.stdout.readline())
        moments.append(time.perf_counter())
        answer = self._first_sentence(question)
        moments.append(time.perf_counter())
        self._piper.stdin.write(f"{' '.join(answer.split())}\n".encode())
        assert self._piper.stdout.read(2), "Piper has ended."
        moments.append(time.perf_counter())
        while select.select([self._piper.stdout], [], [], 0.5)[0] and self._piper.stdout.read(1 << 20):
            pass
        print("peer:", [question, answer], file=sys.stderr)
        return [turn.time - speech_end, *np.diff(moments), 0.0]

    def _first_sentence(self, question: str) -> str:
        chat = ChatHistory(self._model, system_prompt=SYSTEM_PROMPT)
        chat.append("user", text=question)
        tokens = []
        for token in self._llama.generate(list(chat.rows().keys), temp=0, repeat_penalty=1):
            if token in chat.template.stop or token == self._llama.token_eos():
                break
            tokens.append(token)
            if len(tokens) == REPLY_TOKENS or re.search(r"[.!?]$", self._model.detokenize(tokens)):
                break
        return self._model.detokenize(tokens).strip()


def agent_megabytes(args: argparse.Namespace, sounds: list[Sound], folder: Path) -> float:
    """Returns the peak memory of `nano-edge talk` as it answers questions about a video."""
    save_sound([join_sounds(sounds, SPEECH_RATE)], folder / "questions.wav")
    flags = ["--audio-input", folder / "questions.wav", "--audio-output", folder / "replies.wav"]
    flags += ["--video-input", args.video, "--model", args.model, "--speech-model", args.speech_model]
    flags += ["--voice", args.voice, "--threads", str(args.threads), "--device", "cpu"]
    return peak_megabytes([sys.executable, "-m", "nano", "talk", *flags])


def print_table(columns: dict[str, list[list[float]]]) -> None:
    rows = {stage: [[run[n] for run in runs] for runs in columns.values()] for n, stage in enumerate(STAGES)}
    rows["End of speech to first sound"] = totals = [list(map(sum, runs)) for runs in columns.values()]
    print(f"| Median seconds | {' | '.join(columns)} |\n|---|{'---:|' * len(columns)}")
    for name, cells in rows.items():
        print(f"| {name} | {' | '.join(f'{statistics.median(cell):.2f}' for cell in cells)} |")
    print(f"| The slowest | {' | '.join(f'{max(cell):.2f}' for cell in totals)} |")
    if "Peer" in columns:
        medians = dict(zip(columns, map(statistics.median, totals), strict=True))
        print(f"\nnano answers {medians['Peer'] / medians['nano']:.2f}x sooner.")


def parse_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", default=str(VISION_MODEL))
    parser.add_argument("--speech-model", default=DEFAULT_RECOGNIZER)
    parser.add_argument("--voice", default=DEFAULT_VOICE)
    text = "a Python that has faster-whisper, and the converted model's folder"
    parser.add_argument("--faster-whisper", nargs=2, metavar=("PYTHON", "MODEL"), help=text)
    parser.add_argument("--gguf", help="the model's decoder as Q4_0")
    parser.add_argument("--piper", help="the piper program, which takes every core that taskset leaves it")
    parser.add_argument("--photo", help="also time questions about this picture, which is new to each")
    parser.add_argument("--video", help="also measure the whole agent's memory, with this as its camera")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--limit", type=int, help="the most questions of each kind")
    args = parser.parse_args()
    if len({bool(args.faster_whisper), bool(args.gguf), bool(args.piper)}) > 1:
        parser.error("give all of --faster-whisper, --gguf and --piper, or none")
    return args


def main() -> None:
    args = parse_arguments()
    with Voice.from_pretrained(ASKING_VOICE) as asker:
        questions = [spoken(asker, text) for text in (WARM_UP, *QUESTIONS[: args.limit])]
        camera_questions = [spoken(asker, text) for text in CAMERA_QUESTIONS[: args.limit]]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        machine = {"threads": args.threads, "device": "cpu"}
        model = stack.enter_context(NanoLLM.from_pretrained(args.model, **machine))
        recognizer = stack.enter_context(SpeechRecognizer(args.speech_model, **machine))
        watch = Stopwatch(recognizer, stack.enter_context(Voice.from_pretrained(args.voice, threads=args.threads)))
        peer = Peer(args, model, folder, stack) if args.gguf else None
        runs = [(ask_nano(model, watch, *each), peer and peer.ask(*each)) for each in questions][1:]
        columns = {"nano": [ours for ours, _ in runs]}
        if peer:
            columns["Peer"] = [theirs for _, theirs in runs]
        if args.photo:
            pixels = np.asarray(Image.open(args.photo).convert("RGB"))
            columns["nano with a camera"] = [
                ask_nano(model, watch, *each, np.roll(pixels, shift, 1)) for shift, each in enumerate(camera_questions)
            ]
    print(f"{cpu_name()}, {args.threads} threads, {len(runs)} questions\n")
    print_table(columns)
    if args.video:
        with tempfile.TemporaryDirectory() as scratch:
            peak = agent_megabytes(args, [sound for sound, _ in camera_questions], Path(scratch))
        print(f"The whole agent with a camera peaks at {peak:.0f} MB.")


if __name__ == "__main__":
    main()
