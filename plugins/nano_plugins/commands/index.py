"""Make photos, videos or cameras searchable."""

import argparse
import json
import logging
import threading
from collections import Counter
from typing import Any

from nano import Agent
from nano.cli.flags import add_load_flags
from nano.media.photo_folders import PhotoSearch, is_folder_or_glob
from nano.model.clip import DEFAULT_MODEL, OPTIONS
from nano_plugins import ClipIndex, FrameGate, VideoSource
from nano_vision.address import parse_address
from nano_vision.frame import Frame
from nano_vision.index import FRAME_QUOTA, ImageIndex

logger = logging.getLogger(__name__)


def add_index_flags(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--index", metavar="PATH", help="the index's folder (default: index in NANO_HOME)")
    parser.add_argument("--json", action="store_true", help="print the result as JSON")
    group = parser.add_argument_group("model")
    group.add_argument("--model", help=f"CLIP, SigLIP or open_clip:NAME (default: the index's own, or {DEFAULT_MODEL})")
    add_load_flags(group, OPTIONS)


def load_options(args: argparse.Namespace) -> dict[str, Any]:
    return {name: getattr(args, name) for name in OPTIONS}


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("sources", nargs="+", metavar="SOURCE", help="a folder, picture, glob, video or camera")
    parser.add_argument("--interval", type=float, default=1, metavar="SECONDS", help="between frames (default: 1)")
    parser.add_argument("--quota", default=FRAME_QUOTA, metavar="SIZE", help="for stored frames (default: %(default)s)")
    add_index_flags(parser)


def _names_photos(source: str) -> bool:
    if not is_folder_or_glob(source):
        return parse_address(source).kind == "photos"
    PhotoSearch(source, deep=True)  # This refuses one with no photos, before the model loads.
    return True


class _VideoInTurn(VideoSource, produces=Frame):
    """A video input that waits for other files, so that any number of them fit in memory. A camera never waits."""

    def __init__(self, video_input: str, interval: float, turn: threading.Lock) -> None:
        super().__init__(video_input, interval)
        self._turn = turn if self.is_finite else threading.Lock()
        if self.is_finite:
            self.claim_memory(0)

    def run(self) -> None:
        with self._turn:
            if not self.stopping.is_set():
                super().run()


def run(args: argparse.Namespace) -> int:
    photos = [source for source in args.sources if _names_photos(source)]
    turn = threading.Lock()
    videos = [_VideoInTurn(source, args.interval, turn) for source in args.sources if source not in photos]
    node = ClipIndex(args.index, args.model, args.quota, load_options(args))
    counts = Counter[str]()
    with ImageIndex(args.index, args.model, **load_options(args)) as index:
        for source in photos:
            counts.update(index.add(source))
        if videos:
            agent = Agent([video.connect(FrameGate().connect(node)) for video in videos]).run()
            stats = agent.graph.stats()
            unindexed = node.runner.inbox.drops["not indexed"]  # a camera's frames; a file's count as errors
            counts["added"] += sum(each.sent - each.errors for each in stats if each.name == node.name) - unindexed
            counts["failed"] += sum(each.errors for each in stats) + unindexed
        summary = {key: counts[key] for key in ("added", "unchanged", "removed", "failed")} | {"total": len(index)}
    print(json.dumps(summary) if args.json else ", ".join(f"{count} {key}" for key, count in summary.items()))
    return 1 if counts["failed"] else 0
