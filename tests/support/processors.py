"""transformers' own processors, in a process that has torchvision. Those for video and for LFM2-VL need it.

The Makefile keeps torchvision out of the environment, since users of api="hf" may lack it too.
"""

import multiprocessing
import sys
import types
from concurrent.futures import ProcessPoolExecutor
from contextlib import contextmanager
from pathlib import Path


def _add_torchvision():
    sys.path.append(str(Path(sys.prefix, "torchvision")))
    # Its compiled operators are for another build of torch. The transforms use none of them.
    sys.modules["torchvision._meta_registrations"] = types.ModuleType("unused")


def _frames_of(path):
    import av
    import numpy as np

    with av.open(str(path)) as file:
        rate = float(file.streams.video[0].average_rate)
        frames = np.stack([frame.to_ndarray(format="rgb24") for frame in file.decode(video=0)])
    return frames, {"total_num_frames": len(frames), "fps": rate, "duration": len(frames) / rate}


def _process(folder, content):
    import transformers

    processor = transformers.AutoProcessor.from_pretrained(folder)
    images = [part["image"] for part in content if part["type"] == "image"]
    clips = [_frames_of(part["video"]) for part in content if part["type"] == "video"]
    template = None if processor.chat_template else processor.tokenizer.chat_template
    messages = [{"role": "user", "content": content}]
    text = processor.apply_chat_template(messages, chat_template=template, add_generation_prompt=True)
    media = {"images": [images]} if images else {}
    if clips:
        videos, metadata = map(list, zip(*clips, strict=True))
        media |= {"videos": [videos], "video_metadata": metadata, "do_sample_frames": True}
    inputs = processor(text=[text], **media, add_special_tokens=False, return_tensors="pt")
    return {name: value.numpy() for name, value in inputs.items()}


@contextmanager
def processors():
    """Gives a function from a checkpoint and the content of a user's message to the model's inputs."""
    import torch

    def process(folder, content):
        inputs = {name: torch.tensor(each) for name, each in pool.submit(_process, folder, content).result().items()}
        return {name: value.double() if value.is_floating_point() else value for name, value in inputs.items()}

    with ProcessPoolExecutor(1, multiprocessing.get_context("spawn"), _add_torchvision) as pool:
        yield process
