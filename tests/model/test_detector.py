"""OWL-ViT against transformers, on every target."""

import shutil
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest
import transformers

from nano import ClipModel, DetectorModel, NanoError, NanoLLM
from nano.architectures.families import read_any_spec
from nano.builder.compile import reference_engine
from nano.builder.contents import contents_of_checkpoint
from nano.builder.recipe import Recipe
from nano.builder.store import find_bundle
from nano.cli import main
from nano.device.cpu import runnable_targets
from nano.device.targets import Target
from nano.engines.compiled import CompiledEngine
from nano.errors import InputError
from nano.media.views import Square
from nano.model import detector
from nano.model.loaders import compiled
from nano.weights.bundle import Bundle
from nano.weights.program import Buffer
from nano.weights.source import CheckpointSource, fingerprint, read_config
from tests.support import checkpoints
from tests.support.arm import PROCESSORS, QemuRuntime
from tests.support.detectors import save_clip_vocabulary, tiny_owlvit, transformers_boxes
from tests.support.hub import stand_in_hub

LABELS = ["a cat", "The small robot!", "door"]
AWKWARD = [
    "a cat!",
    "!!a!! ##",
    "The CAT'S  door\n\t2",
    "cafe\u0301 İ ΩΣ 猫🐈",
    " a-b_ <|startoftext|>",
    "\u00a0y\u200b",
]


@pytest.fixture(scope="session")
def folder(made_once):
    return made_once("tiny-owlvit", tiny_owlvit)


@pytest.fixture(scope="module")
def model(folder):
    with DetectorModel(folder) as model:
        yield model


@pytest.fixture(scope="module")
def expected(folder, cat):
    return transformers_boxes(folder, cat, LABELS)


@pytest.fixture(scope="session")
def built(made_once, folder):
    """A bundle from `nano-edge build`, with kernels for Orin's processor."""
    arguments = ["build", str(folder), "--target", "arm-dotprod", "-o"]
    return made_once("tiny-owlvit-bundle", lambda output: main([*arguments, str(output)]))


def largest_error(model, picture, expected):
    found = model.score_boxes(picture, LABELS)
    return max(np.abs(ours - theirs).max() for ours, theirs in zip(found, expected, strict=True))


def in_numpy(bundle, spec, *arguments):
    return reference_engine(bundle, spec, bundle.read_tensor)


def test_float16_matches_transformers(folder, cat, expected):
    assert expected[1].std() > 0.05
    with DetectorModel(folder, quantization="q0f16") as model:
        assert largest_error(model, cat, expected) < 2e-3


@pytest.mark.parametrize("target", runnable_targets())
def test_the_default_matches_transformers(folder, cat, expected, target, monkeypatch):
    monkeypatch.setenv("NANO_CPU", target)
    with DetectorModel(folder) as model:
        assert largest_error(model, cat, expected) < 0.03


def test_without_calibration_the_outliers_spoil_it(folder, model, cat, expected):
    with DetectorModel(folder, quantization="q8f16_0") as plain:
        assert largest_error(plain, cat, expected) > 3 * largest_error(model, cat, expected)


def test_the_numpy_reference_matches_transformers(folder, cat, expected, monkeypatch):
    monkeypatch.setattr(compiled, "open_on_cpu", in_numpy)
    with DetectorModel(folder) as model:
        assert largest_error(model, cat, expected) < 0.02


def test_a_bundle_built_for_arm_matches_transformers(folder, built, cat, expected, monkeypatch, tmp_path):
    def under_qemu(local_bundle, spec, context, *arguments):
        bundle = Bundle(built)
        program = bundle.program("arm-dotprod")
        program.buffers |= {name: Buffer("uint8", entry.nbytes) for name, entry in bundle.manifest.tensors.items()}
        library = tmp_path / "kernels.so"
        shutil.copy(built / bundle.manifest.kernels["arm-dotprod"].code, library)
        runtime = QemuRuntime(library, program, PROCESSORS["arm-dotprod"])
        for name in bundle.manifest.tensors:
            runtime.write(name, bundle.read_tensor(name))
        return CompiledEngine(bundle, spec, context, runtime)

    monkeypatch.setattr(compiled, "open_on_cpu", under_qemu)
    with DetectorModel(folder) as model:
        assert largest_error(model, cat, expected) < 0.03


@pytest.mark.gpu
def test_the_gpu_matches_transformers(folder, gpu, cat, expected):
    with DetectorModel(folder, device="cuda") as model:
        assert largest_error(model, cat, expected) < 0.02


def test_the_self_test_notices_a_fault_in_the_boxes_alone(folder, emulated_gpu):
    DetectorModel(folder, device="cuda").close()
    bundle = find_bundle(CheckpointSource.parse(folder), Recipe(), [Target("sm_87")], read_any_spec).existing
    launches = bundle.program("sm_87").routines["image"]
    last_kernels = {launch.kernel for launch in launches if "image.boxes" in launch.arguments}
    emulated_gpu.watch_blocks(lambda kernel, rows, x, y: not (kernel in last_kernels and y == 1))
    with pytest.raises(NanoError, match=r"failed the self-test.*box offsets is off by"):
        DetectorModel(folder, device="cuda")


@pytest.mark.parametrize("size", [(451, 300), (20, 700), (1, 1)])
def test_pictures_are_prepared_as_transformers_does(folder, cat, size):
    picture = cat.resize(size)
    theirs = transformers.OwlViTImageProcessorPil.from_pretrained(folder)(picture).pixel_values[0]
    ours = Square.read(folder, read_any_spec(read_config(folder)).vision).cut(picture)
    np.testing.assert_allclose(ours.transpose(2, 0, 1), theirs, atol=1e-6)


def test_tokens_equal_those_of_transformers(folder, model):
    theirs = transformers.CLIPTokenizer.from_pretrained(folder)
    assert [model._detector.tokenize(text, literal=False) for text in AWKWARD] == theirs(AWKWARD).input_ids


def test_a_clip_checkpoint_needs_no_tokenizer_json_either(tiny_clip_folder, tmp_path):
    clip = shutil.copytree(tiny_clip_folder, tmp_path / "clip")
    before = fingerprint(clip)
    (clip / "vocab.json").write_text("{}")
    (clip / "merges.txt").write_text("")
    assert fingerprint(clip) == before, "files that no build reads must not make a bundle stale"

    (clip / "tokenizer.json").unlink()
    with pytest.raises(NanoError, match=r"vocab\.json or merges\.txt in .* is damaged"):
        ClipModel(clip)
    config = transformers.CLIPConfig.from_pretrained(clip)
    config.text_config.vocab_size = save_clip_vocabulary(clip, pad_token="<|endoftext|>")
    transformers.CLIPModel(config).save_pretrained(clip)
    texts = [text for text in AWKWARD if "<|" not in text]
    with ClipModel(clip) as model:
        assert list(map(model.tokenize, texts)) == transformers.CLIPTokenizer.from_pretrained(clip)(texts).input_ids


def test_it_downloads_its_vocabulary_and_then_starts_with_no_network(folder, model, cat, tmp_path, monkeypatch):
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        hub.repositories["owner/owl"] = folder
        DetectorModel("owner/owl").close()
        assert {"owner/owl/vocab.json", "owner/owl/merges.txt"} <= hub.downloaded
        hub.requests.clear()
        shutil.rmtree(tmp_path / "hub")
        with DetectorModel("owner/owl") as again:
            assert again.detect(cat, LABELS) == model.detect(cat, LABELS) != []
        assert not hub.requests


def test_threads_share_a_model_whose_label_cache_is_bounded(model, cat, monkeypatch):
    monkeypatch.setattr(detector, "MAX_LABELS", 4)
    model._label_vectors.clear()
    jobs = [(cat.rotate(40 * number), [f"cat {number}", "door"]) for number in range(9)]
    alone = [model.detect(*job) for job in jobs]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda job: model.detect(*job), jobs)) == alone
    assert len(model._label_vectors) == 4


def test_a_labels_scores_do_not_depend_on_the_others(model, cat):
    np.testing.assert_array_equal(model.score_boxes(cat, "door")[1], model.score_boxes(cat, LABELS)[1][:, 2:])


def test_use_cache_gives_one_instance_until_it_is_closed(folder, cat):
    with DetectorModel.from_pretrained(folder, use_cache=True) as first:
        assert DetectorModel.from_pretrained(str(folder), use_cache=True) is first
    with pytest.raises(NanoError, match="closed"):
        first.detect(cat, LABELS)
    with DetectorModel.from_pretrained(folder, use_cache=True) as second:
        assert second is not first


@pytest.mark.parametrize(
    ("labels", "message"),
    [
        (["cat " * 15], "over the 16 tokens"),
        (["x" * 10**6], "over the 16 tokens"),
        (["a cat", " "], "must be a text"),
        ([3], "must be a text"),
        ([], "from 1 to 2048 labels"),
        (["a"] * 2049, "from 1 to 2048 labels"),
        (["a <|endoftext|> cat"], "end token"),
        (["\ud800"], "Unicode"),
    ],
)
def test_bad_labels_are_named(model, labels, message):
    model.check_labels(["cat " * 14])
    with pytest.raises(InputError, match=message):
        model.check_labels(labels)


def test_mistakes_are_named(folder, model, tiny_folder, tiny_clip_folder, cat, tmp_path):
    def edited(file, **changes):
        copy = shutil.copytree(folder, tmp_path / min(changes))
        checkpoints.edit_json(copy / file, **changes)
        return copy

    text = tmp_path / "text.txt"
    text.write_text("words")
    for attempt, message in [
        (lambda: NanoLLM(folder), "finds objects. Use it with"),
        (lambda: ClipModel(folder), "finds objects. Use it with"),
        (lambda: DetectorModel(tiny_folder), "'llama' is not OWL-ViT"),
        (lambda: DetectorModel(tiny_clip_folder), "'clip' is not OWL-ViT"),
        (lambda: DetectorModel(edited("config.json", model_type="owlv2")), "OWLv2 is not OWL-ViT"),
        (lambda: DetectorModel(edited("config.json", projection_dim=8)), "projection_dim must equal"),
        (lambda: DetectorModel(edited("preprocessor_config.json", do_center_crop=True)), "do_center_crop=True"),
        (lambda: DetectorModel(folder, thread=1), "Did you mean 'threads'"),
        (lambda: DetectorModel(folder, memory_limit="10MB"), "more than memory_limit"),
        (lambda: contents_of_checkpoint(read_config(folder), Recipe(calibration=str(text))), "must be a folder"),
        (lambda: model.detect(cat, LABELS, threshold=20), "threshold must be a number from 0 to 1"),
        (lambda: model.detect(tmp_path / "absent.jpg", LABELS), "absent.jpg"),
    ]:
        with pytest.raises(NanoError, match=message):
            attempt()
