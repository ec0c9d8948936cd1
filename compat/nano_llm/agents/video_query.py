"""Ask one prompt about a video or a camera, again and again, and caption the frames with the answer."""

import argparse
import threading
from typing import Any

import nano
from nano.cli import terminal
from nano.cli.prompts import piped_lines
from nano.graph.topology import downstream
from nano.model.defaults import VISION_MODEL
from nano_llm import Agent, command
from nano_llm.chat.stream import without_ending
from nano_llm.options import logger
from nano_llm.plugins import ChatQuery, EventFilter, PrintStream, VideoOutput, VideoSource
from nano_llm.uncovered import SEARCH, WEB, NotCovered, missing
from nano_llm.utils.args import add_groups, expand_arguments
from nano_llm.utils.images import to_pixels
from nano_vision.output import caption


class VideoQuery(Agent):
    """Asks its current prompt about the newest frame, and draws the answer on the video."""

    server = missing("web page for VideoQuery", WEB)

    def __init__(self, model: Any = None, nanodb: Any = None, vision_scaling: str = "resize", **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if nanodb:
            raise NotCovered("NanoDB", SEARCH)
        self.prompt_history = command.questions(kwargs.get("prompt"), "Describe what you see in one sentence.")
        self.prompt = self.prompt_history[0]
        self.text = ""
        self.eos = False
        self.video_source = VideoSource(**kwargs)
        self.video_output = VideoOutput(**kwargs)
        self.llm = ChatQuery(model or VISION_MODEL, **kwargs | {"vision_scaling": vision_scaling, "drop_inputs": True})
        command.check_vision(self.llm.model)
        self.llm.add(PrintStream(relay=True, threaded=False).add(self.on_text))
        self.events = EventFilter()
        self.pipeline = [self.video_source.add(self.on_video)]

    @property
    def plugins(self) -> list[nano.Plugin]:
        """The agent's plugins, with those that its methods feed and that no edge reaches."""
        return downstream([*super().plugins, self.llm, self.events, self.video_output])

    def start(self) -> Agent:
        for plugin in (self.events, self.video_output, self.llm):
            plugin.start()
        if len(self.prompt_history) > 1 and terminal.is_interactive():
            terminal.note("Type a prompt's number, or d or a for the next or the one before, and press Enter.")
            threading.Thread(target=self._follow_keys, daemon=True).start()
        return super().start()

    def _follow_keys(self) -> None:
        number = 0
        steps = {"d": 1, "l": 1, "a": -1, "j": -1}
        for key in map(str.strip, piped_lines()):
            number = int(key) - 1 if key.isdecimal() else number + steps.get(key.lower(), 0)
            self.prompt = self.prompt_history[number % len(self.prompt_history)]

    def on_video(self, image: Any) -> None:
        self.llm(["/reset", image, self.prompt])
        if self.video_output.resource:
            self.video_output(caption(to_pixels(image), f"{self.prompt}\n{without_ending(self.text).strip()}"))

    def on_text(self, text: str) -> None:
        self.text = text if self.eos else self.text + text
        self.eos = without_ending(text) != text
        if self.eos:
            self.events(self.text, prompt=self.prompt)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_groups(parser, ["model", "chat", "generation", "video_input", "video_output", "web", "nanodb"])


def run(args: argparse.Namespace) -> int:
    expand_arguments(args)
    agent = VideoQuery(**vars(args))
    logger.info("This command serves no web page: %s", WEB)
    return int(agent.run().failed)


if __name__ == "__main__":
    command.main(__name__)
