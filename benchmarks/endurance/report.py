"""Judges a run against what nano promises."""

import statistics
from collections import Counter
from collections.abc import Sequence
from typing import Any

from benchmarks.endurance.cameras import CAT_SECONDS, Camera
from benchmarks.endurance.server import Server
from nano.device.memory import megabytes

_SCENE_SECONDS = 4
"""How long a cat may stay after its time: a camera changes its scene at a keyframe, and the frame has to arrive."""
Event = dict[str, Any]


def _is_about(event: Event, camera: Camera, cat: float) -> bool:
    return f"/{camera.name}." in event["source"] and cat <= event["time"] <= cat + CAT_SECONDS + _SCENE_SECONDS


def _check(holds: bool, text: str) -> bool:
    print(f"{'ok    ' if holds else 'FAILED'} {text}")
    return holds


def judge_events(cameras: Sequence[Camera], logged: list[Event], posted: list[Event]) -> bool:
    planted = [(camera, cat) for camera in cameras for cat in camera.cats]
    passed = True
    for place, events in (("the log", logged), ("the working webhook", posted)):
        missed = [(camera.name, cat) for camera, cat in planted if not any(_is_about(e, camera, cat) for e in events)]
        text = f"{len(planted) - len(missed)} of {len(planted)} cats reached {place}. Missed: {missed or 'none'}."
        passed &= _check(bool(planted) and not missed, text)
    false = [event for event in posted if not any(_is_about(event, camera, cat) for camera, cat in planted)]
    passed &= _check(
        not false, f"{len(false)} of {len(posted)} events were about a time with no cat. {false[:3] or ''}"
    )
    arrivals = [[e["received"] - cat for e in posted if _is_about(e, camera, cat)] for camera, cat in planted]
    if delays := [min(each) for each in arrivals if each]:
        print(f"       From a cat to its webhook: median {statistics.median(delays):.1f} s, most {max(delays):.1f} s.")
    return passed


def judge_memory(server: Server, limit: int, out_of_memory_kills: int) -> bool:
    peak = max(life.peak for life in server.lives)
    plan = max((life.plan for life in server.lives), key=lambda parts: sum(parts.values()))
    ratio = peak / max(sum(plan.values()), 1)
    passed = _check(peak <= limit, f"The peak was {megabytes(peak)}, under a limit of {megabytes(limit)}.")
    passed &= _check(abs(ratio - 1) <= 0.15, f"That is {ratio:.2f} of the plan's {megabytes(sum(plan.values()))}.")
    print("       Plan:", ", ".join(f"{part} {megabytes(size)}" for part, size in plan.items()))
    print("       Peak of each process:", ", ".join(megabytes(life.peak) for life in server.lives))
    print("       Seconds to ready:", ", ".join(f"{life.seconds_to_ready or 0:.1f}" for life in server.lives))
    deaths = f"{server.crashes} crashes, and {out_of_memory_kills} kills for lack of memory."
    return _check(not server.crashes and not out_of_memory_kills, deaths) and passed


def judge_requests(outcomes: Counter[tuple[str, str]], server: Server, clients: int) -> bool:
    totals: Counter[str] = Counter()
    for (_, outcome), count in outcomes.items():
        totals[outcome] += count
    failed = [outcome for outcome in totals if outcome.startswith("5") or outcome == "timed out"]
    passed = _check(not failed and totals["200"] > 0, f"The API's answers were {dict(sorted(totals.items()))}.")
    for kind in sorted({kind for kind, _ in outcomes}):
        print(
            f"       {kind}:", {outcome: count for (each, outcome), count in sorted(outcomes.items()) if each == kind}
        )
    kills = len(server.lives) - 1
    passed &= _check(totals["cut off"] <= clients * kills, f"{totals['cut off']} were cut off, by {kills} kills.")
    return _check(set(server.health) == {200}, f"Once ready, /healthz gave {dict(server.health)}.") and passed
