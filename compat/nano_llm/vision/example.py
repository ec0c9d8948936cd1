"""Ask each prompt about each picture or frame."""

import argparse

from nano_llm import command
from nano_llm.plugins import VideoSource
from nano_llm.utils.args import add_groups
from nano_llm.vision.asking import ask


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_groups(parser, ["model", "chat", "generation", "video_input"])
    parser.set_defaults(video_input="/data/images/*.jpg")


def run(args: argparse.Namespace) -> None:
    questions = command.questions(args.prompt, "What is in this picture?", "Can you see any people?")
    source = VideoSource(**vars(args))
    try:
        history = command.vision_chat(args)
        while True:
            image = source.capture()
            if image is None and source.file:
                break
            if image is None:
                source.reconnect()
                continue
            history.append("user", image=image)
            for question in questions:
                ask(history, question, args)
            history.reset()
    finally:
        source.stream.Close()


if __name__ == "__main__":
    command.main(__name__)
