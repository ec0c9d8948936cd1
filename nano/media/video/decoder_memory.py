"""Estimates the memory that FFmpeg's decoders hold. The figures are fitted with `benchmarks/decoder_memory.py`."""

from typing import Any, NamedTuple

from nano.media.video.parameter_sets import buffered_frames

_FIXED_BYTES = 400_000
_USUAL_BYTES_PER_PIXEL = 1.5
"""That of 8-bit 4:2:0, which is assumed until a stream has shown its pixel format."""


class _Costs(NamedTuple):
    frames: int
    """The frames that are held if the stream's header does not say, with the one that was last put out."""
    frame_tables: float = 0
    """The bytes a pixel that go with each frame, mostly for motion vectors."""
    tables: float = 0
    """The bytes a pixel that are needed once."""


_COSTS = {
    "h264": _Costs(5, 0.55, 0.5),
    "hevc": _Costs(6, 0.5, 1.1),
    "vp9": _Costs(4, 0.2),
    "libdav1d": _Costs(8, 0.1, 0.2),
}
_INTRA_ONLY = _Costs(2)
_OTHER = _Costs(3, 0.4, 0.2)


def _bytes_per_pixel(format: Any) -> float:
    return _USUAL_BYTES_PER_PIXEL if format is None else format.padded_bits_per_pixel / 8


def estimate_bytes(decoder: Any, picture: Any) -> int:
    """Returns the bytes that one of PyAV's decoders holds for pictures with the size and format of `picture`."""
    costs = _COSTS.get(decoder.name, _INTRA_ONLY if decoder.codec.intra_only else _OTHER)
    frames = costs.frames
    if decoder.name in ("h264", "hevc") and (buffered := buffered_frames(decoder.name, decoder.extradata)):
        frames = buffered + (decoder.name == "hevc")  # That decoder takes a new frame before it frees the oldest.
    if decoder.has_b_frames:  # The frame that was last put out is then seldom a reference.
        frames += 1
    bytes_per_pixel = frames * (_bytes_per_pixel(picture.format) + costs.frame_tables) + costs.tables
    return int(_FIXED_BYTES + picture.width * picture.height * bytes_per_pixel)
