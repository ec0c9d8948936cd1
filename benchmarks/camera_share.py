"""Measures a camera's rate of answers alone and beside busy API clients, on one model in a real server.

Run it as `python -m benchmarks.camera_share`.
"""

import argparse
import itertools
import json
import statistics
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import av
import numpy as np
import openai
import skimage.data
from PIL import Image

from benchmarks.clients import server

FRAMES_PER_SECOND = 5
TARGET = 0.5
WORDS = ("robot", "door", "cat", "river", "red", "night", "house", "train", "small", "garden", "rain", "key")


def write_video(path: Path, seconds: int) -> None:
    """Writes a video in which no frame repeats, so that each has to be encoded."""
    cat = np.asarray(Image.fromarray(skimage.data.chelsea()).resize((640, 480)))
    with av.open(str(path), "w") as file:
        stream = file.add_stream("mpeg4", FRAMES_PER_SECOND, width=640, height=480, bit_rate=1_000_000)
        for number in range(seconds * FRAMES_PER_SECOND):
            file.mux(stream.encode(av.VideoFrame.from_ndarray(np.roll(cat, (number // 640, number), (0, 1)))))
        file.mux(stream.encode())


def write_graph(folder: Path, model: str) -> Path:
    nodes = {
        "camera": {"type": "VideoSource", "video_input": str(folder / "camera.mp4")},
        "ask": {"type": "FrameQuery", "model": model, "prompts": "What animal is this?", "max_new_tokens": 8},
        "log": {"type": "EventLog", "folder": str(folder / "events"), "snapshots": False},
    }
    path = folder / "graph.json"
    path.write_text(json.dumps({"version": 1, "nodes": nodes, "edges": ["camera -> ask -> log"]}))
    return path


def answers_per_minute(events: Path, seconds: float) -> float:
    before = len(list(events.glob("*.json")))
    time.sleep(seconds)
    return (len(list(events.glob("*.json"))) - before) * 60 / seconds


def keep_asking(api: openai.OpenAI, args: argparse.Namespace, client: int, stop: threading.Event) -> list[float]:
    """Sends one request after another. Returns the seconds that each took, of those that ended before the stop."""
    random = np.random.default_rng(client)
    seconds = []
    while True:
        words = " ".join(random.choice(WORDS, args.words))  # No cache has seen this prompt.
        messages = [{"role": "user", "content": f"{words}. Write a long story with these words."}]
        started = time.perf_counter()
        api.chat.completions.create(model=args.model, messages=messages, max_tokens=args.tokens, temperature=0)
        if stop.is_set():
            break
        seconds.append(time.perf_counter() - started)
    return seconds


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, epilog="Other flags go to nano-edge serve.")
    parser.add_argument("--model", default="HuggingFaceTB/SmolVLM-256M-Instruct")
    parser.add_argument("--clients", type=int, default=32)
    parser.add_argument("--words", type=int, default=5, help="the random words in each client's prompt")
    parser.add_argument("--tokens", type=int, default=32, help="the most in each client's answer")
    parser.add_argument("--seconds", type=int, default=120, help="beside the clients; half as long alone, twice")
    args, others = parser.parse_known_args()
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        events = folder / "events"
        write_video(folder / "camera.mp4", 2 * args.seconds + 300)
        graph = write_graph(folder, args.model)
        with server(["--model", args.model, "--graph", str(graph), "--token", "benchmark", *others]) as address:
            api = openai.OpenAI(base_url=f"{address}/v1", api_key="benchmark", max_retries=0)
            before = answers_per_minute(events, args.seconds / 2)
            stop = threading.Event()
            with ThreadPoolExecutor(args.clients) as threads:
                clients = [threads.submit(keep_asking, api, args, n, stop) for n in range(args.clients)]
                beside = answers_per_minute(events, args.seconds)
                stop.set()
            after = answers_per_minute(events, args.seconds / 2)
    finished = [client.result() for client in clients]
    seconds = list(itertools.chain(*finished)) or [float("nan")]
    print(f"Camera alone: {before:.1f} answers a minute before, and {after:.1f} after.")
    print(f"Beside {args.clients} clients: {beside:.1f}, or {2 * beside / (before + after):.2f} (target {TARGET}).")
    print(f"Each client finished {min(map(len, finished))} to {max(map(len, finished))} requests meanwhile.")
    print(f"A request took {statistics.median(seconds):.0f} s at the median, and {max(seconds):.0f} s at most.")


if __name__ == "__main__":
    main()
