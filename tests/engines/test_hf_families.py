"""api="hf": the families that only it runs, those that it shares with the compiled engine, and what it refuses."""

import json
import shutil

import numpy as np
import pytest
import safetensors.torch
import tokenizers
import torch
import transformers

from nano import ChatHistory, NanoError, NanoLLM
from tests.support import checkpoints, oracle, sequences
from tests.support.architectures import WRITERS
from tests.support.oracle import random_tokens
from tests.support.other_checkpoints import FAMILIES, tiny_checkpoint

TOLERANCE = 2e-4


def load(family, folder, **options):
    tiny_checkpoint(family, folder)
    return NanoLLM(folder, api="hf", threads=1, **options), oracle.load(folder, torch.float32)


@pytest.mark.parametrize("family", FAMILIES)
def test_a_family_matches_transformers(family, tmp_path):
    model, reference = load(family, tmp_path)
    with model:
        tokens = random_tokens(40, seed=9)
        np.testing.assert_allclose(model.logits(tokens), sequences.logits(reference, tokens), atol=TOLERANCE)
        sequences.check_second_turn(model, reference, TOLERANCE)
        sequences.check_interleaving(model, reference, TOLERANCE)


def test_a_recurrent_state_is_never_rewound(tmp_path):
    model, reference = load("mamba", tmp_path, max_context_len=64)
    with model:
        tokens = random_tokens(30)
        cache = model.generate(tokens, max_new_tokens=0).wait().kv_cache
        with pytest.raises(NanoError, match="cannot be renumbered"):
            cache.remove(2, 5)
        cache.pop(4)
        reply = model.generate([20], kv_cache=cache, **sequences.EIGHT)
        sequences.assert_follows(reference, [*tokens[:-4], 20], reply, TOLERANCE)
        assert reply.stats.cached_tokens == 0

        for seed in range(12):
            model.generate(random_tokens(5, seed), max_new_tokens=1).wait()
        assert len(model.backend.scheduler.engine._states) == 4


def test_choices_go_back_to_the_prompt_of_a_recurrent_model(tmp_path):
    model, reference = load("mamba", tmp_path)

    def share(before, chosen, among):
        ids = [model.tokenize(character).item() for character in among]
        scores = sequences.logits(reference, model.tokenize("Pick:" + before)[0].tolist())[-1, ids]
        return scores.softmax(0)[among.index(chosen)].item()

    with model:
        plain = share("", "1", "14 ") * share("1", "2", "23")
        spaced = share("", " ", "14 ") * share(" ", "1", "14") * share(" 1", "2", "23")
        probabilities = model.generate("Pick:", choices=["12", "13", "45"]).wait().probabilities
        assert probabilities["12"] == pytest.approx(plain + spaced, abs=TOLERANCE)


def test_the_context_of_mpt_is_limited_by_its_own_name_for_it(tmp_path):
    with pytest.raises(NanoError, match="at most 400"):
        load("mpt", tmp_path, max_context_len=401)


@pytest.mark.parametrize("name", [name for name in WRITERS if name != "qwen3-vl"])
def test_what_compiles_also_runs_on_transformers(made_once, name):
    folder, tokens = made_once(name, WRITERS[name]), random_tokens(90)
    reference = oracle.load(folder, torch.float32, "llava" in name or "tower" in name, attn_implementation="eager")
    with NanoLLM(folder, api="hf", threads=1) as model:
        sequences.assert_follows(reference, tokens, model.generate(tokens, **sequences.EIGHT), TOLERANCE)
        assert model.has_vision == ("llava" in name)
        assert model.config.max_length == (320 if name == "phi-3" else 640)


@pytest.mark.parametrize("name", ["mistral", "qwen2"])
def test_removal_with_dynamic_and_yarn_scaling(made_once, name):
    folder, tokens, more = made_once(name, WRITERS[name]), random_tokens(15), random_tokens(3, seed=1)
    with NanoLLM(folder, api="hf", threads=1) as model:
        cache = model.generate(tokens, max_new_tokens=0).wait().kv_cache
        cache.remove(4, 9)
        reply = model.generate(more, kv_cache=cache, max_new_tokens=1, logprobs=0).wait()
    expected = torch.tensor(oracle.after_removal(oracle.load(folder), tokens, 4, 9, more)[-1]).log_softmax(0)
    assert reply.scores[0].logprob == pytest.approx(expected.max().item(), abs=TOLERANCE)


def llava_of_two_layers(folder):
    """Which the compiled engine refuses, advising api="hf"."""
    checkpoints.edit_json(WRITERS["llava, clip"](folder) / "config.json", vision_feature_layer=[-2, -3])
    tensors = safetensors.torch.load_file(folder / "model.safetensors")
    weight = tensors[name := "multi_modal_projector.linear_1.weight"]
    safetensors.torch.save_file(tensors | {name: torch.cat([weight, weight.flip(0)], 1)}, folder / "model.safetensors")


@pytest.mark.parametrize("name", ["llava, clip", "llava, siglip", "llava of two layers"])
def test_llava_sees_as_in_transformers(made_once, name, cat):
    folder = made_once(name, WRITERS.get(name, llava_of_two_layers))
    reference, picture = oracle.load(folder, torch.float32, vision=True), cat.resize((60, 30))
    processor = transformers.SiglipImageProcessorPil if "siglip" in name else transformers.CLIPImageProcessorPil
    pixels = processor.from_pretrained(folder)(picture, return_tensors="pt")["pixel_values"]
    with NanoLLM(folder, api="hf", threads=1) as model:
        history = ChatHistory(model)
        history.append("user", image=picture, text="the red door")
        ids = torch.tensor([[key if key >= 0 else reference.config.image_token_id for key in history.rows().keys]])
        expected = reference(ids, pixel_values=pixels).logits[0].numpy()
        np.testing.assert_allclose(model.logits(history.embed_chat()[0]), expected, atol=TOLERANCE)


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("qwen3", {"model_type": "bart"}, "runs decoders and image-text models, and 'bart' is neither"),
        ("llava, clip", {"text_config": {"quantization_config": {"quant_method": "awq"}}}, "is quantized"),
        ("qwen3", {"quantization_config": {"quant_method": "gptq", "bits": 4}}, "is quantized.*leave out api"),
        ("qwen3", {"model_type": "unheard_of"}, "transformers cannot load"),
    ],
)
def test_a_refusal_needs_no_weights(made_once, tmp_path, name, change, message):
    folder = shutil.copytree(made_once(name, WRITERS[name]), tmp_path / "model")
    (folder / "model.safetensors").unlink()
    checkpoints.edit_json(folder / "config.json", **change)
    with pytest.raises(NanoError, match=message):
        NanoLLM(folder, api="hf")


class Code:
    def __init__(self, path):
        self.path = path

    def __reduce__(self):
        return open, (str(self.path), "w")


def test_torchs_files_are_read_as_data(tmp_path):
    reference, tokens = oracle.load(tiny_checkpoint("opt", tmp_path), torch.float32), random_tokens(9)
    torch.save(reference.state_dict(), tmp_path / "pytorch_model.bin")
    (tmp_path / "model.safetensors").unlink()
    with NanoLLM(tmp_path, api="hf", threads=1) as model:
        np.testing.assert_allclose(model.logits(tokens), sequences.logits(reference, tokens), atol=TOLERANCE)

    torch.save(reference.state_dict() | {"more": Code(tmp_path / "ran")}, tmp_path / "pytorch_model.bin")
    with pytest.raises(NanoError):
        NanoLLM(tmp_path, api="hf", threads=1)
    assert not (tmp_path / "ran").exists()


def test_a_captioner_with_only_robertas_vocabulary_files_writes_what_transformers_writes(tmp_path, cat):
    """TrOCR is published like this."""
    tokens = ["<s>", "<pad>", "</s>", "<unk>", *sorted(tokenizers.pre_tokenizers.ByteLevel.alphabet()), "at", "<mask>"]
    (tmp_path / "vocab.json").write_text(json.dumps({token: number for number, token in enumerate(tokens)}))
    (tmp_path / "merges.txt").write_text("#version: 0.2\na t\n")
    (tmp_path / "tokenizer_config.json").write_text('{"tokenizer_class": "RobertaTokenizer"}')
    (tmp_path / "preprocessor_config.json").write_text('{"image_processor_type": "ViTImageProcessor", "size": 32}')
    config = transformers.VisionEncoderDecoderConfig.from_encoder_decoder_configs(
        transformers.ViTConfig(hidden_size=32, num_hidden_layers=1, num_attention_heads=2, image_size=32),
        transformers.TrOCRConfig(vocab_size=len(tokens), d_model=32, decoder_layers=1, decoder_attention_heads=2),
    )
    reference = checkpoints._randomize(transformers.VisionEncoderDecoderModel(config), seed=0).eval()
    reference.save_pretrained(tmp_path)
    pixels = transformers.ViTImageProcessorPil.from_pretrained(tmp_path)(cat, return_tensors="pt").pixel_values
    expected = reference.generate(pixels, max_new_tokens=6, output_logits=True, return_dict_in_generate=True)

    with NanoLLM(tmp_path, api="hf", threads=1) as model:
        history = ChatHistory(model)
        history.append("user", image=cat, text="Read it.")
        reply = history.generate(max_new_tokens=6, logprobs=0).wait()
    assert reply.tokens == expected.sequences[0, 1:].tolist()
    best = [logits.log_softmax(-1).max().item() for logits in expected.logits]
    assert [score.logprob for score in reply.scores] == pytest.approx(best, abs=TOLERANCE)
