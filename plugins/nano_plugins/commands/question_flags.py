"""The flags that say what is asked about each picture, which `watch` and `eval` share."""

import argparse
from typing import Any

from nano.cli import flags, prompts
from nano_plugins.nodes.threshold import Threshold
from nano_vision.zones import Region

_DEFAULT_PROMPT = "Describe what you see in one sentence."


def add_question_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("questions")
    group.add_argument("--system-prompt", metavar="TEXT", help="text, or a .txt or .json file")
    text = "answer yes, true or the first choice when its probability is at least this (default: give the likeliest)"
    group.add_argument("--threshold", type=float, metavar="P", help=text)
    text = "look only here: x,y,x,y,... in fractions of the frame; two points are a rectangle's opposite corners"
    group.add_argument("--zone", metavar="POINTS", help=text)
    text = "ignore this part, which is written as a zone is; repeatable"
    group.add_argument("--mask", action="append", metavar="POINTS", help=text)
    flags.add_model_flags(parser, flags.VISION_MODEL)
    flags.add_generation_flags(parser)


def query_arguments(args: argparse.Namespace) -> dict[str, Any]:
    """Returns all the arguments of FrameQuery except the model. It checks them before the model loads."""
    options = flags.generation_options(args)
    Threshold.parse(args.threshold, options, is_remote=args.base_url is not None)
    Region.parse(args.zone, args.mask)
    return options | {
        "prompts": prompts.expand_questions(args.prompt or [_DEFAULT_PROMPT]),
        "system_prompt": args.system_prompt and " ".join(prompts.expand_questions([args.system_prompt])),
        "threshold": args.threshold,
        "zone": args.zone,
        "masks": args.mask,
    }
