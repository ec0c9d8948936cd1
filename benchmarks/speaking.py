"""Compares nano's speech with piper-tts's on the same voice: how rightly Whisper hears it, how soon and how fast.

Run it from the repository's root, as `python -m benchmarks.speaking --piper PATH/bin/piper`. piper-tts is under the
GPL, so install it in an environment of its own. Whisper runs in transformers, and shares no code with nano's.
"""

import argparse
import os
import re
import select
import statistics
import subprocess
import tempfile
import time
from pathlib import Path

from benchmarks.word_errors import normalized_words, word_errors
from nano.device.memory import peak_resident_bytes
from nano.media.sound import SPEECH_RATE, Sound, join_sounds
from nano.media.sound_files import read_sound
from nano.speech.synthesis import DEFAULT_VOICE, Voice
from nano.speech.voice_files import find_voice

PLAIN = [
    "The door is open.",
    "There are two people in the kitchen, and one of them is holding a cup.",
    "A white van has been standing in front of the gate since this morning.",
    "I cannot see the package, but the camera only covers half of the porch.",
    "Would you like me to turn off the lights in the garage?",
    "The picture shows a brown dog lying on a sofa next to a window with the curtains drawn.",
    "Nobody has come to the back door today.",
    "The battery is nearly empty, so the robot is going back to its charging station.",
]
WRITTEN = {
    "numbers": [
        ("The ticket costs $12.50.", "The ticket costs twelve dollars and fifty cents."),
        ("It is -5°C outside.", "It is minus five degrees Celsius outside."),
        ("The wind blows at 10-15 km/h.", "The wind blows at ten to fifteen kilometers per hour."),
        ("The meeting starts at 3:45 pm.", "The meeting starts at three forty five PM."),
        ("It was delivered on 2024-03-05.", "It was delivered on March fifth, twenty twenty four."),
        ("The battery is at 45%, or 3.7V.", "The battery is at forty five percent, or three point seven volts."),
        ("The company raised $1.5M in 1984.", "The company raised one point five million dollars in 1984."),
        ("The box weighs 2.5 kg and is 40 cm wide.", "The box weighs 2.5 kilograms and is forty centimeters wide."),
    ],
    "Markdown": [
        ("## Summary\n**Nobody** is in the *garden*.", "Summary. Nobody is in the garden."),
        ("You need:\n- milk\n- bread\n- `butter`", "You need milk, bread, butter."),
        ("Read [the manual](https://example.com/a?b=1) first.", "Read the manual first."),
        ("Run this:\n```sh\nrm -r ~/tmp/*\n```\nThen try again.", "Run this. Then try again."),
        ("| Room | State |\n|---|---|\n| Kitchen | empty |", "Room, state. Kitchen, empty."),
        ("Good morning! 😀🎉 The coffee is ready ☕", "Good morning! The coffee is ready."),
        ("<think>The user wants a yes.</think>Yes, it is locked.", "Yes, it is locked."),
        ('Let me check.<tool_call>{"name": "look", "arguments": {}}</tool_call>', "Let me check."),
    ],
}


class Piper:
    """A running piper-tts, which writes each sentence's samples at once when they are ready."""

    def __init__(self, program: str, model: Path, rate: int) -> None:
        command = [program, "--model", str(model), "--output-raw"]
        self.process = subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE, bufsize=0)
        self.rate = rate

    def say(self, sentence: str) -> tuple[Sound, float]:
        """Returns the sound, and the seconds to its first byte."""
        descriptor = self.process.stdout.fileno()
        started = time.perf_counter()
        self.process.stdin.write(f"{sentence}\n".encode())
        data = os.read(descriptor, 1 << 20)
        seconds = time.perf_counter() - started
        while select.select([descriptor], [], [], 0.2)[0] and (more := os.read(descriptor, 1 << 20)):
            data += more
        if not data:
            raise SystemExit("piper-tts has ended.")
        return Sound.from_pcm16(data, self.rate), seconds

    def peak_bytes(self) -> int:
        return int(re.search(r"VmHWM:\s*(\d+)", Path(f"/proc/{self.process.pid}/status").read_text())[1]) * 1024


def piper_sounds(program: str, model: Path, texts: list[str]) -> list[Sound]:
    """Returns piper-tts's sound for each text. It writes a file for each line, named by the time."""
    lines = "".join(f"{' '.join(text.split())}\n" for text in texts)
    with tempfile.TemporaryDirectory() as folder:
        command = [program, "--model", str(model), "--output-dir", folder]
        subprocess.run(command, input=lines.encode(), capture_output=True, check=True)
        paths = sorted(Path(folder).iterdir(), key=lambda path: int(path.stem))
        return [join_sounds(read_sound(path), SPEECH_RATE) for path in paths]


def time_nano(voice: Voice, text: str, live: bool) -> tuple[float, float]:
    """Returns the seconds to the first sound, and the seconds of speech that are made in one second."""
    started = time.perf_counter()
    sounds = voice.stream(text, live=live)
    first = next(sounds)
    first_seconds = time.perf_counter() - started
    duration = join_sounds([first, *sounds], voice.rate).duration
    return first_seconds, duration / (time.perf_counter() - started)


def compare_speed(voice: Voice, piper: Piper, sentences: list[str], rounds: int) -> None:
    piper.say("Ready.")
    rows = {"First sound, ms": [], "Seconds of speech a second": []}
    for text in sentences * rounds:
        their_sound, their_seconds = piper.say(text)
        first_seconds, _ = time_nano(voice, text, live=True)
        _, speed = time_nano(voice, text, live=False)
        rows["First sound, ms"].append((first_seconds * 1000, their_seconds * 1000))
        rows["Seconds of speech a second"].append((speed, their_sound.duration / their_seconds))
    rows["Peak memory of the process, MB"] = [(peak_resident_bytes() / 1e6, piper.peak_bytes() / 1e6)]
    print("| Median | nano | piper-tts | Ratio |\n|---|---|---|---|")
    for name, pairs in rows.items():
        ours, theirs = map(statistics.median, zip(*pairs, strict=True))
        print(f"| {name} | {ours:.1f} | {theirs:.1f} | {ours / theirs:.2f} |")


def compare_words(
    voice: Voice, program: str, model_path: Path, cases: dict[str, list[tuple[str, str]]], whisper: str
) -> None:
    from transformers import WhisperForConditionalGeneration, WhisperProcessor, logging

    logging.set_verbosity_error()
    processor = WhisperProcessor.from_pretrained(whisper)
    model = WhisperForConditionalGeneration.from_pretrained(whisper)

    def transcribe(sound: Sound) -> str:
        inputs = processor(sound.resampled(SPEECH_RATE).samples, sampling_rate=SPEECH_RATE, return_tensors="pt")
        tokens = model.generate(inputs.input_features, language="en", max_new_tokens=80)
        return processor.batch_decode(tokens, skip_special_tokens=True)[0].strip()

    normalize = processor.tokenizer.normalize

    table = ["\n| Text | Words | nano's word errors | piper-tts's |\n|---|---|---|---|"]
    for kind, pairs in cases.items():
        errors = {"nano": 0, "piper-tts": 0}
        their_sounds = piper_sounds(program, model_path, [written for written, _ in pairs])
        for (written, spoken), their_sound in zip(pairs, their_sounds, strict=True):
            right = [spoken, written] if kind == "numbers" else [spoken]  # Whisper may write "3.7V" too.
            for name, sound in (("nano", voice.synthesize(written)), ("piper-tts", their_sound)):
                heard = transcribe(sound)
                if count := min(word_errors(normalize(text), normalize(heard)) for text in right):
                    errors[name] += count
                    print(f"{name}: {written!r} was heard as {heard!r}")
        total = sum(len(normalized_words(normalize(spoken))) for _, spoken in pairs)
        table.append(f"| {kind} | {total} | {errors['nano']} | {errors['piper-tts']} |")
    print("\n".join(table))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--piper", required=True, help="piper-tts's program")
    parser.add_argument("--voice", default=DEFAULT_VOICE, help="an English one")
    parser.add_argument("--whisper", default="openai/whisper-base")
    parser.add_argument("--only", choices=["speed", "words"])
    parser.add_argument("--limit", type=int, help="the most texts of each kind")
    parser.add_argument("--rounds", type=int, default=3, help="of the timings")
    args = parser.parse_args()
    cases = {"plain": [(text, text) for text in PLAIN], **WRITTEN}
    model_path = find_voice(args.voice)
    with Voice.from_pretrained(args.voice, threads=len(os.sched_getaffinity(0))) as voice:  # piper-tts takes all cores
        if args.only != "words":
            piper = Piper(args.piper, model_path, voice.rate)
            with piper.process:
                compare_speed(voice, piper, PLAIN[: args.limit], args.rounds)
        if args.only != "speed":
            chosen = {kind: pairs[: args.limit] for kind, pairs in cases.items()}
            compare_words(voice, args.piper, model_path, chosen, args.whisper)


if __name__ == "__main__":
    main()
