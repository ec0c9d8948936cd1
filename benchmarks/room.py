"""Holds conversations with real models in rooms that feed the speaker back to the microphone.

    python -m benchmarks.room [rooms] [quiet] [pulse]

rooms  Utterances in five simulated rooms. Every other one talks over the reply before it. Each must make one turn.
quiet  Silence and noise, which must make no turn.
pulse  Utterances in real time, through PortAudio and a PulseAudio null sink whose monitor is the microphone.

The speech comes from Debian's asterisk-core-sounds-en and -g722. The exit status is 1 if anything falls short.
"""

import argparse
import os
import re
import statistics
import subprocess
import sys
import threading
import time
from contextlib import ExitStack
from dataclasses import dataclass, field

import numpy as np
from scipy.signal import lfilter

from benchmarks.word_errors import error_rate
from nano import ChatHistory, NanoLLM
from nano.chat.voice import Asked, Conversation
from nano.media.sound import SPEECH_RATE, Sound
from nano.model.defaults import VISION_MODEL
from nano.speech.devices import SoundDevice, SoundInput
from nano.speech.recognition import DEFAULT_RECOGNIZER, SpeechRecognizer
from nano.speech.synthesis import DEFAULT_VOICE, Voice
from tests.support.pulse import Pulse
from tests.support.room import Room
from tests.support.speech import prompt_texts, recorded, recorded_file

ROOMS = [
    {"delay": 0.05, "gain": 1.0, "reverberation": 0.25, "clarity_db": 12, "distortion": 1.0, "seed": 1001},
    {"delay": 0.10, "gain": 0.5, "reverberation": 0.45, "clarity_db": 5, "drift_ppm": 80, "seed": 1002},
    {"delay": 0.15, "gain": 0.2, "reverberation": 0.8, "clarity_db": 0, "noise": 0.003, "seed": 1003},
    {"delay": 0.20, "gain": 0.8, "reverberation": 0.35, "clarity_db": 9, "drift_ppm": -60, "seed": 1004},
    {"delay": 0.25, "gain": 0.7, "reverberation": 0.6, "clarity_db": 3, "distortion": 1.0, "seed": 1005},
]
PERSON_LEVEL = 0.05
"""The root mean square of a person at the microphone. A voice's is about twice that, before a room's gain."""
STEP = 0.032
TALK_OVER_AFTER = 1.2
MOST_STOP_SECONDS = 0.3
PATIENCE = 120


def utterances(count):
    """Returns recorded sentences of 4 to 8 words, and one single word in five, with their texts."""
    texts = prompt_texts()
    sentences = [name for name, text in texts.items() if re.fullmatch(r"[A-Z][a-z]*( [a-z]+){3,7}\.", text.strip())]
    sentences = [name for name in sentences if recorded_file(name).exists()]
    single_words = ["activated", "hello", "digits/day-1", "calling"]
    names = [single_words[n // 5 % 4] if n % 5 == 3 else sentences[n * 7 % len(sentences)] for n in range(count)]
    return [(Sound(sound.samples * PERSON_LEVEL / sound.samples.std()), text) for sound, text in map(recorded, names)]


class PulseRoom:
    """As much of `Room` as is used here, on real devices.

    The person is only in the null sink's left channel, so the right one shows when nano's own sound ends.
    """

    def __init__(self, stack):
        os.environ.update(stack.enter_context(Pulse()).environment)
        self.speaker = stack.enter_context(SoundDevice("speaker"))
        self.microphone = stack.enter_context(SoundInput("loopback"))
        self.last_played_at = None
        self.most_lag = 0.0
        self._heard_until = None
        self._format = ["--raw", "--format=s16le", f"--rate={SPEECH_RATE}", "--channels=2"]
        command = ["parec", "--device=speaker.monitor", "--latency-msec=10", *self._format]
        monitor = stack.enter_context(subprocess.Popen(command, stdout=subprocess.PIPE))
        watcher = threading.Thread(target=self._watch, args=(monitor.stdout,))
        watcher.start()
        stack.callback(watcher.join)
        stack.callback(monitor.kill)

    def _watch(self, monitor):
        while data := monitor.read(640):
            if np.abs(np.frombuffer(data, "<i2")[1::2]).max() > 8:
                self.last_played_at = self.time

    @property
    def time(self):
        return time.monotonic()

    def say(self, sound):
        left = Sound(2 * sound.samples).pcm16()  # The microphone hears the mean of both channels.
        data = np.stack([left, np.zeros_like(left)], axis=1).tobytes()
        command = ["pacat", "--device=speaker", "--latency-msec=100", *self._format]
        threading.Thread(target=subprocess.run, args=(command,), kwargs={"input": data, "check": True}).start()

    def read(self, seconds):
        sound = self.microphone.read(1) or Sound(np.empty(0))
        if self._heard_until is None:
            self._heard_until = self.time
        self.most_lag = max(self.most_lag, self.time - self._heard_until)
        self._heard_until = min(self._heard_until + sound.duration, self.time)
        return sound


@dataclass
class Results:
    turns: list = field(default_factory=list)
    """The text of each utterance, paired with the questions that nano took from it."""
    detections: list = field(default_factory=list)
    stops: list = field(default_factory=list)
    talked_over: int = 0
    self_interruptions: int = 0


class Session:
    """A conversation in one room. In a simulated one, the models take no audio time."""

    def __init__(self, models, room, output):
        model, recognizer, voice = models
        self.room = room
        self.output = output
        self.starts = []
        self.questions = []
        history = ChatHistory(model, system_prompt="You are a voice assistant. Answer in two or three sentences.")
        generation = {"min_new_tokens": 20, "max_new_tokens": 24}  # Every reply is long enough to talk over.
        self.conversation = Conversation(history, recognizer, voice, output, self._note, generation=generation)

    def _note(self, event):
        if isinstance(event, Asked):
            if event.continues:
                self.questions.pop()
            self.questions.append(event.text)

    def _step(self):
        was_open = self.conversation.is_turn_open
        sound = self.room.read(STEP)
        heard_at = self.room.time
        self.conversation.hear(sound)
        if self.conversation.is_turn_open and not was_open:
            self.starts.append(heard_at)
        if isinstance(self.room, Room):
            self.conversation.wait_for_transcript(PATIENCE)
            deadline = time.monotonic() + PATIENCE
            while self.is_replying and not self.output.queued and time.monotonic() < deadline:
                time.sleep(0.005)

    @property
    def is_replying(self):
        return not self.conversation.is_turn_open and not self.conversation.wait(0)

    def pass_time(self, seconds, until=lambda: False):
        end = self.room.time + seconds
        while self.room.time < end and not until():
            self._step()

    def converse(self, script, results):
        self.pass_time(0.5)
        for number, (sound, text) in enumerate(script):
            self.starts.clear()
            asked = len(self.questions)
            self._say(sound, results)
            self.pass_time(PATIENCE, until=lambda: self.output.queued or self.conversation.wait(0))
            self.starts.clear()
            if number % 2 == 0 and number + 1 < len(script):
                self.pass_time(TALK_OVER_AFTER)
            else:
                self.pass_time(PATIENCE, until=lambda: self.conversation.wait(0))
                self.pass_time(1.5)
            results.self_interruptions += len(self.starts)
            results.turns.append((text, self.questions[asked:]))
            print(f"  {text!r} was heard as {self.questions[asked:]}", file=sys.stderr)

    def _say(self, sound, results):
        began = self.room.time
        talks_over = self.output.queued > 0
        results.talked_over += talks_over
        self.room.say(sound)
        self.pass_time(sound.duration + 0.3, until=lambda: self.starts)
        if talks_over and self.starts:
            self.pass_time(2 * MOST_STOP_SECONDS)
            results.detections.append(self.starts[0] - began)
            results.stops.append(max(self.room.last_played_at - self.starts[0], 0))
        self.pass_time(began + sound.duration + 0.3 - self.room.time)


def report(name, results):
    count = len(results.turns)
    exact = sum(len(questions) == 1 for _, questions in results.turns)
    turns = sum(len(questions) for _, questions in results.turns)
    errors = error_rate((text, " ".join(questions)) for text, questions in results.turns)
    print(f"{name}: {count} utterances made {turns} turns, and {exact} made exactly one. Word errors: {errors:.1f}%")
    print(f"{name}: nano interrupted itself {results.self_interruptions} times")
    print(f"{name}: {len(results.stops)} of {results.talked_over} interruptions were detected")
    if not results.stops:
        return False
    for what, seconds in ("detected after their start", results.detections), ("silent after that", results.stops):
        print(f"{name}: {what}: median {statistics.median(seconds) * 1000:.0f} ms, most {max(seconds) * 1000:.0f} ms")
    stopped = len(results.stops) == results.talked_over and max(results.stops) <= MOST_STOP_SECONDS
    return exact == count and stopped and not results.self_interruptions


def in_rooms(models, args):
    results = Results()
    script = utterances(args.utterances)
    for settings, start in zip(ROOMS, range(0, len(script), 4), strict=False):
        room = Room(**settings)
        session = Session(models, room, room)
        with session.conversation:
            session.converse(script[start : start + 4], results)
    return report("rooms", results)


def noises(seconds):
    """Yields ten seconds each of silence, hiss, a fan, mains hum, knocks and beeps, at levels up to a person's."""
    rng = np.random.default_rng(1)
    times = np.arange(10 * SPEECH_RATE) / SPEECH_RATE
    for number in range(round(seconds / 10)):
        hiss = rng.standard_normal(len(times))
        kinds = [
            np.zeros(len(times)),
            hiss,
            lfilter([1], [1, -0.97], hiss) * (1 + 0.3 * np.sin(2 * np.pi * 7 * times)),
            sum(np.sin(2 * np.pi * 50 * harmonic * times) / harmonic for harmonic in range(1, 12)),
            lfilter([1], [1, -0.9], hiss) * np.exp(-30 * (times % rng.uniform(0.3, 2))),
            np.sin(2 * np.pi * rng.uniform(400, 3000) * times) * (times % 1 < 0.3),
        ]
        samples = kinds[number % len(kinds)]
        yield Sound(samples / (samples.std() or 1) * PERSON_LEVEL * rng.uniform(0.1, 1))


def in_quiet(models, args):
    room = Room(**ROOMS[1])
    session = Session(models, room, room)
    with session.conversation:
        for noise in noises(60 * args.minutes):
            room.say(noise)
            session.pass_time(noise.duration)
    onsets = f"{len(session.starts)} sounds were taken for the start of speech"
    print(f"quiet: {room.time / 60:.1f} minutes made {len(session.questions)} turns {session.questions}. {onsets}")
    return not session.questions


def through_pulse(models, args):
    results = Results()
    with ExitStack() as stack:
        room = PulseRoom(stack)
        session = Session(models, room, room.speaker)
        with session.conversation:
            session.converse(utterances(args.pulse_utterances), results)
        glitches = f"{room.speaker.underruns} underruns, {room.microphone.overruns} overruns"
        print(f"pulse: {glitches}, and sound was heard at most {room.most_lag * 1000:.0f} ms late")
    return report("pulse", results)


PARTS = {"rooms": in_rooms, "quiet": in_quiet, "pulse": through_pulse}


def main():
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("parts", nargs="*", metavar="PART", help="default: all")
    parser.add_argument("--model", default=VISION_MODEL)
    parser.add_argument("--speech-model", default=DEFAULT_RECOGNIZER)
    parser.add_argument("--voice", default=DEFAULT_VOICE)
    parser.add_argument("--utterances", type=int, default=20, choices=range(2, 21), metavar="N")
    parser.add_argument("--pulse-utterances", type=int, default=6, metavar="N")
    parser.add_argument("--minutes", type=float, default=10, help="of silence and noise")
    args = parser.parse_args()
    if unknown := set(args.parts) - set(PARTS):
        parser.error(f"There is no part {unknown.pop()}. Choose from: {', '.join(PARTS)}")
    with (
        NanoLLM.from_pretrained(args.model) as model,
        SpeechRecognizer.from_pretrained(args.speech_model) as recognizer,
    ):
        models = model, recognizer, Voice.from_pretrained(args.voice)
        passed = [PARTS[part](models, args) for part in args.parts or PARTS]
    return 0 if all(passed) else 1


if __name__ == "__main__":
    sys.exit(main())
