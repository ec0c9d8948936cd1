"""Which GGUF file runs, and which download."""

import pytest

from nano import NanoError
from nano.model.options import LoadOptions, locate
from tests.support.hub import stand_in_hub

REPOSITORY = "owner/Tiny-GGUF"
FILES = [
    "README.md",
    "mmproj-Tiny-F16.gguf",
    "Tiny-Q4_K_M.gguf",
    "Tiny-UD-Q4_K_XL.gguf",
    "tiny.q8_0.gguf",
    "F16/Tiny-F16-00001-of-00002.gguf",
    "F16/Tiny-F16-00002-of-00002.gguf",
]


def fetch(model, **options):
    return [path.name for path in locate(model, LoadOptions.parse(options, model)).fetch()]


@pytest.fixture
def hub(tmp_path, monkeypatch):
    for name in FILES:
        (tmp_path / "repository" / name).parent.mkdir(exist_ok=True)
        (tmp_path / "repository" / name).write_text(name)
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        hub.repositories[REPOSITORY] = tmp_path / "repository"
        yield hub


@pytest.mark.parametrize(
    ("quantization", "files"),
    [(None, FILES[2:3]), ("ud-q4_k_xl", FILES[3:4]), ("Q8_0", FILES[4:5]), ("F16", FILES[5:]), (FILES[4], FILES[4:5])],
)
def test_only_the_chosen_model_downloads_and_only_once(hub, quantization, files):
    names = [file.rpartition("/")[2] for file in files]
    assert fetch(REPOSITORY, quantization=quantization) == names
    assert hub.downloaded == {f"{REPOSITORY}/{file}" for file in files}
    hub.requests.clear()
    assert fetch(REPOSITORY, quantization=quantization) == names and not hub.requests


@pytest.mark.parametrize(
    ("model", "options", "message"),
    [
        (REPOSITORY, {"quantization": "Q4_K_S"}, "Did you mean 'Q4_K_M'"),
        (REPOSITORY, {"lora": "owner/adapter"}, "Leave out lora"),
        ("owner/Gone-GGUF", {}, "Check the spelling"),
        ("gone.gguf", {}, "There is no file"),
        ("tiny-Q8_0.gguf", {"quantization": "Q4_0"}, "no quantization to choose"),
        ("tiny.gguf", {"api": "hf"}, "cannot read a GGUF file"),
    ],
)
def test_mistakes(hub, model, options, message):
    with pytest.raises(NanoError, match=message):
        fetch(model, **options)


def test_a_projector_is_named_among_the_repositorys_files(hub):
    source = locate(REPOSITORY, LoadOptions.parse({}, REPOSITORY))
    assert source.fetch_projector("mmproj-Tiny-F16.gguf").read_text() == "mmproj-Tiny-F16.gguf"
    with pytest.raises(NanoError, match=r"no projector openai/clip.*has mmproj-Tiny-F16"):
        source.fetch_projector("openai/clip")


def test_a_folder_with_several_models_needs_a_choice(tmp_path):
    for name in ("a-Q8_0.gguf", "b-Q8_0.gguf", "b-Q6_K.gguf"):
        (tmp_path / name).touch()
    with pytest.raises(NanoError, match=r"one of: a-Q8_0\.gguf, Q6_K, b-Q8_0\.gguf"):
        fetch(tmp_path)
    assert fetch(tmp_path, quantization="q6_k") == fetch(tmp_path / "b-Q6_K.gguf") == ["b-Q6_K.gguf"]
