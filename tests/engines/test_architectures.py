"""Every architecture, as a tiny random checkpoint, against transformers in float64."""

import json
from dataclasses import replace

import numpy as np
import pytest
import torch
import transformers

from nano import ChatHistory, NanoError, NanoLLM
from nano.architectures.families import ARCHITECTURES, read_spec
from nano.engines.buffers import cut_patches
from nano.engines.protocol import Chunk, OutputRequest
from nano.media.tiling import cut, read_tiling
from nano.weights.source import read_config
from tests.support import architectures, oracle
from tests.support.architectures import DECODERS, WITH_TOWERS, WRITERS
from tests.support.oracle import random_tokens, relative_error
from tests.support.towers import SEEING

CLOSE = {"cpu": 3e-3, "cuda": 5e-3}
"""Weights and the cache have 11 bits, and on the GPU so have activations."""
# Between them, these have every kind of kernel, and every option of one.
ON_THE_GPU = ["phi-3", "gemma 2", "gpt-2", "qwen3-vl", "lfm2", "qwen3.5-moe", "gemma 4"]


def on_each_device(names):
    on_gpu = [pytest.param(name, "cuda", marks=pytest.mark.gpu) for name in names if name in ON_THE_GPU]
    return pytest.mark.parametrize(("name", "device"), [*((name, "cpu") for name in names), *on_gpu])


@pytest.fixture
def folder(made_once, name):
    return made_once(name, WRITERS[name])


@pytest.fixture
def model(request, folder, device):
    if device == "cuda":
        request.getfixturevalue("gpu")
    with NanoLLM(folder, quantization="q0f16", device=device) as model:
        yield model


def reference(folder):
    """Only eager attention caps Gemma 2's scores."""
    return oracle.load(folder, vision="vision_config" in read_config(folder), attn_implementation="eager")


@on_each_device(WRITERS)
def test_logits_in_prefill_and_in_cached_decode(model, folder, device):
    length = 150 if device == "cpu" else 45  # the stand-in is slow
    tokens, pages, engine = random_tokens(length), [7, 2, 9, 0, 4, 8, 1, 6, 3, 5], model.backend.scheduler.engine
    expected = oracle.logits(reference(folder), tokens)
    assert relative_error(model.logits(tokens[:-5]), expected[:-5]) < CLOSE[model.config.device]

    engine.step([Chunk(tokens[:-5], {}, pages, 0, range(length - 5), OutputRequest(0))])
    for row in range(length - 5, length):
        (found,) = engine.step([Chunk([tokens[row]], {}, pages, row, [row], OutputRequest(1, logits=True))])
        assert relative_error(found[0], expected[row]) < CLOSE[model.config.device]


def test_every_architecture_is_among_those(made_once):
    tested = {read_config(made_once(name, write))["model_type"] for name, write in WRITERS.items()}
    tested |= {read_config(made_once(name, write))["model_type"] for name, write in SEEING.items()}
    elsewhere = {"idefics3", "smolvlm", "mistral3", "llava_llama"}  # which have tests of their own
    assert set(ARCHITECTURES) - tested == elsewhere


@pytest.mark.parametrize("name", [name for name in DECODERS if not name.startswith(("qwen3.5", "gemma 4"))])
def test_config_as_transformers_4_wrote_it(folder):
    config = read_config(folder)
    old = architectures.as_transformers_4_wrote_it(config)
    assert "rope_parameters" not in old
    assert read_spec(old) == read_spec(config)
    # That transformers reads the two alike shows that this is how it was written.
    ours, theirs = (transformers.AutoConfig.for_model(**json.loads(json.dumps(values))) for values in (old, config))
    for key in ("layer_types", "rope_parameters"):
        found, expected = (getattr(values, key, None) for values in (ours, theirs))
        assert json.dumps(without_legacy_type(found), sort_keys=True) == json.dumps(expected, sort_keys=True)


def without_legacy_type(value):
    if not isinstance(value, dict):
        return value
    return {key: without_legacy_type(member) for key, member in value.items() if key != "type"}


@pytest.mark.parametrize("family", sorted({family for family, _ in DECODERS.values()}))
def test_defaults_are_those_of_transformers(family):
    assert read_spec({"model_type": family}) == read_spec(transformers.AutoConfig.for_model(family).to_dict())


@pytest.mark.parametrize(
    ("family", "option"),
    [
        ("llama", {"hidden_act": "relu2"}),
        ("llama", {"is_causal": False}),
        ("llama", {"rope_scaling": {"rope_type": "proportional"}}),
        ("qwen2", {"rope_scaling": {"type": "yarn", "factor": 2, "mscale": 0.7}}),
        ("mistral", {"num_hidden_layers": 1, "layer_types": ["chunked_attention"]}),
        ("stablelm", {"qk_layernorm": True}),
        ("gemma3_text", {"use_bidirectional_attention": True}),
        ("gpt2", {"scale_attn_by_inverse_layer_idx": True}),
        ("llava", {"vision_feature_layer": [-2, -5]}),
        ("llava", {"vision_config": {"model_type": "pixtral"}}),
        ("qwen3_vl", {"text_config": {"rope_scaling": {"mrope_interleaved": False}}}),
    ],
)
def test_an_option_that_is_not_implemented_is_an_error(family, option):
    with pytest.raises(NanoError, match=r"does not implement .*--api hf"):
        read_spec({"model_type": family} | option)


@pytest.mark.parametrize(
    ("config", "advice"),
    [
        ({"model_type": "qwen2_5_vl", "vision_config": {}}, r"Run it with api=\"hf\""),
        ({"model_type": "falcon", "quantization_config": {"quant_method": "awq"}}, "Name a GGUF file"),
        ({"model_type": "llama", "hidden_act": "relu2", "quantization_config": {"bits": 4}}, "Name a GGUF file"),
        ({"model_type": "phi-msft", "auto_map": {"AutoConfig": "configuration_phi.PhiConfig"}}, "on a server"),
        ({"model_type": "bart", "is_encoder_decoder": True}, "on a server"),
        ({"model_type": "vit", "architectures": ["ViTForImageClassification"]}, "does not generate text"),
    ],
)
def test_transformers_is_advised_only_where_it_will_work(config, advice):
    with pytest.raises(NanoError, match=advice):
        read_spec(config)


@pytest.mark.parametrize(("name", "device"), [("phi-3", "cpu"), ("gemma 3", "cpu")])
def test_removal_turns_keys_by_each_layers_own_frequencies_and_without_the_gain(model, folder):
    tokens, more = random_tokens(15), random_tokens(3, seed=1)
    cache = model.generate(tokens, max_new_tokens=1).wait().kv_cache
    cache.pop(len(cache) - len(tokens))
    cache.remove(4, 9)
    seen = []
    engine = model.backend.scheduler.engine
    step = engine.step
    engine.step = lambda chunks: (
        seen.extend(step([replace(c, want=OutputRequest(1, logits=True)) for c in chunks])) or step(chunks)
    )
    model.generate(more, kv_cache=cache, max_new_tokens=1).wait()
    assert (
        relative_error(seen[0][0], oracle.after_removal(reference(folder), tokens, 4, 9, more)[-1])
        < CLOSE[model.config.device]
    )


def processed(folder, pictures):
    """transformers' own inputs for the pictures, and how many rows each takes."""
    kind = json.loads((folder / "preprocessor_config.json").read_text())["image_processor_type"]
    inputs = getattr(transformers, kind.removesuffix("Pil") + "Pil").from_pretrained(folder)(
        pictures, return_tensors="pt"
    )
    rows = (inputs["image_grid_thw"].prod(1) // 4).tolist() if "image_grid_thw" in inputs else [25] * len(pictures)
    return dict(inputs, pixel_values=inputs["pixel_values"].double()), rows


@on_each_device(WITH_TOWERS)
def test_a_chat_about_two_pictures(model, folder, cat):
    pictures = [cat.resize((60, 30)), cat.resize((30, 45))]
    history = ChatHistory(model)
    for picture in pictures:
        history.append("user", image=picture)
        history.append("user", "the red door")
    embedding, _ = history.embed_chat()
    found = model.logits(embedding)

    tokenizer, theirs = transformers.AutoTokenizer.from_pretrained(folder), reference(folder)
    content = [{"type": "image"}, {"type": "text", "text": "the red door"}] * 2
    text = tokenizer.apply_chat_template(
        [{"role": "user", "content": content}], add_generation_prompt=True, tokenize=False
    )
    (inputs, rows), token = processed(folder, pictures), theirs.config.image_token_id
    counts = iter(rows)
    ids = torch.tensor([[id_ for id_ in tokenizer.encode(text) for _ in range(next(counts) if id_ == token else 1)]])
    kinds = {"mm_token_type_ids": (ids == token).int()} if "image_grid_thw" in inputs else {}
    assert relative_error(found, theirs(ids, **inputs, **kinds).logits[0].numpy()) < CLOSE[model.config.device]

    # A branch copies the rows of a page that is partly shared, and must carry their positions with them.
    model.generate(embedding, max_new_tokens=3).wait()
    branch = np.concatenate([np.asarray(embedding)[:, :-3], model.embed_tokens([50, 60])], axis=1)
    reply = model.generate(branch, max_new_tokens=6, min_new_tokens=6).wait()
    assert reply.stats["cached_tokens"] == ids.shape[1] - 3
    ids = torch.cat([ids[:, :-3], torch.tensor([[50, 60, *reply.tokens]])], dim=1)
    kinds = {"mm_token_type_ids": (ids == token).int()} if kinds else {}
    scores = theirs(ids, **inputs, **kinds).logits[0, -7:-1].numpy()
    scores[:, 1] = -np.inf
    assert (scores.max(1) - scores[range(6), reply.tokens] < 0.02).all()


@pytest.mark.parametrize("name", ["qwen3-vl"])
@pytest.mark.parametrize("size", [(451, 300), (48, 48), (9, 14), (20, 37), (300, 25)])
def test_a_native_view_is_the_processors(folder, cat, size):
    view, picture = read_tiling(folder, read_spec(read_config(folder)).vision), cat.resize(size)
    inputs, _ = processed(folder, [picture])
    (down, across), (pixels,) = cut(view, picture, "high")
    assert [1, 2 * down, 2 * across] == inputs["image_grid_thw"][0].tolist()
    cells = cut_patches(pixels, 4, frames=2).reshape(down, 2, across, 2, -1).swapaxes(1, 2)
    np.testing.assert_allclose(cells.reshape(4 * down * across, -1), inputs["pixel_values"], atol=1e-5)


@pytest.mark.parametrize("name", ["qwen3-vl"])
@pytest.mark.parametrize("size", [(5000, 1), (1, 700), (1, 1)])
def test_a_native_view_of_a_sliver_fits_the_tower(folder, cat, size):
    tower = read_spec(read_config(folder)).vision
    (down, across), _ = cut(read_tiling(folder, tower), cat.resize(size), "low")
    assert 1 <= down * across <= tower.rows_per_tile
