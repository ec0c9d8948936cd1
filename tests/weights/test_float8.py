"""FP8 checkpoints are read as the floats that torch makes of them."""

import shutil

import numpy as np
import pytest
import safetensors.torch
import torch

from nano import NanoError
from tests.support.bundles import Weights, planned_values
from tests.support.checkpoints import edit_json

BLOCKS = {"quant_method": "fp8", "weight_block_size": [24, 48]}
CHANNELS = {"type": "float", "num_bits": 8, "symmetric": True, "strategy": "channel"}
COMPRESSED = {"quant_method": "compressed-tensors", "format": "float-quantized"}
FORMS = {
    "blocks": (BLOCKS, "_scale_inv", (24, 48)),
    "rows": (COMPRESSED | {"config_groups": {"group_0": {"weights": CHANNELS}}}, "_scale", (1, 999)),
    "tensors": ({"quant_method": "modelopt", "quant_algo": "FP8"}, "_scale", (999, 999)),
}


def write(original, root, settings, ending, block):
    """Returns the FP8 checkpoint, and a twin with the same values as float32."""
    narrow, twin = (shutil.copytree(original, root / name) for name in ("fp8", "twin"))
    stored = safetensors.torch.load_file(original / "model.safetensors")
    widened = dict(stored)
    for name in [name for name in stored if name.endswith("proj.weight")]:
        height, width = stored[name].shape
        scales = (0.5 + torch.rand(-(-height // block[0]), -(-width // block[1]))) / 200
        factors = scales.repeat_interleave(block[0], 0).repeat_interleave(block[1], 1)[:height, :width]
        stored[name] = (stored[name] / factors).clamp(-448, 448).to(torch.float8_e4m3fn)
        stored[name + ending] = scales
        widened[name] = stored[name].float() * factors
    safetensors.torch.save_file(stored, narrow / "model.safetensors")
    safetensors.torch.save_file(widened, twin / "model.safetensors")
    edit_json(narrow / "config.json", quantization_config=settings)
    return narrow, twin


@pytest.mark.parametrize("form", FORMS)
def test_the_values_are_those_of_torch(tiny_folder, tmp_path, form):
    found, expected = map(planned_values, write(tiny_folder, tmp_path, *FORMS[form]))
    for name, values in expected.items():
        np.testing.assert_array_equal(found[name], values, err_msg=name)


def test_scales_that_are_missing_are_refused(tiny_folder, tmp_path):
    narrow, _ = write(tiny_folder, tmp_path, BLOCKS, "_unheard_of", (24, 48))
    with pytest.raises(NanoError, match="FP8 with no scales"):
        Weights(narrow, quantization="q4f16_1")
