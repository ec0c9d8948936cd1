"""The flags of `watch` for alerts and detections, and the Alerts node that they describe."""

import argparse
import re
from typing import Any

from nano.cli import flags, prompts
from nano.errors import InputError
from nano.model.defaults import VISION_MODEL
from nano.model.detector import DEFAULT_DETECTOR
from nano.model.options import LoadTrait, load_options_with
from nano_plugins.commands.watch.inputs import MAX_AGE
from nano_plugins.nodes.alerts.judges import DETECTION_INTERVAL, QUESTION_INTERVAL
from nano_plugins.nodes.alerts.node import AFTER, BEFORE, QUOTA, Alerts
from nano_plugins.nodes.alerts.rules import END_AFTER, LONGEST_NAME, START_AFTER
from nano_plugins.nodes.home_assistant.node import HomeAssistant
from nano_plugins.nodes.video_source import VideoSource

_INCIDENT_FLAGS = ("start_after", "end_after", "clips", "before", "after", "confirm", "confirm_url")
"""The flags that only a rule with incidents can use. A line has none."""
_ALERT_FLAGS = (*_INCIDENT_FLAGS, "hours", "incidents", "quota", "no_clips", "no_description", "home_assistant")
_FILLER = re.compile(r"\b(in|on) (this|the) (picture|image|photo|frame)\b|\b(is|are|there|a|an|the|any)\b|[^\w-]")


def add_flags(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("detection")
    text = 'find what the text names, such as "a car"; repeatable'
    group.add_argument("--detect", action="extend", nargs="+", metavar="TEXT", help=text)
    text = "print each crossing of this line: x,y,x,y in fractions of the frame"
    group.add_argument("--count-line", metavar="POINTS", help=text)
    group.add_argument("--detector", metavar="MODEL", help=f"an OWL-ViT model (default: {DEFAULT_DETECTOR})")

    group = parser.add_argument_group("alerts")
    text = (
        "print when this starts and ends to be true; repeatable. With --detect, it is optional and is about each object"
    )
    group.add_argument("--alert", action="append", nargs="?", metavar="QUESTION", help=text)
    for flag, text, default in [
        ("--start-after", "that it must hold to start", START_AFTER),
        ("--end-after", "that it must be absent to end", END_AFTER),
        ("--before", "of a clip before the start", BEFORE),
        ("--after", "of a clip after the end", AFTER),
    ]:
        group.add_argument(flag, type=float, metavar="SECONDS", help=f"{text} (default: {default:g})")
    group.add_argument("--hours", metavar="FROM-TO", help="alert only then, such as 22:00-06:00")
    group.add_argument(
        "--incidents", metavar="DIR", help="where records and snapshots go (default: NANO_HOME/incidents)"
    )
    group.add_argument("--quota", metavar="SIZE", help=f"for records, snapshots and clips (default: {QUOTA})")
    clips = group.add_mutually_exclusive_group()
    clips.add_argument("--clips", metavar="DIR", help="where clips go (default: beside the records)")
    clips.add_argument("--no-clips", action="store_true", default=None, help="record none")
    group.add_argument("--no-description", action="store_true", default=None, help="write no sentence")
    group.add_argument("--confirm", metavar="MODEL", help="a second model, which must agree before anyone is told")
    group.add_argument("--confirm-url", metavar="URL", help="its OpenAI server; the key may be in $NANO_API_KEY")
    group.add_argument("--home-assistant", metavar="BROKER", help="its MQTT broker, such as mqtt://user:password@hub")


def _given(args: argparse.Namespace, names: tuple[str, ...]) -> dict[str, Any]:
    return {name: getattr(args, name) for name in names if getattr(args, name) is not None}


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")


def wants_incidents(args: argparse.Namespace) -> bool:
    return bool(args.alert or (args.detect and _given(args, _ALERT_FLAGS)))


def file_interval(args: argparse.Namespace) -> float | None:
    """Returns the pace for files. They go by their own clock, so that the result does not depend on the machine."""
    if args.detect:
        return DETECTION_INTERVAL
    return QUESTION_INTERVAL if args.alert else None


def _wants_detection_incidents(args: argparse.Namespace) -> bool:
    """Returns whether, among the alerts, a rule holds for as long as something is detected."""
    if args.alert:
        return None in args.alert
    return not args.count_line or bool(_given(args, _INCIDENT_FLAGS))


def _uses_vision_model(args: argparse.Namespace) -> bool:
    if not wants_incidents(args):
        return bool(args.prompt or not args.detect)
    has_question = any(text is not None for text in args.alert or ())
    return has_question or (_wants_detection_incidents(args) and not args.no_description)


def check_flags(args: argparse.Namespace) -> None:
    """Refuses the flags that would do nothing in this mode."""
    if not args.detect:
        for name in _given(args, ("count_line", "detector")):
            raise InputError(f'{_flag(name)} needs something to detect, such as --detect "a car".')
        if None in (args.alert or ()):
            raise InputError("--alert needs a question, or --detect.")
    if not wants_incidents(args):
        for name in _given(args, _ALERT_FLAGS):
            raise InputError(f"{_flag(name)} is for incidents, so it needs --alert.")
    if wants_incidents(args) or (args.detect and not args.prompt):
        options = {"prompt": args.prompt, "system_prompt": args.system_prompt} | flags.generation_options(args)
        advice = "--alert takes its own question, of yes or no" if wants_incidents(args) else "nothing is asked"
        for name in (name for name, value in options.items() if value is not None):
            raise InputError(f"{_flag(name)} would do nothing, since {advice}. Leave it out.")
    if args.confirm_url and not args.confirm:
        raise InputError("--confirm-url needs --confirm, with the name of that server's model.")
    if args.no_clips:
        for name in _given(args, ("before", "after")):
            raise InputError(f"{_flag(name)} is for clips, so it does not go with --no-clips.")
    if not _uses_vision_model(args):
        for name in _given(args, ("model",)) | _vision_options(args):
            raise InputError(f"{_flag(name)} is for a vision model, and none is asked. The detector is --detector.")
    if args.detect and not wants_incidents(args) and args.max_age != MAX_AGE:
        raise InputError("With --detect, --max-age needs --alert. To look at every frame, use --gate off.")
    if wants_incidents(args) and args.gate == "on" and args.max_age <= 0:
        raise InputError(f"max_age must be a number of seconds above 0, not {args.max_age!r}.")


def _load_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: value for name, value in flags.load_options(args).items() if value is not None}


def _machine_options(args: argparse.Namespace) -> dict[str, Any]:
    """Returns the load options that hold for every local model. Beside --base-url, the token is that server's."""
    names = set(load_options_with(LoadTrait.MACHINE)) - ({"api_token"} if args.base_url else set())
    return {name: value for name, value in _load_options(args).items() if name in names}


def _vision_options(args: argparse.Namespace) -> dict[str, Any]:
    """Returns the other load options."""
    machine = _machine_options(args)
    return {name: value for name, value in _load_options(args).items() if name not in machine}


def model_options(args: argparse.Namespace) -> dict[str, Any]:
    """Returns the load options of --model. A server would refuse those that are meant for a local model beside it."""
    has_local_model = args.detect or (args.confirm and not args.confirm_url)
    return _vision_options(args) if args.base_url and has_local_model else _load_options(args)


def detector_arguments(args: argparse.Namespace) -> dict[str, Any]:
    return {"model": args.detector or DEFAULT_DETECTOR, "load": _machine_options(args), "gate": args.gate == "on"}


def _name_for(text: str, taken: dict[str, Any]) -> str:
    """Returns a rule's name, such as "door open" for "Is the door open?"."""
    words = _FILLER.sub(" ", text.lower()).split()
    name = " ".join(words)[: LONGEST_NAME - 3].strip(" -") or "alert"
    candidates = [name, *(f"{name} {number}" for number in range(2, len(taken) + 2))]
    return next(each for each in candidates if each not in taken)


def _rules(args: argparse.Namespace) -> dict[str, Any]:
    common = {"detect": args.detect, "zone": args.zone, "masks": args.mask}
    common |= _given(args, ("threshold", "start_after", "end_after", "hours"))
    things = " or ".join(args.detect or ())
    rules: dict[str, Any] = {}
    asked = [text for text in args.alert or () if text is not None]
    if not all(map(str.strip, asked)):
        raise InputError("--alert was given an empty question.")
    for question in prompts.expand_questions(asked):
        rules[_name_for(question, rules)] = common | {"question": question}
    if asked:  # The threshold is their probability of yes, which is no score for the detector.
        common["threshold"] = None
    if _wants_detection_incidents(args):
        rules[_name_for(things, rules)] = common
    if args.count_line:
        rules[_name_for(f"{things} crossing", rules)] = common | {"line": args.count_line}
    return rules


def make_node(args: argparse.Namespace, sources: list[VideoSource]) -> Alerts:
    """Returns the Alerts node, connected to Home Assistant if that is named. It loads no model."""
    if args.hours and not any(source.address.is_live for source in sources):
        raise InputError("--hours goes by the time of day, so it is for cameras and not for files.")
    machine = _machine_options(args)
    node = Alerts(
        _rules(args),
        VISION_MODEL if args.model is None else args.model,
        model_options(args),
        folder=args.incidents,
        clips=False if args.no_clips else args.clips or True,
        describe=not args.no_description,
        max_age=args.max_age if args.gate == "on" else 0,
        confirm=args.confirm,
        confirm_load={"base_url": args.confirm_url} if args.confirm_url else args.confirm and machine,
        detector=args.detector or DEFAULT_DETECTOR,
        detector_load=machine,
        **_given(args, ("quota", "before", "after")),
    )
    return node.connect(HomeAssistant(args.home_assistant)) if args.home_assistant else node
