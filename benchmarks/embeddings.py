"""Compares all-MiniLM-L6-v2 on nano and on onnxruntime, from text to vector, on the same threads and in turns.

Run it as `python -m benchmarks.embeddings`.
"""

import argparse
import re
import time
from collections.abc import Callable
from functools import partial
from importlib.resources import files

import numpy as np
import onnxruntime
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

from benchmarks.peers.__main__ import run_comparison
from benchmarks.peers.report import table
from nano import TextEncoderModel
from nano.device.cpu import cpu_name, default_threads

EXPORT = "Xenova/all-MiniLM-L6-v2"
GRAPHS = {"float32": "onnx/model.onnx", "int8": "onnx/model_quantized.onnx"}
MAX_TOKENS = 256
Embed = Callable[[list[str]], np.ndarray]


def onnx_embedder(graph: str, threads: int, batch: int) -> Embed:
    """Returns a function that embeds as sentence-transformers does, in batches of texts of similar lengths."""
    tokenizer = Tokenizer.from_file(hf_hub_download(EXPORT, "tokenizer.json"))
    tokenizer.enable_padding()
    tokenizer.enable_truncation(MAX_TOKENS)
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = threads
    session = onnxruntime.InferenceSession(hf_hub_download(EXPORT, graph), options)

    def embed_batch(texts: list[str]) -> np.ndarray:
        encodings = tokenizer.encode_batch(texts)
        ids = np.array([each.ids for each in encodings])
        mask = np.array([each.attention_mask for each in encodings])
        (rows,) = session.run(None, {"input_ids": ids, "attention_mask": mask, "token_type_ids": np.zeros_like(ids)})
        sums = np.einsum("btw,bt->bw", rows, mask.astype(np.float32))
        return sums / np.linalg.norm(sums, axis=1, keepdims=True)

    def embed(texts: list[str]) -> np.ndarray:
        order = np.argsort([len(text) for text in texts])
        batches = ([texts[number] for number in order[at : at + batch]] for at in range(0, len(texts), batch))
        return np.concatenate(list(map(embed_batch, batches)))[np.argsort(order)]

    return embed


def milliseconds(embed: Embed, calls: list[list[str]]) -> float:
    time.sleep(0.2)  # Both keep their threads spinning for a while, which would slow the other.
    started = time.perf_counter()
    for texts in calls:
        embed(texts)
    return 1000 * (time.perf_counter() - started)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    prose = (files("nano.builder") / "calibration.txt").read_text("utf-8")
    sentences = re.findall(r"[A-Z][^.\n]{30,150}\.", prose)[:64]
    passages = [prose[at : at + 800] for at in range(0, len(prose) - 800, 250)]
    workloads = {
        f"{len(sentences)} sentences, one at a time": [[each] for each in sentences],
        f"{len(sentences)} sentences at once": [sentences],
        f"{len(passages)} passages of 800 characters": [passages],
    }
    results = []
    with TextEncoderModel(device="cpu", threads=args.threads) as model:
        texts = sentences + passages
        exact = onnx_embedder(GRAPHS["float32"], args.threads, 1)(texts)
        print(f"nano: a cosine with float32 of at least {(model.embed(texts) * exact).sum(1).min():.5f}")
        for precision, graph in GRAPHS.items():
            peers = {f"{precision}, batches of {size}": onnx_embedder(graph, args.threads, size) for size in (1, 8, 32)}
            cosine = (next(iter(peers.values()))(texts) * exact).sum(1).min()
            print(f"onnxruntime in {precision}: at least {cosine:.5f}")
            for name, calls in workloads.items():
                timers = {label: partial(milliseconds, peer, calls) for label, peer in peers.items()}
                ours = partial(milliseconds, model.embed, calls)
                results.append(run_comparison((name, "ms", ours, timers), args.rounds))
    print(f"{cpu_name()}, {args.threads} threads, medians of {args.rounds} rounds\n\n{table(results)}")


if __name__ == "__main__":
    main()
