"""A tower's rows stay on the device, and a picture's layout is known before it is decoded."""

import shutil
import subprocess
import sys

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from PIL import Image

from nano import NanoLLM
from nano.architectures.families import read_spec
from nano.engines import context
from nano.engines.protocol import Chunk, MediaEncoder, OutputRequest
from nano.media.tiling import DETAILS, cut, read_tiling
from nano.weights.source import read_config
from tests.support import checkpoints
from tests.support.architectures import WITH_TOWERS


@pytest.fixture
def folder(made_once, tiny_vlm_folder, name):
    return tiny_vlm_folder if name == "smolvlm" else made_once(name, WITH_TOWERS[name])


def tiling_of(folder, **options):
    return read_tiling(folder, read_spec(read_config(folder)).vision, **options)


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("smolvlm", {}),
        ("smolvlm", {"api": "hf"}),
        ("llava, clip", {}),
        ("qwen3-vl", {}),
        pytest.param("qwen3-vl", {"device": "cuda"}, marks=pytest.mark.gpu),
    ],
)
def test_a_step_on_stored_rows_equals_one_on_rows_from_the_host(request, folder, options, cat):
    if "device" in options:
        request.getfixturevalue("gpu")
    precision = {} if "api" in options else {"quantization": "q0f16"}
    with NanoLLM(folder, **precision, **options) as model:
        engine, tiling = model.backend.scheduler.engine, tiling_of(folder)
        assert isinstance(engine, MediaEncoder)
        rows, slots, free = [], [], [engine.limits.media_rows - 1, 7, 3, 4, 5, 0, *range(20, 80)]
        for size in ((40, 20), (20, 30)):
            _, (tile,) = cut(tiling, cat.resize(size), "low")
            engine.encode_tile(tile)
            rows += list(engine.read_tile())
            engine.store_tile(free[len(slots) : len(rows)])
            slots = free[: len(rows)]
        np.testing.assert_array_equal(engine.read_media(slots), rows)

        keys = [-1 - number for number in range(len(rows))]
        prompt = [20, *keys[:9], 21, *keys[9:], 22]
        on_host, stored = dict(zip(keys, rows, strict=True)), dict(zip(keys, slots, strict=True))

        def logits(embeddings, media_slots):
            """A chunk of noise overwrites the last run's input, and another goes first to shift this one's rows."""
            noise = {-1: np.ones(engine.limits.width, np.float32)}
            engine.step([Chunk([-1] * 60, noise, [5, 6, 7, 8], 0, range(60), OutputRequest(0))])
            chunk = Chunk(
                prompt, embeddings, [3, 1, 2, 0], 0, range(len(prompt)), OutputRequest(3, True), media_slots=media_slots
            )
            return engine.step([Chunk([30, 31], {}, [5], 0, range(2), OutputRequest(0)), chunk])[1]

        expected = logits(on_host, {})
        np.testing.assert_array_equal(logits({}, stored), expected)
        some = {key: on_host[key] for key in keys[::3]}
        np.testing.assert_array_equal(logits(some, stored | dict.fromkeys(some, 1)), expected)


def test_no_row_crosses_to_the_host_and_the_plan_counts_the_store(emulated_gpu, tiny_vlm_folder, cat):
    with NanoLLM(tiny_vlm_folder, quantization="q0f16") as model:
        engine, before = model.backend.scheduler.engine, emulated_gpu.state.bytes_to_host
        engine.encode_tile(next(cut(tiling_of(tiny_vlm_folder), cat, "low")[1]))
        engine.store_tile(range(25))
        engine.step([Chunk([-1, -2], {}, [0], 0, range(2), OutputRequest(1), media_slots={-1: 0, -2: 24})])
        assert emulated_gpu.state.bytes_to_host - before == 2 * (128 + 16)  # each run's chosen tokens, and its flag
        with pytest.raises(IndexError, match="no slot 640"):
            engine.store_tile(range(616, 641))
        scratch = model.config.memory_plan["scratch"]
    with NanoLLM(tiny_vlm_folder, quantization="q0f16", max_context_len=140) as model:
        assert scratch - model.config.memory_plan["scratch"] == (640 - 140) * 64 * 4


@pytest.mark.parametrize(
    ("length", "width", "tile", "rows"), [(512, 576, 64, 512), (4096, 4096, 576, 976), (4096, 8192, 576, 576)]
)
def test_the_size_of_the_store(length, width, tile, rows):
    assert context.media_rows_for(length, width, tile) == rows


@pytest.mark.parametrize(("name", "image_size"), [("smolvlm", 36), ("llava, clip", None), ("qwen3-vl", 24)])
def test_a_layout_foretells_the_tiles_and_their_rows(folder, image_size):
    sides = st.integers(1, 300)
    with NanoLLM(folder, quantization="q0f16") as model:
        engine = model.backend.scheduler.engine

        @settings(max_examples=60)
        @given(st.tuples(sides, sides), st.sampled_from(DETAILS), st.booleans(), st.sampled_from([None, image_size]))
        def check(size, detail, crop, side):
            tiling = tiling_of(folder, crop=crop, size=side)
            grid, tiles = cut(tiling, Image.new("RGB", size), detail)
            counts = []
            for tile in tiles:
                engine.encode_tile(tile)
                counts.append(len(engine.read_tile()))
            assert tiling.layout(size, detail) == (grid, counts)
            assert tiling.markup(grid).count(tiling.token) == sum(counts)
            assert max(counts) <= engine.limits.media_rows

        check()


@pytest.mark.parametrize(("name", "image_size"), [("smolvlm", 36), ("llava, clip", None), ("qwen3-vl", 24)])
def test_a_fingerprint_changes_with_the_preprocessing_and_not_with_the_process(folder, image_size, tmp_path):
    tilings = [tiling_of(folder), tiling_of(folder, crop=True)]
    if image_size:
        tilings.append(tiling_of(folder, size=image_size))
    for change in ({"image_mean": [0.1, 0.2, 0.3]}, {"resample": 0}, {"rescale_factor": 0.5}):
        shutil.copytree(folder, tmp_path, dirs_exist_ok=True)
        checkpoints.edit_json(tmp_path / "preprocessor_config.json", **change)
        tilings.append(tiling_of(tmp_path))
    assert len({tiling.fingerprint for tiling in tilings}) == len(tilings)

    program = (
        "import sys, pathlib; from nano.architectures.families import read_spec; "
        "from nano.media.tiling import read_tiling; from nano.weights.configs import read_config; "
        "folder = pathlib.Path(sys.argv[1]); "
        "print(read_tiling(folder, read_spec(read_config(folder)).vision).fingerprint)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, folder], text=True).strip() == tilings[0].fingerprint
