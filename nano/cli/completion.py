"""Continue text, with no chat template.

Each --prompt is continued by itself. Without one, so is each line of input.
"""

import argparse
from collections.abc import Iterable

from nano.cli import flags, prompts, report, terminal
from nano.errors import InputError, NanoError
from nano.media.other_files import warn_of_named_file


def add_arguments(parser: argparse.ArgumentParser) -> None:
    flags.add_model_flags(parser)
    flags.add_generation_flags(parser)
    flags.add_printing_flags(parser)
    for flag in ("--chat-template", "--system-prompt", "--wrap-tokens"):
        reason = "completion has no template or history. Use the chat command"
        parser.add_argument(flag, action=flags.Unsupported, const=reason, help=argparse.SUPPRESS)


def run(args: argparse.Namespace) -> int:
    options = flags.generation_options(args)
    script = prompts.expand_flags(args.prompt or [])
    if any(prompt.kind == "picture" for prompt in script):
        raise InputError("Completion takes text only. Use the chat command for pictures.")
    if args.thinking is not None or args.max_thinking_tokens is not None:
        raise InputError("Thinking is set by the chat template, and completion has none. Use the chat command.")
    model = flags.load_model(args)
    texts: Iterable[str]
    if script:
        texts = [prompt.value for prompt in script]
    else:
        texts = (line for line in terminal.read_lines("blue") if line.strip())
    failed = False
    for text in texts:
        try:
            warn_of_named_file(prompts.check_line(text))
            response = model.generate(text, **options)
            if flags.is_typed(args):
                terminal.print_typed_reply(response)
            else:
                print(terminal.paint(text, "blue"), end="", flush=True)
                terminal.print_reply(response, not args.disable_streaming)
        except NanoError as error:
            report(error)
            failed = True
            continue
        if not args.disable_stats:
            terminal.print_stats(response)
    return 1 if failed else 0
