"""Ask about the latest frames of a video or a camera, again and again."""

import argparse
from collections import deque
from typing import Any

from nano.arguments import check_integer
from nano_llm import Agent, Plugin, command
from nano_llm.plugins import TextOverlay, VideoOutput, VideoSource
from nano_llm.utils.args import add_groups
from nano_llm.vision.asking import ask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_groups(parser, ["model", "chat", "generation", "video_input", "video_output"])
    parser.add_argument("--max-images", type=int, default=8, help="how many frames each question is about")


class _Watcher(Plugin):
    """Keeps a window of the frames that came while it was free, and puts out each answer."""

    def __init__(self, args: argparse.Namespace, questions: list[str], window: int) -> None:
        super().__init__(drop_inputs=True)
        self._args = args
        self._questions = questions
        self._history = command.vision_chat(args)
        self._frames: deque[Any] = deque(maxlen=window)

    def process(self, input: Any, **metadata: Any) -> None:
        self._frames.append(input)
        for question in self._questions:
            self._history.reset()
            for number, frame in enumerate(self._frames, 1):
                self._history.append("user", text=f"Image {number}:")
                self._history.append("user", image=frame)
            self.output(ask(self._history, question, self._args))

    def _release(self) -> None:
        self._history.reset()


def run(args: argparse.Namespace) -> int:
    questions = command.questions(args.prompt, "What is changing in this video?")
    window = check_integer("--max-images", args.max_images, 1)
    source = VideoSource(**vars(args))
    output = VideoOutput(**vars(args))
    watcher = _Watcher(args, questions, window)
    source.add(watcher)
    if output.resource:
        overlay = TextOverlay(font_size=20).add(output)
        source.add(overlay)
        watcher.add(overlay)
    return int(Agent(source, **vars(args)).run().failed)


if __name__ == "__main__":
    command.main(__name__)
