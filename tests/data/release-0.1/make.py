"""Writes the files in this folder. README.md says how to run it."""

import json
import os
import platform
import shutil
import subprocess
import sys
from pathlib import Path

import numpy as np
from PIL import Image

from nano import ChatHistory, NanoLLM

OUTPUT = Path(__file__).parent.resolve()
WORK = Path("/tmp/example")  # An index stores absolute paths, so they are the same wherever this runs.
TARGETS = ["--target", "x86-portable", "--target", "arm-portable"]
GRAPH = """\
# Asks about each photo, and logs the answers.
version: 1
nodes:
  door: {type: VideoSource, video_input: "${PHOTOS}", every_frame: true}
  ask:
    type: FrameQuery
    model: "${MODEL}"  # a tiny random one
    prompts: Is it open?
    choices: [yes, no]
  answered: {type: EventFilter, words: [maybe]}
  log: {type: EventLog, folder: events, quota: 1MB}
edges:
  - door -> ask
  - {path: ask -> answered, policy: block}
  - answered -> log
"""


def write_json(path, value):
    path.write_text(json.dumps(value, indent=1) + "\n")


def build(*arguments):
    subprocess.run([sys.executable, "-m", "nano", "build", *map(str, arguments), *TARGETS], check=True)


def write_photos():
    (OUTPUT / "photos").mkdir()
    random = np.random.default_rng(0)
    for number in range(3):
        blocks = Image.fromarray(random.integers(0, 256, (3, 3, 3), np.uint8))
        blocks.resize((60, 60), Image.Resampling.NEAREST).save(OUTPUT / "photos" / f"{number}.png")
    shutil.copytree(OUTPUT / "photos", WORK / "photos")


def write_bundles():
    from tests.support import checkpoints

    build(checkpoints.tiny_vlm(Path("tiny-vlm")), "-o", OUTPUT / "vlm")
    build(checkpoints.tiny_clip(Path("tiny-clip")), "-o", OUTPUT / "clip")
    build(OUTPUT / "vlm", "-o", WORK / "vlm-int8", "--kv-dtype", "int8")
    shutil.copytree(OUTPUT / "clip", WORK / "clip")


def write_chats():
    """Saves each chat with its cache, and records how a new model goes on from it."""
    folder = OUTPUT / "chats" / platform.machine()
    folder.mkdir(parents=True)
    expected = {}
    for name in ("text", "picture", "int8"):
        bundle, kv_dtype = (WORK / "vlm-int8", "int8") if name == "int8" else (OUTPUT / "vlm", "float16")
        with NanoLLM.from_pretrained(bundle, kv_dtype=kv_dtype) as model:
            history = ChatHistory(model, system_prompt="the robot sees")
            if name == "picture":
                history.append("user", image=OUTPUT / "photos" / "0.png")
            history.append("user", text="Où est the small cat? 🐈")
            history.append("bot", text="by the open window")
            history.save(folder / f"{name}.json", cache=True)
        with NanoLLM.from_pretrained(bundle, kv_dtype=kv_dtype) as model:
            history = ChatHistory(model)
            history.load(folder / f"{name}.json")
            history.append("user", text="and the red door?")
            reply = history.generate(min_new_tokens=12, max_new_tokens=12, logprobs=0).wait()
            expected[name] = {
                "cached_tokens": reply.stats["cached_tokens"],
                "tokens": list(reply.tokens),
                "logprobs": [score.logprob for score in reply.scores],
            }
    write_json(folder / "expected.json", expected)


def write_graph_and_events():
    from nano.graph.file import GraphFile, load_graph

    os.environ.update(PHOTOS="photos", MODEL=str(OUTPUT / "vlm"))
    (OUTPUT / "graph.yaml").write_text(GRAPH)
    graph = GraphFile(OUTPUT / "graph.yaml")
    graph.tune("ask", {"prompts": ["Is the café open?"], "system_prompt": "It costs ${PRICE}."})
    graph.tune("answered", {"words": ["yes", "no"]})
    graph.save()
    load_graph(OUTPUT / "graph.yaml").run()
    shutil.copytree("events", OUTPUT / "events")


def write_index():
    from nano_vision.frame import Frame
    from nano_vision.index import ImageIndex

    pixels = np.asarray(Image.open("photos/2.png"))[::-1].copy()
    with ImageIndex("index", model=str(WORK / "clip")) as index:
        index.add("photos")
        index.add_frame(Frame(pixels, "/dev/video0", 7, 1_700_000_000.5, 0.0))
        found = {"text": index.search("a red door"), "image": index.search(image="photos/1.png")}
    shutil.copytree("index", OUTPUT / "index")
    write_json(OUTPUT / "found.json", found)


if __name__ == "__main__":
    os.environ["NANO_CPU"] = "arm-portable" if platform.machine() == "aarch64" else "x86-portable"
    os.environ["NANO_HOME"] = str(WORK / "home")
    WORK.mkdir(exist_ok=True)
    os.chdir(WORK)
    if sys.argv[1:] == ["chats"]:
        write_chats()
    else:
        write_photos()
        write_bundles()
        write_chats()
        write_graph_and_events()
        write_index()
