"""Ask about what cameras see, and print one line of JSON for each answer."""

import argparse
from typing import Any

from nano import Agent
from nano.cli import flags
from nano.device.memory import return_large_blocks_at_once
from nano.errors import InputError, NanoError
from nano.files import user_path
from nano.model.defaults import VISION_MODEL
from nano_plugins import FrameGate, FrameQuery, PrintStream, TextOverlay, VideoOutput, VideoSource
from nano_plugins.commands.question_flags import add_question_flags, query_arguments
from nano_plugins.nodes.video_source import INPUTS_OF_OPTION, takes_option
from nano_vision.address import parse_address
from nano_vision.camera_options import FOURCCS, TRANSPORTS
from nano_vision.video_writer import check_new_video

_FLAGS_FOR_SOME_INPUTS = {
    "start": "--start",
    "end": "--end",
    "size": "--video-size",
    "rate": "--video-rate",
    "format": "--video-format",
    "transport": "--rtsp-transport",
}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    group = parser.add_argument_group("cameras")
    text = (
        "an RTSP or HTTP URL, /dev/videoN, csi://N, ros://TOPIC, gst:PIPELINE, a video, a folder or a glob; repeatable"
    )
    group.add_argument("--video-input", action="append", required=True, metavar="SOURCE", help=text)
    text = "an .mp4 or .mkv file for the captioned video; a camera's goes on in numbered files"
    group.add_argument("--video-output", metavar="FILE", help=text)
    group.add_argument("--interval", type=float, metavar="SECONDS", help="between frames; a file goes by its own clock")
    group.add_argument("--every-frame", action="store_true", help="go through a file without dropping any")
    group.add_argument("--timeout", type=float, default=10, metavar="SECONDS", help="of silence before reconnecting")
    group.add_argument("--start", metavar="TIME", help="where to start in a video file: seconds, or h:mm:ss")
    group.add_argument("--end", metavar="TIME", help="where to end in a video file")
    group.add_argument("--max-side", type=int, metavar="PIXELS", help="to shrink frames to; by default, the model's")
    group.add_argument("--video-size", metavar="WxH", help="of a V4L2 or CSI camera, such as 1280x720")
    group.add_argument("--video-rate", type=float, metavar="FPS", help="of a V4L2 or CSI camera")
    group.add_argument("--video-format", type=str.lower, choices=FOURCCS, help="of a V4L2 camera")
    group.add_argument("--rtsp-transport", type=str.lower, choices=TRANSPORTS, default="auto", help="auto prefers TCP")
    group.add_argument("--no-hardware-decoding", action="store_true", help="decode streams in software")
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

    def largest_frame_side(self) -> int:
        return 0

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


def _sources(args: argparse.Namespace) -> list[VideoSource]:
    """Gives each input the options that are for its kind. One that is for none of them is refused."""
    addresses = [parse_address(name) for name in args.video_input]
    options: list[dict[str, Any]] = [{} for _ in addresses]
    for option, flag in _FLAGS_FOR_SOME_INPUTS.items():
        value = getattr(args, flag.removeprefix("--").replace("-", "_"))
        if value in (None, "auto"):
            continue
        takers = [chosen for chosen, address in zip(options, addresses, strict=True) if takes_option(address, option)]
        if not takers:
            raise InputError(f"{flag} is for {INPUTS_OF_OPTION[option]}, and no --video-input is one.")
        for chosen in takers:
            chosen[option] = value
    common = {"max_side": args.max_side, "hardware_decoding": not args.no_hardware_decoding}
    return [
        VideoSource(each, args.interval, args.every_frame, args.timeout, not args.no_jetson_utils, **common, **chosen)
        for each, chosen in zip(addresses, options, strict=True)
    ]


def run(args: argparse.Namespace) -> int:
    return_large_blocks_at_once()
    arguments = query_arguments(args)
    sources = _sources(args)
    gates = [_gate_for(source, args) for source in sources]
    if args.video_output and len(sources) > 1:
        raise InputError("--video-output takes one --video-input. A graph file can record several.")
    if args.video_output and not sources[0].address.is_live:  # A camera's recording goes on in numbered files.
        check_new_video(user_path(args.video_output))
    if len(sources) == 1:  # Of several inputs, a broken one is reported while the others go on.
        try:
            sources[0].check_file()
        except InputError as error:  # The exit status for a file that fails is 1, wherever it fails.
            raise NanoError(str(error)) from None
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
