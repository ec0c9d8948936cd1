"""Measures the peers: llama.cpp through its own benchmark programs, and transformers."""

import json
import re
import subprocess
import sys
import time
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path

from PIL import Image

VISION_MODEL = "HuggingFaceTB/SmolVLM-256M-Instruct"
QUESTION = "What is in this picture?"


def peak_megabytes(command: list) -> float:
    """Runs a command, and returns its peak resident memory as the kernel reports it."""
    script = "import resource, subprocess, sys; subprocess.run(sys.argv[1:], check=True, capture_output=True); "
    script += "print(resource.getrusage(resource.RUSAGE_CHILDREN).ru_maxrss)"
    # The command gets a small parent, because a child's peak starts at that of the process that forks it.
    return int(subprocess.check_output([sys.executable, "-S", "-c", script, *command])) * 1024 / 1e6


@dataclass(frozen=True)
class LlamaCpp:
    """Runs llama.cpp's programs with one setting. Their rates leave out loading and sampling."""

    programs: Path
    gguf: Path
    threads: int
    flash_attention: str

    def _command(self, program: str, options: str) -> list:
        return [
            self.programs / program,
            "-m",
            self.gguf,
            *f"-t {self.threads} -fa {self.flash_attention} {options}".split(),
        ]

    def rate(self, prompt: int = 0, new: int = 0, depth: int = 0) -> float:
        """Returns llama-bench's tokens/s."""
        options = f"-p {prompt} -n {new} -d {depth} -r 1 -o json"
        if prompt > 512:  # The warm-up runs the whole prompt, which a long one does not need.
            options += " --no-warmup"
        result = subprocess.run(self._command("llama-bench", options), capture_output=True, check=True)
        return float(json.loads(result.stdout)[0]["avg_ts"])

    def batched_rate(self, clients: int, prompt: int, new: int) -> float:
        options = f"-c 1024 -npp {prompt} -ntg {new} -npl {clients} --output-format jsonl"
        result = subprocess.run(self._command("llama-batched-bench", options), capture_output=True, check=True)
        return float(re.findall(rb'"speed_tg": ([\d.]+)', result.stdout + result.stderr)[-1])

    def peak(self, context: int, prompt: int, new: int) -> float:
        """Returns the peak memory in MB. llama.cpp allocates its whole cache at the start.

        mmap is off, because with it the weights would be held both repacked and as they are on disk.
        """
        options = f"-c {context} -npp {prompt} -ntg {new} -npl 1 --load-mode none"
        return peak_megabytes(self._command("llama-batched-bench", options))

    def picture_seconds(self, mmproj: Path, picture: Path) -> float:
        """Returns a lower bound: the vision tower's time for its quickest tile, as it cannot be held to one tile."""
        command = [*self._command("llama-mtmd-cli", "-n 1 -v"), "--mmproj", mmproj, "--image", picture, "-p", QUESTION]
        log = subprocess.run(command, capture_output=True, check=True).stderr
        return min(map(float, re.findall(rb"batch encoding done in (\d+) ms", log))) / 1000


def transformers_timer(dtype: str, picture: Image.Image, threads: int) -> Callable[[], float]:
    """Loads the model in transformers, and returns a function that times a picture to its first token."""
    import torch
    import transformers
    from transformers.models.idefics3.image_processing_pil_idefics3 import Idefics3ImageProcessorPil

    torch.set_num_threads(threads)
    name = VISION_MODEL
    model = transformers.AutoModelForImageTextToText.from_pretrained(name, dtype=getattr(torch, dtype))
    tokenizer = transformers.AutoTokenizer.from_pretrained(name)
    images = Idefics3ImageProcessorPil.from_pretrained(name)
    processor = transformers.Idefics3Processor(
        images, tokenizer, image_seq_len=64, chat_template=tokenizer.chat_template
    )
    turns = [{"role": "user", "content": [{"type": "image"}, {"type": "text", "text": QUESTION}]}]

    def seconds() -> float:
        started = time.perf_counter()
        text = processor.apply_chat_template(turns, add_generation_prompt=True)
        inputs = processor(text=text, images=[picture], do_image_splitting=False, return_tensors="pt")
        with torch.inference_mode():
            model(**inputs.to(model.dtype), logits_to_keep=1).logits.argmax()
        return time.perf_counter() - started

    return seconds
