"""The formats of checkpoints that are already quantized. docs/formats.md lists them."""

from collections.abc import Mapping
from typing import Any

from nano.errors import ModelError
from nano.weights.formats.awq import AutoAwq, LlmAwq
from nano.weights.formats.base import Format, Settings
from nano.weights.formats.compressed import CompressedTensors
from nano.weights.formats.fp8 import is_fp8
from nano.weights.formats.gptq import Gptq
from nano.weights.formats.mlc import Mlc

_FORMATS: dict[str, type[Format]] = {
    "awq": AutoAwq,
    "llm-awq": LlmAwq,
    "gptq": Gptq,
    "compressed-tensors": CompressedTensors,
    "mlc": Mlc,
}


def find_format(config: Mapping[str, Any]) -> Format | None:
    """Returns the checkpoint's format, or None if it holds floats. Raises ModelError unless it imports exactly."""
    values = config.get("quantization_config")
    if not values:
        return None
    if not isinstance(values, Mapping):
        raise ModelError("config.json: quantization_config must be an object.")
    settings = Settings(values)
    if is_fp8(settings):
        return None
    settings.forbid("quant_algo")  # ModelOpt's, which names the format: NVFP4, for one
    return _FORMATS[settings.option("quant_method", None, _FORMATS)](settings)
