"""Whisper on the compiled engine, against transformers."""

import shutil

import numpy as np
import pytest
import tokenizers
import transformers

from nano import ClipModel, NanoError, NanoLLM
from nano.architectures.families import read_whisper_spec
from nano.builder.compile import reference_engine
from nano.builder.convert import lay_out
from nano.builder.recipe import Recipe
from nano.builder.store import export_bundle
from nano.device.plan import committed_plans
from nano.device.targets import parse_targets
from nano.engines.audio import AudioEncoderRunner
from nano.errors import ContextError, DoesNotFit, InputError, ModelError
from nano.model.loaders.needs import compiled_needs
from nano.model.whisper import WhisperModel, Window
from nano.weights.bundle import Bundle
from nano.weights.plan import plan_tensors
from nano.weights.schemes import DEFAULT_SCHEME, SCHEMES
from nano.weights.source import CheckpointSource, read_config
from tests.engines.test_self_test import DECODER, assert_every_kernel_ran, watch_launches
from tests.support import checkpoints
from tests.support.oracle import mean_kl, random_tokens, relative_error
from tests.support.speech import WHISPER, recorded
from tests.support.tools import require_program
from tests.support.whispers import POSITIONS, random_features, tiny_whisper, transformers_logits

TOKENS = random_tokens(24)
ALL = range(len(TOKENS))


@pytest.fixture(scope="session")
def folder(made_once):
    return made_once("tiny-whisper", tiny_whisper)


@pytest.fixture
def model(folder):
    with WhisperModel.from_pretrained(folder, device="cpu") as loaded:
        yield loaded


@pytest.fixture
def unquantized(folder):
    with WhisperModel(folder, quantization="q0f16", device="cpu") as loaded:
        yield loaded


def logits(model, features, tokens=TOKENS, positions=ALL):
    with model.window(features) as window:
        return window.logits(tokens, positions)


def assert_matches_transformers(model, folder, tolerance):
    """A whole window, and then one so short that most of the cache is stale."""
    for features in (random_features(0), random_features(1, positions=7)):
        expected = transformers_logits(folder, features, TOKENS)
        assert relative_error(logits(model, features), expected) < tolerance
        one_by_one = [logits(model, features, TOKENS[:count], None)[0] for count in (23, 24)]
        assert relative_error(one_by_one, expected[-2:]) < tolerance


def test_the_real_model_matches_transformers():
    sound, text = recorded("young man")
    features = transformers.WhisperFeatureExtractor()(sound.samples, sampling_rate=sound.rate).input_features[0]
    with WhisperModel.from_pretrained(WHISPER, quantization="q0f16") as plain, WhisperModel(WHISPER) as quantized:
        tokenizer = tokenizers.Tokenizer.from_file(str(plain.folder / "tokenizer.json"))
        prompt = "<|startoftranscript|><|en|><|transcribe|><|notimestamps|>"
        tokens = tokenizer.encode(f"{prompt} {text}", add_special_tokens=False).ids
        expected = transformers_logits(WHISPER, features, tokens)
        assert np.abs(logits(plain, features, tokens, range(len(tokens))) - expected).max() < 0.02
        assert mean_kl(expected, logits(quantized, features, tokens, range(len(tokens)))) < 0.01
        assert (plain.mel_bins, plain.max_frames, plain.max_tokens, plain.vocab_size) == (80, 3000, 448, 51865)


def test_unquantized_logits_match_transformers(unquantized, folder):
    assert_matches_transformers(unquantized, folder, 2e-3)


def test_quantized_logits_are_near_those_of_transformers(model, folder):
    assert_matches_transformers(model, folder, 0.05)


def reference_logits(bundle, features):
    spec = read_whisper_spec(read_config(bundle.folder))
    window = Window(reference_engine(bundle, spec, bundle.read_tensor), features)
    window.is_held = True
    return window.logits(TOKENS, ALL)


def test_the_numpy_reference_matches_transformers(unquantized, folder):
    found = reference_logits(Bundle(unquantized.folder), random_features(0))
    assert relative_error(found, transformers_logits(folder, random_features(0), TOKENS)) < 2e-3


@pytest.mark.gpu
def test_the_gpu_matches_transformers(gpu, folder):
    """Most of the difference is the weights' rounding, so it is also held closely to numpy with the same weights."""
    with WhisperModel(folder, device="cuda") as model:
        assert_matches_transformers(model, folder, 0.04)
        expected = reference_logits(Bundle(model.folder), random_features(1, positions=7))
        assert relative_error(logits(model, random_features(1, positions=7)), expected) < 5e-3


def test_a_bundle_for_an_orin_has_a_self_test_of_every_kernel(emulated_gpu, folder, tmp_path):
    require_program("aarch64-linux-gnu-gcc")
    source = CheckpointSource.parse(folder)
    with pytest.raises(InputError, match="Leave out calibration"):
        export_bundle(source, Recipe(calibration=__file__), parse_targets("orin"), tmp_path / "bundle")
    bundle = export_bundle(source, Recipe(), parse_targets("orin"), tmp_path / "bundle")
    assert set(bundle.manifest.kernels) == {"sm_87", "arm-dotprod"}

    seen = watch_launches(emulated_gpu)
    with WhisperModel(bundle.folder, device="cuda") as model:
        assert model.folder == bundle.folder
    assert_every_kernel_ran(seen, bundle.folder, DECODER | {"audio.rows": POSITIONS, "audio.frames": 2 * POSITIONS})

    launches = bundle.program("sm_87").routines["audio"]
    for name, part in [("audio.convolution.0", "the audio encoder"), ("decoder.0.cross.cache", "prefill")]:
        broken = {launch.kernel for launch in launches if name in launch.arguments}
        emulated_gpu.watch_blocks(lambda kernel, *block, broken=broken: kernel not in broken)
        with pytest.raises(NanoError, match=f"failed the self-test.*{part}"):
            WhisperModel(bundle.folder, device="cuda")


def test_rows_computed_against_one_sound_are_not_reused_for_another(model, folder):
    first = random_features(0)
    second = first.copy()
    second[3, 40:] *= -1
    with WhisperModel(folder, device="cpu") as fresh:
        expected = logits(fresh, second, positions=None)
    before = logits(model, first, positions=None)
    assert relative_error(before, expected) > 0.01
    np.testing.assert_array_equal(logits(model, second, positions=None), expected)
    np.testing.assert_array_equal(logits(model, first, positions=None), before)
    first[:] = second  # The caller's array is the same object, with another sound in it.
    np.testing.assert_array_equal(logits(model, first, positions=None), expected)


def test_a_window_ends_with_its_block(model):
    with model.window(random_features(0)) as old:
        pass
    with model.window(random_features(1)), pytest.raises(NanoError, match="only inside"):
        old.logits(TOKENS)


def test_a_failed_encoding_leaves_no_sound_behind(model, monkeypatch):
    expected = logits(model, random_features(0))
    encode = AudioEncoderRunner.encode
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(AudioEncoderRunner, "encode", lambda *arguments: encode(*arguments) or 1 / 0)
        logits(model, random_features(1))
    np.testing.assert_array_equal(logits(model, random_features(0)), expected)


def test_only_what_is_new_is_computed(model, monkeypatch):
    logits(model, random_features(0), TOKENS[:20], None)
    rows = []
    step = model._engine.step
    monkeypatch.setattr(model._engine, "step", lambda chunks: rows.append(len(chunks[0].keys)) or step(chunks))
    monkeypatch.setattr(AudioEncoderRunner, "encode", None)
    for tokens in (TOKENS[:21], TOKENS, [*TOKENS[:10], 5, 6], TOKENS[:4]):
        logits(model, random_features(0), tokens, None)
    assert rows == [1, 3, 2, 1]


def test_any_order_of_calls_gives_the_logits_of_a_cold_run(model):
    random = np.random.default_rng(0)
    tokens = random_tokens(model.max_tokens)
    with model.window(random_features(0)) as window:
        expected = np.concatenate([window.logits(tokens[:count]) for count in range(1, len(tokens) + 1)])
        for _ in range(30):
            count = random.integers(1, len(tokens) + 1)
            positions = random.integers(-count, count, random.choice([1, 2, 32]))
            window.logits([*tokens[: random.choice([0, count // 2])], 7])
            np.testing.assert_array_equal(window.logits(tokens[:count], positions), expected[:count][positions])
        window.logits([7])
        np.testing.assert_array_equal(window.logits(tokens), expected[-1:])  # which takes two steps


def test_bad_input_is_refused(model):
    features = random_features(0)
    for wrong in (features[1:], features[:, 1:], features[:, :0], features[0], np.hstack([features] * 2), 1.0):
        with pytest.raises(InputError, match="20 mel bins by an even number of frames up to 140"):
            logits(model, wrong)
    with pytest.raises(InputError, match="not finite"):
        logits(model, features * np.inf)
    for tokens, positions in [([], None), ([-1], None), ([300], None), ([1], [1]), ([1], []), ([1], [0] * 33)]:
        with pytest.raises(InputError):
            logits(model, features, tokens, positions)
    with pytest.raises(ContextError, match="at most 300 tokens"):
        logits(model, features, [1] * 301)
    model.close()
    with pytest.raises(NanoError, match="closed"):
        logits(model, features)


def test_each_kind_of_model_is_pointed_to_its_own_class(model, folder, tiny_folder):
    for load in (NanoLLM, lambda name: NanoLLM(name, api="hf"), ClipModel):
        with pytest.raises(ModelError, match="nano-edge transcribe"):
            load(folder)
    with pytest.raises(ModelError, match="nano-edge transcribe"):
        NanoLLM(model.folder)
    with pytest.raises(ModelError, match="'llama' is not Whisper"):
        WhisperModel(tiny_folder)
    with pytest.raises(InputError, match="speech model option"):
        WhisperModel(folder, max_context_len=100)


@pytest.mark.parametrize(
    ("changes", "message"),
    [
        ({"scale_embedding": True}, r"scale_embedding=True \(config.json\).$"),
        ({"decoder_attention_heads": 3}, "divide evenly"),
        ({"encoder_layers": 10**6}, "at most"),
        ({"max_source_positions": 10**9}, "far too large"),
        ({"num_mel_bins": 21}, "conv1"),
        ({"quantization_config": {"quant_method": "gptq", "bits": 4}}, "plain weights"),
    ],
)
def test_a_config_that_cannot_be_run_is_refused(folder, tmp_path, changes, message):
    copy = shutil.copytree(folder, tmp_path / "copy")
    checkpoints.edit_json(copy / "config.json", **changes)
    with pytest.raises(ModelError, match=message):
        WhisperModel(copy)


def test_it_is_in_the_memory_plan(folder):
    before = committed_plans()
    with WhisperModel(folder, device="cpu") as model:
        (plan,) = set(committed_plans()) - set(before)
        runtime = model._engine._runtime
        buffers = [name for name, buffer in runtime.program.buffers.items() if buffer.per != "table_entry"]
        held = sum(runtime.read(name, 0, None).nbytes for name in buffers)
        assert held == plan.needs.scratch + plan.needs.cache(plan.context)
        assert plan.needs.weights == Bundle(model.folder).weight_bytes
    assert not set(committed_plans()) - set(before)
    with pytest.raises(DoesNotFit, match="memory_limit=") as refusal:
        WhisperModel(folder, memory_limit="1MB")
    assert "max_context_len" not in str(refusal.value)


@pytest.mark.parametrize(("decoder_layers", "parameters"), [(32, 1543e6), (4, 809e6), (2, 756e6)])
def test_the_plans_of_large_v3_turbo_and_distil_hold_all_their_weights(decoder_layers, parameters):
    sizes = {f"{part}_attention_heads": 20 for part in ("encoder", "decoder")}
    sizes |= {f"{part}_ffn_dim": 5120 for part in ("encoder", "decoder")}
    config = {"d_model": 1280, "num_mel_bins": 128, "vocab_size": 51866, "encoder_layers": 32, **sizes}
    spec = read_whisper_spec({"model_type": "whisper", "decoder_layers": decoder_layers, **config})
    tensors = lay_out(plan_tensors(spec, SCHEMES[DEFAULT_SCHEME]))
    assert compiled_needs(spec, tensors, False, "float16").weights == pytest.approx(parameters * 17 / 16, rel=0.01)
