"""Builds and runs `watch`'s graph: for alerts, for detections, or for questions about frames."""

import argparse
from typing import Any

from nano import Agent, NanoLLM, Plugin
from nano.cli import flags
from nano.device.memory import return_large_blocks_at_once
from nano.model.defaults import VISION_MODEL
from nano_plugins import FrameGate, FrameQuery, PrintStream, TextOverlay, VideoOutput, VideoSource
from nano_plugins.commands.question_flags import add_question_flags, query_arguments
from nano_plugins.commands.watch import alerts
from nano_plugins.commands.watch.inputs import add_camera_flags, check_sources, make_sources
from nano_plugins.nodes.detector import Detector


def add_arguments(parser: argparse.ArgumentParser) -> None:
    add_camera_flags(parser)
    alerts.add_flags(parser)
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
    return FrameGate(max_age=args.max_age, zone=args.zone, masks=args.mask)


def _ask(args: argparse.Namespace, sources: list[VideoSource], printer: Plugin) -> list[Plugin]:
    """Wires the sources to a FrameQuery, and returns the nodes whose outputs are captions."""
    arguments = query_arguments(args)
    gates = [_gate_for(source, args) for source in sources]
    check_sources(sources, args)
    query = FrameQuery(model=flags.load_model(args, VISION_MODEL), **arguments).connect(printer)
    for source, gate in zip(sources, gates, strict=True):
        source.connect(gate.connect(query) if gate else query)
    return [query]


def _detect(args: argparse.Namespace, sources: list[VideoSource], printer: Plugin) -> list[Plugin]:
    """Wires the sources to a Detector. It prints crossings and answers about crops, or else the detections."""
    options = alerts.detector_arguments(args)
    if args.threshold is not None and not args.prompt:
        options["threshold"] = args.threshold
    detector = Detector(args.detect, zone=args.zone, masks=args.mask, line=args.count_line, **options)
    question: dict[str, Any] = query_arguments(args) | {"zone": None, "masks": None} if args.prompt else {}
    check_sources(sources, args)
    if question:
        name = VISION_MODEL if args.model is None else args.model
        query = FrameQuery(model=NanoLLM.from_pretrained(name, **alerts.model_options(args)), **question)
        detector.connect(query.connect(printer), "crops")
    if args.count_line:
        detector.connect(printer, "crossings")
    elif not question:
        detector.connect(printer, "detections")
    for source in sources:
        source.connect(detector)
    return [detector]


def _alert(args: argparse.Namespace, sources: list[VideoSource], printer: Plugin) -> list[Plugin]:
    node = alerts.make_node(args, sources).connect(printer)
    check_sources(sources, args)
    for source in sources:
        source.connect(node)
    return []


def _record(source: VideoSource, captioners: list[Plugin], recorder: VideoOutput) -> None:
    overlay = TextOverlay().connect(recorder)
    # When no frame is dropped, each waits for its answer, so that a caption starts on the frame that it is about.
    overlay.threaded = source.drops_frames
    for node in captioners:
        node.threaded = source.drops_frames
        node.connect(overlay)
        if isinstance(node, Detector):
            node.connect(overlay, "crossings")
    source.connect(overlay)


def run(args: argparse.Namespace) -> int:
    return_large_blocks_at_once()
    alerts.check_flags(args)
    sources = make_sources(args, alerts.file_interval(args))
    recorder = VideoOutput(args.video_output) if args.video_output else None
    agent = Agent(sources)
    printer = _Printer(agent)
    wire = _alert if alerts.wants_incidents(args) else _detect if args.detect else _ask
    captioners = wire(args, sources, printer)
    if recorder:
        _record(sources[0], captioners, recorder)
    agent.run()
    if printer.error:
        raise printer.error
    return 1 if agent.failed else 0
