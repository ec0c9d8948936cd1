"""Writes the files in this folder. Run it with commit 6d14e53, and a checkpoint's folder as its argument.

The checkpoint is the tests' `tiny_gemma3`, with `CHAT_ML` as its template.
That release left out Gemma 3's tower, and kept every row of a layer with a sliding window.
"""

import json
import os
import sys
from pathlib import Path

from nano import ChatHistory, NanoLLM
from nano.builder.recipe import Recipe
from nano.builder.store import export_bundle
from nano.device.targets import Target
from nano.weights.source import Source

OUTPUT = Path(__file__).parent.resolve()

os.environ["NANO_CPU"] = "x86-portable"
targets = [Target("x86-portable"), Target("arm-portable")]
export_bundle(Source.parse(sys.argv[1]), Recipe(), targets, OUTPUT / "gemma3")
with NanoLLM.from_pretrained(OUTPUT / "gemma3") as model:
    history = ChatHistory(model)
    history.append("user", text="the robot sees the small cat by the open window " * 4)
    history.append("bot", text="by the open window")
    history.save(OUTPUT / "chat.json", cache=True)
with NanoLLM.from_pretrained(OUTPUT / "gemma3") as model:
    history = ChatHistory(model)
    history.load(OUTPUT / "chat.json")
    history.append("user", text="and the red door?")
    reply = history.generate(min_new_tokens=12, max_new_tokens=12, logprobs=0).wait()
expected = {
    "cached_tokens": reply.stats["cached_tokens"],
    "tokens": list(reply.tokens),
    "logprobs": [score.logprob for score in reply.scores],
}
(OUTPUT / "expected.json").write_text(json.dumps(expected) + "\n")
