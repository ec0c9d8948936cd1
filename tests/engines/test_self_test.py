"""The self-test launches every kernel that a model can use, notices faults in them, and is fair to the int8 cache."""

import json
import shutil
from collections import defaultdict
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from safetensors.numpy import load_file, save_file

from nano import ClipModel, NanoError, NanoLLM
from nano.architectures.families import read_any_spec
from nano.builder.compile import reference_engine
from nano.builder.generated import llama_config, write_generated_bundle
from nano.device.cuda import find_gpu
from nano.engines import self_test
from nano.engines.opening import open_on_gpu
from nano.runtime import reference
from nano.weights.bundle import SELF_TEST, Bundle
from nano.weights.program import MAX_OUTPUTS
from nano.weights.source import read_config
from tests.support import checkpoints
from tests.support.architectures import WRITERS, tiny_decoder

RELEASED = Path(__file__).parents[1] / "data" / "release-0.1-gpu" / "int8"


def open_bundle(folder, kernels="sm_87"):
    return open_on_gpu(Bundle(folder), read_any_spec(read_config(folder)), 64, find_gpu(), kernels)


def bundle_of(checkpoint, quantization="q0f16", **options):
    with NanoLLM(checkpoint, quantization=quantization, device="cuda", **options) as model:
        return model.backend.folder


def watch_launches(emulated_gpu):
    """Returns a record, to be filled, of each kernel's row counts and blocks."""
    seen = defaultdict(set)
    emulated_gpu.watch_blocks(lambda kernel, *block: seen[kernel].add(block) or True)
    return seen


def assert_every_kernel_ran(seen, folder, most_rows, fixed=()):
    """`most_rows` has the most that each count can be. A count in `fixed` is never less."""
    launches = [launch for routine in Bundle(folder).program("sm_87").routines.values() for launch in routine]
    for launch in launches:
        count = launch.arguments[0]
        if launch.serves(most_rows[count]) or (count not in fixed and launch.fewest_rows <= most_rows[count]):
            assert launch.kernel in seen, f"{launch.kernel}, for {count}"
            if launch.most_rows is None and most_rows[count] > launch.rows_per_block:
                assert any(0 < y * launch.rows_per_block < rows for rows, _, y in seen[launch.kernel]), launch.kernel


DECODER = {"decoder.rows": 256, "decoder.outputs": MAX_OUTPUTS, "decoder.weighed": 40}


@pytest.mark.parametrize(("name", "patches", "cells"), [("idefics3", 100, 25), ("qwen3-vl", 144, 36)])
def test_it_launches_every_kernel_of_a_vision_model(emulated_gpu, made_once, tiny_vlm_folder, name, patches, cells):
    seen = watch_launches(emulated_gpu)
    folder = bundle_of(made_once(name, WRITERS[name]) if name in WRITERS else tiny_vlm_folder)
    assert_every_kernel_ran(seen, folder, DECODER | {"vision.rows": patches, "vision.outputs": cells})


def test_it_launches_every_kernel_of_clip(emulated_gpu, tiny_clip_folder, empty_home):
    seen = watch_launches(emulated_gpu)
    ClipModel(tiny_clip_folder, device="cuda").close()
    (folder,) = empty_home.glob("bundles/[!.]*")
    most_rows = {"image.rows": 65, "image.outputs": 1, "text.rows": 45, "text.outputs": 1}
    assert_every_kernel_ran(seen, folder, most_rows, fixed=["image.rows"])


FAULTS = {
    "a product's second block of rows": lambda kernel, rows, x, y: kernel.startswith("linear") and y == 1 and rows > 64,
    "the last splits of decode's attention": lambda kernel, rows, x, y: kernel.startswith("attend") and x % 16 > 13,
    "the attention scores": lambda kernel, rows, x, y: kernel.startswith("attentionscores") and y % 8 == 7,
    "a move": lambda kernel, rows, x, y: kernel.startswith("loadkv"),
}


@pytest.mark.parametrize("fault", FAULTS)
def test_blocks_that_do_not_run_are_noticed(emulated_gpu, tiny_folder, fault):
    emulated_gpu.watch_blocks(lambda *block: not FAULTS[fault](*block))
    with pytest.raises(NanoError, match=r"failed the self-test.*is off by"):
        bundle_of(tiny_folder, "q4")


def test_the_order_of_blocks_and_warps_does_not_matter(emulated_gpu, tiny_folder):
    results = []
    for emulated_gpu.state.reverse in (0, 1):
        with NanoLLM(tiny_folder, quantization="q4", device="cuda") as model:
            results.append(model.logits(list(range(20, 40))))
    np.testing.assert_array_equal(*results)


@pytest.mark.parametrize("window", [20, 600, 4096])
@pytest.mark.parametrize("fault", ["ignored", "halved"])
def test_a_wrong_window_is_noticed_whatever_its_size(tmp_path, window, fault):
    """The faulty device here is numpy with another config, since the stand-in would take long to compile for each."""
    config = llama_config(64, 2, 4, 2, 64, 300) | {"model_type": "mistral", "sliding_window": window}
    write_generated_bundle(tmp_path / "bundle", config, "q4")
    bundle, spec = Bundle(tmp_path / "bundle"), read_any_spec(config)
    known = self_test.known_results(reference_engine(bundle, spec, bundle.read_tensor), spec)

    def check(device_window):
        engine = reference_engine(bundle, read_any_spec(config | {"sliding_window": device_window}), bundle.read_tensor)
        engine.limits = replace(engine.limits, context=window + 1)
        self_test.check(engine, spec, known, self_test.GPU_TOLERANCE)

    check(window)
    with pytest.raises(NanoError, match="is off by"):
        check(None if fault == "ignored" else window // 2)


@pytest.fixture(scope="session")
def qwen2_with_huge_key_biases(made_once):
    def write(folder):
        tiny_decoder(folder, "qwen2")
        checkpoints.edit_json(folder / "config.json", use_sliding_window=False, layer_types=None)
        weights = load_file(folder / "model.safetensors")
        for name, weight in weights.items():
            if name.endswith("k_proj.bias"):
                weight[7::16] = 150  # in the dimension that turns most slowly, as in Qwen2.5
        save_file(weights, folder / "model.safetensors", {"format": "pt"})

    return made_once("qwen2-outliers", write)


def test_the_int8_cache_is_held_to_an_int8_reference_and_qwen2_gets_a_warning(
    emulated_gpu, qwen2_with_huge_key_biases, caplog
):
    folder = bundle_of(qwen2_with_huge_key_biases, kv_dtype="int8")
    assert "kv_dtype=int8 can spoil" in caplog.text
    known = json.loads((folder / SELF_TEST).read_text())
    assert self_test._error(known["a short step, with the int8 cache"], known["a short step"]) > 0.1
    emulated_gpu.watch_blocks(lambda kernel, rows, x, y: not (kernel.startswith("storekv") and y % 2))
    with pytest.raises(NanoError, match="is off by"):
        open_bundle(folder, "sm_87-int8")


def test_a_refusal_offers_the_int8_cache_to_llama_but_not_to_qwen2(tiny_folder, tmp_path):
    for family in ("llama", "qwen2"):
        folder = shutil.copytree(tiny_folder, tmp_path / family)
        checkpoints.edit_json(folder / "config.json", model_type=family, max_position_embeddings=10**9)
        with pytest.raises(NanoError, match="It would fit") as refusal:
            NanoLLM(folder, max_context_len=10**9, device="cpu")
        assert ("kv_dtype=int8" in str(refusal.value)) == (family == "llama")


def test_the_reference_rounds_to_int8_within_half_a_level_and_only_once():
    heads = np.random.default_rng(0).normal(size=(50, 64)).astype(np.float32)
    rounded = reference._rounded_to_int8(heads)
    assert (np.abs(rounded - heads).max(1) <= np.abs(heads).max(1) / 253).all() and (rounded != heads).any()
    np.testing.assert_array_equal(reference._rounded_to_int8(rounded), rounded)


def test_the_first_releases_gpu_kernels_pass_with_its_results(emulated_gpu, tmp_path):
    folder = shutil.copytree(RELEASED, tmp_path / "bundle")
    with NanoLLM(folder, device="cuda", kv_dtype="int8") as model:
        assert model.backend.folder == folder
        assert len(model.generate([20], max_new_tokens=2, min_new_tokens=2).wait().tokens) == 2
    emulated_gpu.watch_blocks(lambda *block: not FAULTS["a move"](*block))
    with pytest.raises(NanoError, match=r"after a move.* is off by"):
        open_bundle(folder, "sm_87-int8")
