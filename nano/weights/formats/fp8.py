"""Recognizes the settings of FP8 checkpoints, whose tensors `weights/float8.py` reads like any other floats."""

from nano.weights.formats.base import Settings
from nano.weights.formats.compressed import refuse_extras


def _is_compressed_fp8(settings: Settings) -> bool:
    if settings.values.get("format") != "float-quantized":
        return False
    refuse_extras(settings)
    groups = settings.section("config_groups")
    for name in groups.values:
        weights = groups.section(name).section("weights")
        weights.option("type", None, ["float"])
        weights.option("num_bits", 8, [8])
        weights.option("symmetric", True, [True])
        weights.option("strategy", None, ["tensor", "channel", "block"])
    return True


def is_fp8(settings: Settings) -> bool:
    """Whether the weights are FP8. Raises ModelError if they are, in a way that nano does not read.

    What the settings say of activations and the cache does not matter, since nano keeps those in its own precision.
    """
    method = settings.values.get("quant_method")
    if method == "compressed-tensors":
        return _is_compressed_fp8(settings)
    if method in ("fp8", "fbgemm_fp8"):
        settings.option("scale_fmt", "float", ["float"])
        settings.option("expert_dtype", "fp8", ["fp8"])
        return True
    return settings.values.get("quant_algo") == "FP8"
