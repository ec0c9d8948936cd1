"""Pass video from an input to an output, with no model."""

import argparse
from typing import Any

from nano_llm import Agent, command
from nano_llm.options import logger
from nano_llm.plugins import VideoOutput, VideoSource
from nano_llm.utils.args import add_groups


class VideoStream(Agent):
    """Connects a video source to a video output."""

    def __init__(self, video_input: Any = None, video_output: Any = None, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        self.video_source = VideoSource(video_input, **kwargs)
        self.video_output = VideoOutput(video_output, **kwargs)
        self.pipeline = [self.video_source.add(self.on_video).add(self.video_output)]

    def on_video(self, image: Any) -> None:
        logger.debug("A frame of shape %s.", image.shape)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_groups(parser, ["video_input", "video_output"])


def run(args: argparse.Namespace) -> int:
    return int(VideoStream(**vars(args)).run().failed)


if __name__ == "__main__":
    command.main(__name__)
