"""Bundles that are built on one machine for another."""

import json
import shutil
import struct

import numpy as np
import pytest

from nano import NanoError, NanoLLM
from nano.builder import nvrtc, store
from nano.weights.bundle import Bundle
from nano.weights.source import CheckpointSource
from tests.support.commands import error_of, python
from tests.support.tools import require_nvrtc, require_program

EM_AARCH64 = 183
TOKENS = [20, 30, 40]


def build(*arguments):
    return python("-m", "nano", "build", *arguments)


@pytest.fixture(scope="module")
def built(tiny_folder, tmp_path_factory):
    """Builds for a target, from a checkpoint that is then deleted."""
    root = tmp_path_factory.mktemp("exports")

    def for_target(target):
        if target != "host":
            require_nvrtc(12), require_nvrtc(13), require_program("aarch64-linux-gnu-gcc")
        if not (root / target).exists():
            checkpoint = shutil.copytree(tiny_folder, root / "checkpoint")
            result = build(checkpoint, "--target", target.upper(), "-o", root / target)
            shutil.rmtree(checkpoint)
            assert result.stdout == f"{root / target}\n", result.stderr
        return root / target

    return for_target


@pytest.fixture
def no_compilers(monkeypatch):
    def remove():
        monkeypatch.setenv("CC", "no-such-cc")
        monkeypatch.setattr(nvrtc, "installed", list)

    return remove


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir()}


def test_a_moved_bundle_chats_with_no_compiler_or_checkpoint(built, tiny_folder, tmp_path, nano_home):
    moved = shutil.copytree(built("host"), tmp_path / "moved")
    prompt = ["--prompt", "the cat", "--min-new-tokens", "20"]
    expected = python("-m", "nano", "chat", "--model", tiny_folder, *prompt).stdout
    result = python(
        "-m", "nano", "chat", "--model", moved, *prompt, env={"CC": "no-such-cc", "NANO_HOME": str(tmp_path / "home")}
    )
    assert result.stdout == expected != ""
    assert not (tmp_path / "home").exists()


@pytest.mark.parametrize(
    ("board", "gpu_target", "cuda", "cpu"), [("orin", "sm_87", 12, "arm-dotprod"), ("thor", "sm_110", 13, "arm-i8mm")]
)
def test_a_boards_bundle_has_code_for_its_gpu_and_its_cpu(built, board, gpu_target, cuda, cpu):
    bundle = Bundle(built(board))
    kernels = bundle.manifest.kernels
    assert set(kernels) == {gpu_target, cpu} and kernels[gpu_target].cuda == cuda
    assert struct.unpack_from("<H", (bundle.folder / kernels[cpu].code).read_bytes(), 18) == (EM_AARCH64,)


@pytest.mark.parametrize(
    ("board", "capability", "version"), [("orin", 87, 12060), ("orin", 87, 13020), ("thor", 110, 13000)]
)
def test_the_board_runs_it_with_no_compiler(built, emulated_gpu, empty_home, no_compilers, board, capability, version):
    folder = built(board)
    no_compilers()
    emulated_gpu.state.capability, emulated_gpu.state.version = capability, version
    with NanoLLM(folder) as model:
        assert model.config.target == f"sm_{capability}" and model.generate(TOKENS, max_new_tokens=2).wait().tokens
    assert not empty_home.exists()


def test_another_targets_bundle_is_rebuilt_from_its_own_weights(built, tiny, empty_home):
    before = contents(built("orin"))
    with NanoLLM(built("orin")) as model:
        np.testing.assert_array_equal(model.logits(TOKENS), tiny.logits(TOKENS))
    assert contents(built("orin")) == before


def test_stale_kernels_are_rebuilt_or_refused(built, empty_home, monkeypatch, no_compilers, builds_in_a_child, caplog):
    folder = built("host")
    monkeypatch.setattr(store, "INTERFACE", store.INTERFACE + 1)
    with (
        monkeypatch.context() as patch,
        pytest.raises(NanoError, match=r"(?s)another version.*no-such-cc.*nano-edge build"),
    ):
        patch.setenv("CC", "no-such-cc")
        NanoLLM(folder)
    with caplog.at_level("INFO", "nano"), NanoLLM(folder) as model:
        assert model.backend.folder.is_relative_to(empty_home)
    assert "Compiling" in caplog.text and "Quantizing" not in caplog.text


def test_kernels_from_a_newer_cuda_than_the_drivers_are_not_loaded(built, emulated_gpu, empty_home, no_compilers):
    folder = built("thor")
    no_compilers()
    emulated_gpu.state.capability = 110
    with pytest.raises(NanoError, match="another version of nano or CUDA"):
        NanoLLM(folder, device="cuda")


def test_kernels_in_a_hub_download_are_never_loaded(built, tiny, empty_home, tmp_path, monkeypatch):
    download = shutil.copytree(built("host"), tmp_path / "download")
    next(download.glob("*.so")).write_text("not code that we made")
    monkeypatch.setattr(CheckpointSource, "_cached", lambda source: download)
    with NanoLLM("owner/bundle") as model:
        np.testing.assert_array_equal(model.logits(TOKENS), tiny.logits(TOKENS))


def flip(path):
    data = bytearray(path.read_bytes())
    data[-20] ^= 1
    path.write_bytes(data)


def newer(path):
    path.write_text(json.dumps(json.loads(path.read_text()) | {"format": 99}))


@pytest.mark.parametrize(
    ("pattern", "damage", "message"),
    [
        ("weights.bin", flip, "weights.bin fails its checksum"),
        ("weights.bin", lambda path: path.write_bytes(path.read_bytes()[:-1]), "weights.bin has"),
        ("*.so", flip, r"\.so fails its checksum"),
        ("config.json", flip, "config.json fails its checksum"),
        ("tokenizer.json", lambda path: path.unlink(), "tokenizer.json cannot be read"),
        ("nano-bundle.json", lambda path: path.unlink(), "nano-bundle.json is missing"),
        ("nano-bundle.json", newer, "Upgrade nano"),
    ],
)
def test_damage_is_named(built, tmp_path, pattern, damage, message):
    folder = shutil.copytree(built("host"), tmp_path / "copy")
    damage(next(folder.glob(pattern)))
    with pytest.raises(NanoError, match=message):
        NanoLLM(folder)


def test_a_bundle_keeps_its_quantization(built):
    with pytest.raises(NanoError, match="is awq, not q8f16_0"):
        NanoLLM(built("host"), quantization="q8f16_0")


def test_building_never_replaces_other_files(built, tiny_folder, tmp_path):
    folder = shutil.copytree(built("host"), tmp_path / "bundle")
    inode = folder.stat().st_ino
    assert build(folder, "-o", folder).returncode == 0
    (folder / "nano-bundle.json").rename(folder / ".DS_Store")
    assert build(tiny_folder, "-o", folder).returncode == 0
    assert folder.stat().st_ino == inode and set(contents(folder)) == {".DS_Store", *contents(built("host"))}
    assert [path.name for path in tmp_path.iterdir()] == ["bundle"]
    (folder / "notes.txt").write_text("precious")
    for output in (folder, folder / "notes.txt", tiny_folder):
        assert "Choose a new or empty folder" in error_of(build(tiny_folder, "-o", output))
    assert (folder / "notes.txt").read_text() == "precious"


def test_missing_tools_are_named_before_anything_downloads(tmp_path, monkeypatch, no_compilers):
    assert "Did you mean 'orin'" in error_of(build("owner/model", "--target", "orion", "-o", tmp_path))
    result = python(
        "-m",
        "nano",
        "build",
        "owner/model",
        "--target",
        "arm-portable",
        "-o",
        tmp_path,
        env={"CROSS_CC": "gone", "CC": "gone"},
    )
    assert "gone was not found" in error_of(result)
    no_compilers()
    with pytest.raises(NanoError, match=r"NVRTC from CUDA 12\.0 to 12\.x.*\[cuda\]"):
        nvrtc.find_nvrtc("sm_87", 12)
