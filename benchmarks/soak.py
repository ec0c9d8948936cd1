"""Measures memory over 100,000 frames and 300 answers beside a stalled consumer, and the cost of more questions."""

import argparse
import statistics
import threading
import time

import numpy as np
import skimage.data

from nano import Agent, NanoLLM, Plugin
from nano.device.memory import resident_bytes
from nano_plugins import FrameGate, FrameQuery
from nano_vision.frame import Frame

WARM_UP_ANSWERS = 50  # By this answer, the cache of recent pictures is full.
QUESTIONS = ["Is there a cat?", "Is there a person?", "Is it dark?"]
_PHOTO = skimage.data.chelsea()[:240, :320]


def frame(number: int, shift: int) -> Frame:
    pixels = np.roll(_PHOTO, (7 * shift, 11 * shift), (0, 1))
    return Frame(pixels, "synthetic", number, number / 30, time.monotonic(), live=True)


class Camera(Plugin):
    """A source whose scene changes once for each answer. It waits only when it is a whole scene ahead of the model."""

    def __init__(self, frames: int, scenes: int, answers: list[int]) -> None:
        super().__init__(inputs=0)
        self._frames = frames
        self._scenes = scenes
        self._answers = answers

    def run(self) -> None:
        for number in range(self._frames):
            scene = number * self._scenes // self._frames
            while len(self._answers) < scene - 1 and not self.stopping.wait(0.005):
                pass
            self.output(frame(number, scene))


class Stalled(Plugin):
    """A consumer that never finishes its first frame."""

    def process(self, input: Frame) -> None:
        self.stopping.wait()


def soak(model: NanoLLM, frames: int, answers: int) -> None:
    memory: list[int] = []
    done = threading.Event()

    def record(answer: object) -> None:
        memory.append(resident_bytes())
        if len(memory) == answers:
            done.set()

    query = FrameQuery(QUESTIONS[0], model, max_new_tokens=4).add(record)
    camera = Camera(frames, answers, memory)
    camera.add(FrameGate().connect(query, policy="block"))
    camera.add(Stalled())
    agent = Agent(camera).start()
    while not (done.wait(1) and camera.runner.finished):
        if agent.pipeline[0].runner.errors or query.runner.errors:
            raise SystemExit("The graph failed.")
    agent.stop()
    growth = (max(memory[WARM_UP_ANSWERS:]) - memory[WARM_UP_ANSWERS]) / 1e6
    print(f"{frames} frames, {len(memory)} answers: memory grew by {growth:.1f} MB after answer {WARM_UP_ANSWERS}")


def compare_questions(model: NanoLLM, rounds: int = 7) -> None:
    """Times one question about a new frame against three, in alternating rounds."""
    queries = [FrameQuery(QUESTIONS[:count], model, max_new_tokens=4) for count in (1, 3)]
    seconds: list[list[float]] = [[], []]
    for turn in range(2 * (rounds + 1)):
        queries[turn % 2].open()
        started = time.perf_counter()
        queries[turn % 2].process(frame(0, -1 - turn))
        seconds[turn % 2].append(time.perf_counter() - started)
    one, three = (statistics.median(each[1:]) for each in seconds)
    print(f"One question takes {one:.2f} s and three take {three:.2f} s: {three / one:.2f}x")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--frames", type=int, default=100_000)
    parser.add_argument("--answers", type=int, default=300)
    args = parser.parse_args()
    if not WARM_UP_ANSWERS < args.answers <= args.frames:
        parser.error(f"--answers must be over {WARM_UP_ANSWERS}, and at most --frames")
    with NanoLLM("HuggingFaceTB/SmolVLM-256M-Instruct", quantization="q4") as model:
        compare_questions(model)
        soak(model, args.frames, args.answers)


if __name__ == "__main__":
    main()
