"""The flags for `watch`'s cameras and files, and the sources that they make."""

import argparse
from typing import Any

from nano.errors import InputError, NanoError
from nano.files import user_path
from nano_plugins.nodes.video_source import INPUTS_OF_OPTION, VideoSource, takes_option
from nano_vision.address import parse_address
from nano_vision.camera_options import FOURCCS, TRANSPORTS
from nano_vision.video_writer import check_new_video

MAX_AGE = 60

_FLAGS_FOR_SOME_INPUTS = {
    "start": "--start",
    "end": "--end",
    "size": "--video-size",
    "rate": "--video-rate",
    "format": "--video-format",
    "transport": "--rtsp-transport",
}


def add_camera_flags(parser: argparse.ArgumentParser) -> None:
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
    text = "the longest that the gate stays shut"
    group.add_argument("--max-age", type=float, default=MAX_AGE, metavar="SECONDS", help=text)


def make_sources(args: argparse.Namespace, file_interval: float | None) -> list[VideoSource]:
    """Gives each input the options that are for its kind. One that is for none of them is refused.

    `file_interval` is for the video files, unless the flags set a pace. With None they play in real time.
    """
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
    common["jetson_utils"] = not args.no_jetson_utils
    sources = []
    for address, chosen in zip(addresses, options, strict=True):
        is_unpaced_file = address.kind == "video" and args.interval is None and not args.every_frame
        interval = file_interval if is_unpaced_file else args.interval
        sources.append(VideoSource(address, interval, args.every_frame, args.timeout, **common, **chosen))
    return sources


def check_sources(sources: list[VideoSource], args: argparse.Namespace) -> None:
    """Refuses a file that cannot be read or written, before any model loads."""
    if args.video_output and len(sources) > 1:
        raise InputError("--video-output takes one --video-input. A graph file can record several.")
    if args.video_output and not sources[0].address.is_live:  # A camera's recording goes on in numbered files.
        check_new_video(user_path(args.video_output))
    if len(sources) == 1:  # Of several inputs, a broken one is reported while the others go on.
        try:
            sources[0].check_file()
        except InputError as error:  # The exit status for a file that fails is 1, wherever it fails.
            raise NanoError(str(error)) from None
