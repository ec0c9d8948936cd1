"""Compares nano with llama.cpp on models of published shapes and random weights, and its memory with its plan.

Both convert the same checkpoint, which transformers generates from the config. Run it as `python -m benchmarks.shapes`.
"""

import argparse
import json
import multiprocessing
import shutil
import subprocess
import sys
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.peers.__main__ import CONTEXT, NEW_TOKENS, SHORT, Comparison, run_comparison
from benchmarks.peers.others import LlamaCpp
from benchmarks.peers.report import table
from nano import NanoLLM
from nano.cli import speed
from nano.device.cpu import cpu_name, default_threads
from nano.device.memory import megabytes, peak_resident_bytes

HEAD_TYPES = {"q4": "q8_0", "q4f16_1": "q4_0"}
"""Maps nano's quantizations to llama.cpp's types with as many bits in the head. The layers are Q4_0."""


def write_checkpoint(config_folder: Path, folder: Path) -> None:
    import torch
    import transformers

    torch.manual_seed(0)
    config = transformers.AutoConfig.from_pretrained(config_folder)
    transformers.AutoModelForImageTextToText.from_config(config, dtype=torch.bfloat16).save_pretrained(folder)
    for path in config_folder.glob("*.j*"):  # the settings, the tokenizer and the template
        shutil.copyfile(path, folder / path.name)


def write_gguf(llama_cpp: Path, checkpoint: Path, path: Path) -> None:
    """Runs llama.cpp's converter. It is told to write no tokenizer, which llama-bench does not use."""
    sys.path[:0] = [str(llama_cpp), str(llama_cpp / "gguf-py")]
    import conversion
    import gguf

    config = json.loads((checkpoint / "config.json").read_text())
    kind = conversion.get_model_class(config["architectures"][0])
    kind.no_mtp = True
    converter = kind(checkpoint, gguf.LlamaFileType.MOSTLY_F16, path)

    def set_vocab() -> None:
        converter.gguf_writer.add_tokenizer_model("none")
        converter.gguf_writer.add_vocab_size(config["text_config"]["vocab_size"])

    converter.set_vocab = set_vocab
    converter.write()


def in_new_process(function: Callable[..., Any], *arguments: Any) -> Any:
    with multiprocessing.get_context("spawn").Pool(1) as pool:
        return pool.apply(function, arguments)


def write_once(path: Path, write: Callable[..., Any], *arguments: Any) -> Path:
    """Calls `write(*arguments, path)` unless the path is there. A process of its own keeps torch out of this one."""
    if not path.exists():
        partial_path = path.with_name(f"partial-{path.name}")
        in_new_process(write, *arguments, partial_path)
        partial_path.rename(path)
    return path


def quantize(programs: Path, original: Path, head: str, path: Path) -> None:
    types = ["--pure", "--token-embedding-type", head, "--output-tensor-type", head]
    subprocess.run([programs / "llama-quantize", *types, original, path, "Q4_0"], check=True, capture_output=True)


def comparisons(args: argparse.Namespace, checkpoint: Path, quantization: str, gguf: Path) -> Iterator[Comparison]:
    def peers(*lengths: int) -> dict[str, Callable[[], float]]:
        settings = {on: LlamaCpp(args.programs, gguf, args.threads, on) for on in ("off", "on")}
        return {f"llama.cpp, flash attention {on}": partial(peer.rate, *lengths) for on, peer in settings.items()}

    name = f"{checkpoint.name}, {quantization}"
    with NanoLLM(checkpoint, quantization=quantization, device="cpu", threads=args.threads) as model:
        yield f"{name}, decode", "tokens/s", partial(speed.decode_rate, model, NEW_TOKENS), peers(0, NEW_TOKENS)
        yield f"{name}, prefill of {SHORT}", "tokens/s", partial(speed.prefill_rate, model, SHORT), peers(SHORT)


def memory(checkpoint: Path, threads: int) -> str:
    """Returns the plan, and this process's peak after ordinary work and after the largest tile that is planned."""
    with NanoLLM(checkpoint, quantization="q4", device="cpu", threads=threads) as model:
        speed.decode_rate(model, 8, depth=CONTEXT - 16)
        speed.picture_seconds(model)
        ordinary = peak_resident_bytes()
        frame = np.random.default_rng(0).integers(0, 256, (1080, 1920, 3), np.uint8)
        model.embed_image(frame, image_detail="high")
        sizes = [model.config.memory_plan["total"], ordinary, peak_resident_bytes()]
    text = "{}: {} planned, {} with a full context and a VGA frame, {} with a 1080p frame at high detail"
    return text.format(checkpoint.name, *map(megabytes, sizes))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("configs", type=Path, nargs="+", help="folders with a model's files, but for its weights")
    parser.add_argument("--llama-cpp", type=Path, required=True, help="llama.cpp's source, built in its folder `build`")
    parser.add_argument("--work", type=Path, required=True, help="a folder for the weights, which later runs reuse")
    parser.add_argument("--quantization", nargs="*", choices=HEAD_TYPES, default=list(HEAD_TYPES))
    parser.add_argument("--memory", action="store_true", help="also compare the memory with the plan")
    parser.add_argument("--threads", type=int, default=default_threads())
    parser.add_argument("--rounds", type=int, default=5)
    args = parser.parse_args()
    args.programs = args.llama_cpp / "build" / "bin"
    args.work.mkdir(parents=True, exist_ok=True)
    results = []
    for config in args.configs:
        checkpoint = write_once(args.work / config.name, write_checkpoint, config)
        original = write_once(args.work / f"{config.name}-f16.gguf", write_gguf, args.llama_cpp, checkpoint)
        for quantization in args.quantization:
            head = HEAD_TYPES[quantization]
            gguf = write_once(args.work / f"{config.name}-{head}-head.gguf", quantize, args.programs, original, head)
            results += [run_comparison(each, args.rounds) for each in comparisons(args, checkpoint, quantization, gguf)]
        if args.memory:
            print(in_new_process(memory, checkpoint, args.threads), flush=True)
    print(f"{cpu_name()}, {args.threads} threads, medians of {args.rounds} rounds\n\n{table(results)}")


if __name__ == "__main__":
    main()
