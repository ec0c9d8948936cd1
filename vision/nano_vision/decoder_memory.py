"""Estimates the memory that FFmpeg's decoders hold. `benchmarks/decoder_memory.py` checks it against the real use."""

from typing import Any

from nano_vision.parameter_sets import buffered_frames


def estimate_bytes(decoder: Any, picture: Any) -> int:
    return int(picture.width * picture.height * 1.5 * (buffered_frames(decoder.name, decoder.extradata) or 6))
