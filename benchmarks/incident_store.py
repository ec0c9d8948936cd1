"""Times the incident store, the server's start-up and a timeline page, with 10,000 and with 100,000 incidents.

The two sizes take turns, and each figure is a median. The server's model is a pretend remote one, so that no model's
loading hides the store's share. Run it from the repository's root: python -m benchmarks.incident_store
"""

import argparse
import io
import json
import os
import sqlite3
import statistics
import tempfile
import time
from collections import defaultdict
from collections.abc import Callable
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import skimage.data
from PIL import Image

from nano_plugins.incidents.store import IncidentStore, Query
from tests.support.appliance import serving
from tests.support.incidents import FIRST_DATE, add_many, incident
from tests.support.remote import PretendServer

LINKS_TO_A_FILE = 10_000
Timings = dict[str, list[float]]


def fill(folder: Path, count: int, jpeg: bytes) -> None:
    """Stores incidents a minute apart. Their snapshots are hard links, which take no room."""
    store = IncidentStore(folder)
    add_many(store, 0, count - 1)
    (folder / "snapshots").mkdir()
    for number in range(count):
        path = folder / "snapshots" / f"i{number}.jpg"
        if number % LINKS_TO_A_FILE:
            os.link(path.with_stem(f"i{number - 1}"), path)
        else:
            path.write_bytes(jpeg)
    with closing(sqlite3.connect(folder / "incidents.sqlite")) as database, database:
        database.execute("UPDATE incidents SET has_snapshot = 1")


def page_requests(count: int) -> dict[str, dict[str, Any]]:
    middle = FIRST_DATE + 30 * count
    return {
        "first page": {},
        "deep page": {"before": f"i{count // 2}"},
        "page of a camera": {"source": "camera1"},
        "page of a rare rule": {"rule": "rare"},
        "page of a mark": {"mark": "wrong"},
        "page of an hour": {"since": middle, "until": middle + 3600},
    }


def timed(timings: Timings, name: str, action: Callable[[], Any]) -> Any:
    started = time.perf_counter()
    result = action()
    timings[name].append(time.perf_counter() - started)
    return result


def time_store(timings: Timings, folder: Path, count: int, jpeg: bytes) -> None:
    """Each use opens the store anew."""
    for name, filters in page_requests(count).items():
        before = filters.pop("before", None)
        assert (
            len(timed(timings, f"Store: {name}", partial(IncidentStore(folder).page, Query(**filters), before))) == 30
        )
    for name in ("rules", "sources", "open_incidents"):
        timed(timings, f"Store: {name}()", getattr(IncidentStore(folder), name))
    added = incident(count + len(timings["Store: put with a snapshot"]))
    timed(timings, "Store: put with a snapshot", partial(IncidentStore(folder, 10**12).put, added, jpeg))


def time_server(timings: Timings, folder: Path, count: int, model_url: str) -> None:
    alerts = {"type": "Alerts", "rules": {"visitor": "Anyone?"}, "folder": str(folder)}
    nodes = {"camera": {"type": "BrowserCamera"}, "alerts": alerts}
    graph = folder.with_suffix(".yaml")
    graph.write_text(json.dumps({"version": 1, "nodes": nodes, "edges": ["camera -> alerts"]}))
    started = time.perf_counter()
    with serving("--graph", graph, "--base-url", model_url, "--model", "owner/model") as server:
        timings["Server: start-up"].append(time.perf_counter() - started)
        with server.socket() as websocket:
            for name, filters in [*page_requests(count).items()] * 5:
                reply = timed(timings, f"Server: {name}", partial(websocket.ask, "incident.list", **filters))
                assert reply["incidents"]


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--counts", type=int, nargs=2, default=[10_000, 100_000], help="each at least 1,000")
    parser.add_argument("--rounds", type=int, default=5)
    parser.add_argument("--folder", help="on the disk to be measured (default: the temporary folder)")
    args = parser.parse_args()
    picture = io.BytesIO()
    Image.fromarray(skimage.data.chelsea()).save(picture, "JPEG")
    timings: dict[int, Timings] = {count: defaultdict(list) for count in args.counts}
    with tempfile.TemporaryDirectory(dir=args.folder) as home, PretendServer() as model:
        os.environ["NANO_HOME"] = home
        for count in args.counts:
            fill(Path(home, str(count)), count, picture.getvalue())
        for count in args.counts * args.rounds:
            for _ in range(10):
                time_store(timings[count], Path(home, str(count)), count, picture.getvalue())
            time_server(timings[count], Path(home, str(count)), count, model.url)
    print("| Milliseconds | {:,} incidents | {:,} incidents | Ratio |\n|---|---|---|---|".format(*args.counts))
    for name in timings[args.counts[0]]:
        few, many = (1000 * statistics.median(timings[count][name]) for count in args.counts)
        print(f"| {name} | {few:,.1f} | {many:,.1f} | {many / few:.2f} |")


if __name__ == "__main__":
    main()
