"""Ask about what cameras see, and print one line of JSON for each answer."""

import argparse
from typing import Any

from nano import Agent
from nano.cli import flags
from nano.errors import InputError
from nano.model.defaults import VISION_MODEL
from nano_plugins import FrameGate, FrameQuery, PrintStream, TextOverlay, VideoOutput, VideoSource
from nano_plugins.commands.question_flags import add_question_flags, query_arguments


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("cameras")
    text = (
        "an RTSP or HTTP URL, /dev/videoN, csi://N, ros://TOPIC, gst:PIPELINE, a video, a folder or a glob; repeatable"
    )
    group.add_argument("--video-input", action="append", required=True, metavar="SOURCE", help=text)
    group.add_argument("--video-output", metavar="FILE", help="a new .mp4 or .mkv file for the captioned video")
    group.add_argument("--interval", type=float, metavar="SECONDS", help="between frames; a file goes by its own clock")
    group.add_argument("--every-frame", action="store_true", help="go through a file without dropping any")
    group.add_argument("--timeout", type=float, default=10, metavar="SECONDS", help="of silence before reconnecting")
    group.add_argument("--no-jetson-utils", action="store_true", help="do not use it, even if it is installed")
    group.add_argument("--gate", type=str.lower, choices=["on", "off"], default="on", help="skip unchanged frames")
    group.add_argument(
        "--max-age", type=float, default=60, metavar="SECONDS", help="the longest that the gate stays shut"
    )
    add_question_flags(parser)


class _Printer(PrintStream):
    """Prints the answers, and stops the graph when nobody is left to read them."""

    def __init__(self, agent: Agent) -> None:
        super().__init__()
        self._agent = agent
        self.error: OSError | None = None

    def process(self, input: Any, partial: bool = False, **metadata: Any) -> None:
        try:
            super().process(input)
        except OSError as error:
            self.error = error
            self._agent.stop()


def _gate_for(source: VideoSource, args: argparse.Namespace) -> FrameGate | None:
    """Photos get no gate, since they are separate pictures and each is wanted."""
    if args.gate == "off" or source.address.kind == "photos":
        return None
    return FrameGate(max_age=args.max_age)


def run(args: argparse.Namespace) -> int:
    arguments = query_arguments(args)
    sources = [
        VideoSource(name, args.interval, args.every_frame, args.timeout, not args.no_jetson_utils)
        for name in args.video_input
    ]
    gates = [_gate_for(source, args) for source in sources]
    if args.video_output and len(sources) > 1:
        raise InputError("--video-output takes one --video-input. A graph file can record several.")
    recorder = VideoOutput(args.video_output) if args.video_output else None
    query = FrameQuery(model=flags.load_model(args, VISION_MODEL), **arguments)
    agent = Agent(sources)
    printer = _Printer(agent)
    query.connect(printer)
    for source, gate in zip(sources, gates, strict=True):
        source.connect(gate.connect(query) if gate else query)
    if recorder:
        overlay = TextOverlay().connect(recorder)
        # When no frame is dropped, each waits for its answer, so that a caption starts on the frame that it is about.
        query.threaded = overlay.threaded = sources[0].drops_frames
        query.connect(overlay)
        sources[0].connect(overlay)
    agent.run()
    if printer.error:
        raise printer.error
    return 1 if agent.failed else 0
