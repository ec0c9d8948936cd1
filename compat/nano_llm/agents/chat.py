"""Chat through a graph of plugins."""

import argparse
from typing import Any

from nano.cli import terminal
from nano_llm import Agent, Pipeline, command
from nano_llm.chat.stream import without_ending
from nano_llm.plugins import ChatQuery, PrintStream, UserPrompt
from nano_llm.utils import print_table
from nano_llm.utils.args import add_groups, expand_arguments


class ChatAgent(Agent):
    """Sends prompts to a model, and prints its replies."""

    def __init__(self, model: Any = None, interactive: bool = True, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        prompts = UserPrompt(interactive=interactive, **kwargs)
        self.chat = ChatQuery(model, **kwargs)
        self.model = self.chat.model
        self.interactive = interactive
        self.pipeline = Pipeline([prompts, self.chat, PrintStream(relay=True, threaded=False), self.on_eos])
        self.print_input_prompt()

    def on_eos(self, input: str) -> None:
        if without_ending(input) != input:
            print_table(self.model.stats)
            self.print_input_prompt()

    def print_input_prompt(self) -> None:
        if self.interactive and terminal.is_interactive():
            print(terminal.paint(">> ", "blue"), end="", flush=True)


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_groups(parser, ["model", "chat", "generation"])
    parser.add_argument("-it", "--interactive", action="store_true", help="read stdin, even after a --prompt")


def run(args: argparse.Namespace) -> int:
    expand_arguments(args)
    return int(ChatAgent(**vars(args) | {"interactive": args.interactive or not args.prompt}).run().failed)


if __name__ == "__main__":
    command.main(__name__)
