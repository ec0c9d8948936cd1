"""Runs a server for an hour on a small machine where everything goes wrong, and checks that no alarm is lost.

Run it as root, with `python -m benchmarks.endurance`. docs/memory.md describes the run and gives its result.
"""

import argparse
import json
import socket
import sys
import tempfile
import threading
import time
from contextlib import ExitStack, suppress
from pathlib import Path

from benchmarks.endurance import machine, peers, report
from benchmarks.endurance.cameras import Camera, four_cameras
from benchmarks.endurance.clients import Clients
from benchmarks.endurance.server import Server
from nano import NanoLLM
from nano.device.cpu import cpu_name
from nano.device.memory import parse_size
from nano.files import nano_home

MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
CLIENTS = 8
KILLS = 5
DISK_BYTES = 40_000_000
DISK_PERIOD = 420
"""The disk is kept full for the last third of each period of this many seconds."""


def write_graph(path: Path, cameras: list[Camera], disk: Path, posted: list[report.Event]) -> None:
    nodes = {each.name: {"type": "VideoSource", "video_input": each.serve(), "interval": 0.5} for each in cameras}
    nodes |= {
        "gate": {"type": "FrameGate"},
        "ask": {"type": "FrameQuery", "prompts": "Is there a cat in this picture?", "choices": ["yes", "no"]},
        "cats": {"type": "EventFilter", "fields": {"data": "yes"}},
        "log": {"type": "EventLog", "folder": str(disk / "events"), "quota": "10MB"},
        "record": {"type": "VideoOutput", "video_output": str(disk / "kitchen.mp4"), "quota": "15MB"},
        "working": {"type": "Webhook", "url": f"http://127.0.0.1:{peers.working_webhook(posted)}/"},
        "trickling": {"type": "Webhook", "url": f"http://127.0.0.1:{peers.trickling_webhook()}/"},
        "deaf": {"type": "MqttOutput", "broker": f"mqtt://127.0.0.1:{peers.deaf_broker()}", "topic": "cats"},
    }
    edges = [f"{camera.name} -> gate" for camera in cameras]
    edges += ["gate -> ask -> cats -> log", "log -> trickling", "log -> working", "ask -> deaf", "kitchen -> record"]
    path.write_text(json.dumps({"version": 1, "nodes": nodes, "edges": edges}))


def follow_log(folder: Path, events: list[report.Event], stopping: threading.Event) -> None:
    """Reads each event as it appears, since the log deletes its oldest for its quota and on a full disk."""
    seen = set()
    while not stopping.wait(0.2):
        for path in folder.glob("event-*.json"):
            with suppress(FileNotFoundError):
                if (key := (path.name, path.stat().st_mtime_ns)) not in seen:
                    events.append(json.loads(path.read_text()))
                    seen.add(key)


def cause_trouble(server: Server, disk: Path, start: float, seconds: float) -> None:
    """Fills and empties the disk, and kills the server at even intervals, until the time is up."""
    kills = [start + seconds * number / (KILLS + 1) for number in range(1, KILLS + 1)]
    period = min(DISK_PERIOD, seconds / 2.5)
    while (now := time.time()) < start + seconds:
        is_full = (now - start) % period > period * 2 / 3
        if is_full:
            machine.fill(disk)
        else:
            machine.empty(disk)
        if kills and now >= kills[0]:
            del kills[0]
            print(f"{now - start:6.0f} s: kill -9{', on a full disk' if is_full else ''}", file=sys.stderr)
            server.kill_and_start()
        server.look()
        time.sleep(2)
    machine.empty(disk)


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--minutes", type=float, default=60)
    parser.add_argument("--limit", type=parse_size, default="1GB")
    parser.add_argument("--cgroup", type=Path, default=machine.own_cgroup(), help="the parent of the server's cgroup")
    parser.add_argument("--log", type=Path, default=Path("endurance.log"), help="for the server's own log")
    args = parser.parse_args()

    NanoLLM.from_pretrained(MODEL).close()  # The download and the build are no part of the run.
    machine.drop_cached_pages(nano_home() / "bundles")
    cameras = four_cameras()
    logged: list[report.Event] = []
    posted: list[report.Event] = []
    stopping = threading.Event()
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with ExitStack() as stack:
        folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
        cgroup = stack.enter_context(machine.memory_cgroup(args.cgroup, args.limit))
        disk = stack.enter_context(machine.small_disk(folder / "disk", DISK_BYTES))
        (disk / "bundles").symlink_to(nano_home() / "bundles")
        write_graph(folder / "graph.json", cameras, disk, posted)
        args.log.write_text("")
        server = Server(["--model", MODEL, "--graph", str(folder / "graph.json")], port, disk, cgroup, args.log)
        stack.callback(server.stop)
        stack.callback(stopping.set)
        start = time.time()
        for camera in cameras:
            camera.plant_cats(start, 60 * args.minutes)
        threading.Thread(target=follow_log, args=(disk / "events", logged, stopping), daemon=True).start()
        clients = Clients(CLIENTS, port, stopping)
        cause_trouble(server, disk, start, 60 * args.minutes)
        stopping.set()
        status = server.stop()
        kills = machine.out_of_memory_kills(cgroup)

    print(f"{args.minutes:g} minutes on {cpu_name()}. The server's last exit status was {status}.")
    verdicts = [
        report.judge_memory(server, args.limit, kills),
        report.judge_requests(clients.outcomes, server, CLIENTS),
        report.judge_events(cameras, logged, posted),
    ]
    return 0 if all(verdicts) and status == 0 else 1


if __name__ == "__main__":
    sys.exit(main())
