"""Reads a rotary position embedding (RoPE), with any scaling that extends it to a longer context."""

import math
from dataclasses import replace

import numpy as np

from nano.architectures.spec import Attention, Decoder, Rotary
from nano.arrays import Array
from nano.config_file import Config
from nano.errors import ModelError

ORIGINAL_LENGTH = "original_max_position_embeddings"


def rope_section(config: Config) -> Config:
    """Returns RoPE's options, which transformers 5 gathers in rope_parameters and 4 leaves partly at the top."""
    outside = {key: config.get(key) for key in ("rope_theta", "partial_rotary_factor", "max_position_embeddings")}
    outside[ORIGINAL_LENGTH] = config.get(ORIGINAL_LENGTH, config.get("max_position_embeddings"))
    rope = config.section("rope_scaling" if config.get("rope_scaling") else "rope_parameters", outside)
    return rope.with_defaults(rope_type=rope.get("type"))


def _llama3(rope: Config, frequencies: Array) -> Array:
    """Applies Llama 3's scaling: low frequencies are divided by the factor, high ones kept, and the rest blended."""
    turns = frequencies * rope.size(ORIGINAL_LENGTH) / (2 * np.pi)
    kept = np.interp(turns, [rope.number("low_freq_factor"), rope.number("high_freq_factor")], [0, 1])
    return np.asarray(frequencies * (kept + (1 - kept) / rope.number("factor")))


def _scaling_factor(rope: Config) -> float:
    return rope.number("factor", rope.size("max_position_embeddings") / rope.size(ORIGINAL_LENGTH))


def _yarn(rope: Config, frequencies: Array, theta: float) -> tuple[Array, float]:
    """Returns YaRN's frequencies and attention factor. It blends as Llama 3 does, but linearly in the pair's number."""
    if rope.get("mscale") is None or rope.get("mscale_all_dim") is None:  # They count only as a pair.
        for unimplemented in ("mscale", "mscale_all_dim"):
            rope.option(unimplemented, None, [None])
    pairs = len(frequencies)
    factor = _scaling_factor(rope)
    first, last = (
        pairs * math.log(rope.size(ORIGINAL_LENGTH) / (2 * math.pi * turns), theta)
        for turns in (rope.number("beta_fast", 32), rope.number("beta_slow", 1))
    )
    if rope.flag("truncate", True):
        first, last = math.floor(first), math.ceil(last)
    first, last = max(first, 0), min(last, 2 * pairs - 1)
    stretched = np.clip((np.arange(pairs) - first) / (last - first or 1e-3), 0, 1)
    growth = 0.1 * math.log(max(factor, 1))
    gain = 1 + growth
    if rope.get("mscale") is not None:
        gain = (1 + growth * rope.number("mscale")) / (1 + growth * rope.number("mscale_all_dim"))
    return frequencies * (1 - stretched + stretched / factor), gain


def read_rotary(rope: Config, head_dim: int) -> Rotary:
    rotary_dim = int(head_dim * rope.number("partial_rotary_factor", 1.0))
    if rotary_dim % 2 or not 0 < rotary_dim <= head_dim:
        raise ModelError("config.json: partial_rotary_factor must leave an even number of a head's dimensions to turn.")
    # "dynamic" departs from the default only beyond max_position_embeddings, which no context exceeds.
    kind = rope.option("rope_type", "default", ["default", "dynamic", "linear", "llama3", "yarn", "longrope", "su"])
    theta = rope.number("rope_theta", 10000.0)
    gain = 1.0
    frequencies = theta ** -(np.arange(0, rotary_dim, 2) / rotary_dim)
    if kind == "linear":
        frequencies /= rope.number("factor")
    elif kind == "llama3":
        frequencies = _llama3(rope, frequencies)
    elif kind == "yarn":
        frequencies, gain = _yarn(rope, frequencies, theta)
    elif kind in ("longrope", "su"):
        frequencies /= rope.numbers("short_factor", rotary_dim // 2)
        gain = math.sqrt(1 + math.log(max(_scaling_factor(rope), 1), rope.size(ORIGINAL_LENGTH)))
    if kind in ("yarn", "longrope", "su"):
        gain = rope.number("attention_factor", gain)
    return Rotary(tuple(frequencies.tolist()), gain)


def with_mrope(decoder: Decoder, rope: Config, default_shares: list[int]) -> Decoder:
    """Returns the decoder with interleaved M-RoPE.

    Pairs of rotary dimensions follow time, height and width in turn. Once height and width have had the number of
    pairs that `mrope_section` gives them, the rest follow time.
    """
    rope.option("mrope_interleaved", True, [True])
    shares = rope.with_defaults(mrope_section=default_shares).numbers("mrope_section", 3)
    layers = []
    for layer in decoder.stack.layers:
        if isinstance(layer.mixer, Attention) and (rotary := layer.mixer.rotary):
            axes = tuple(pair % 3 if pair // 3 < shares[pair % 3] else 0 for pair in range(len(rotary.frequencies)))
            layer = replace(layer, mixer=replace(layer.mixer, rotary=replace(rotary, axes=axes)))
        layers.append(layer)
    return replace(decoder, stack=replace(decoder.stack, layers=tuple(layers)))


def max_positions(rope: Config) -> int:
    """Returns the longest context. LongRoPE's is its original length, past which every cached key would be wrong."""
    return rope.size(ORIGINAL_LENGTH if rope.get("rope_type") in ("longrope", "su") else "max_position_embeddings")
