"""Runs a Detector over a video file, and prints its counts, tracks and crossings, to compare with the video."""

import argparse
from collections import defaultdict
from typing import Any

from nano import Agent
from nano.model.detector import DEFAULT_DETECTOR, DetectorModel
from nano_plugins import VideoSource
from nano_plugins.nodes.detector import Detector


def watch(
    video: str, labels: list[str], model: DetectorModel, interval: float, line: str | None
) -> list[dict[str, Any]]:
    """Returns the events of a video, which is looked at every `interval` seconds of its own clock."""
    events: list[dict[str, Any]] = []
    detector = Detector(labels, model, line=line)
    detector.connect(events.append).connect(events.append, "crossings")
    agent = Agent(VideoSource(video, interval).connect(detector))
    agent.run()
    if agent.failed:
        raise SystemExit(1)
    return events


def report(events: list[dict[str, Any]], moments: list[float]) -> None:
    looks = [event for event in events if event["event"] == "detections"]
    print(f"  {len(looks)} looks")
    changes = [
        look
        for before, look in zip([None, *looks], looks, strict=False)
        if not before or before["text"] != look["text"]
    ]
    print("  counts: " + ", ".join(f"{sum(look['counts'].values())} from {look['time']:.1f} s" for look in changes))
    for moment in moments:
        print(f"  at {moment:g} s: {[look for look in looks if look['time'] <= moment][-1]['text']}")

    sightings = defaultdict(list)
    for look in looks:
        for seen in look["detections"]:
            sightings[seen["track"]].append(look["time"])
    for track, times in sightings.items():
        print(f"  track {track}: {times[0]:.1f} to {times[-1]:.1f} s, in {len(times)} looks")
    for event in events:
        if event["event"] == "crossing":
            print(f"  {event['time']:.1f} s: {event['text']} (track {event['track']})")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("video")
    parser.add_argument("labels", nargs="+", help='such as "a car"')
    parser.add_argument("--model", default=DEFAULT_DETECTOR)
    parser.add_argument("--line", help="such as 0,0.5,1,0.5")
    parser.add_argument("--intervals", type=float, nargs="+", default=[0.2, 0.5, 1], help="seconds between looks")
    parser.add_argument("--at", type=float, nargs="+", default=[], help="the seconds at which to print the count")
    args = parser.parse_args()
    model = DetectorModel.from_pretrained(args.model)
    for interval in args.intervals:
        print(f"Every {interval:g} s:")
        report(watch(args.video, args.labels, model, interval, args.line), args.at)


if __name__ == "__main__":
    main()
