"""The default vision model, on a box that has only the earlier one and no network."""

import json
import shutil
import socket

import pytest

from nano import NanoError, NanoLLM
from nano.builder import store
from nano.builder.recipe import Recipe
from nano.model.defaults import EARLIER_VISION_MODEL, VISION_MODEL
from nano.weights.source import CheckpointSource
from tests.support.appliance import serving
from tests.support.commands import error_of, python
from tests.support.hub import stand_in_hub
from tests.support.servers import serve


@pytest.fixture
def offline(empty_home, tmp_path):
    return {"HF_HUB_OFFLINE": "1", "HF_HOME": str(tmp_path / "hub"), "NANO_HOME": str(empty_home)}


@pytest.fixture
def earlier(offline, tiny_vlm_folder, tmp_path):
    """A tiny model's bundle stands where that of the earlier default would."""
    store.export_bundle(CheckpointSource.parse(tiny_vlm_folder), Recipe(), [], tmp_path / "bundle")
    shutil.copytree(tmp_path / "bundle", store._place(CheckpointSource.parse(EARLIER_VISION_MODEL), Recipe()))


def watch(cat_file, environment, *flags):
    return python("-m", "nano", "watch", "--video-input", cat_file, "--choices", "yes", "no", *flags, env=environment)


def test_watch_starts_and_says_what_it_uses_but_not_for_a_model_that_was_named(earlier, offline, cat_file):
    result = watch(cat_file, offline)
    assert result.returncode == 0 and json.loads(result.stdout)["data"] in ("yes", "no")
    assert f"Using {EARLIER_VISION_MODEL}" in result.stderr and f"Cannot download {VISION_MODEL}" in result.stderr
    assert f"Cannot download {VISION_MODEL}" in error_of(watch(cat_file, offline, "--model", VISION_MODEL))


def test_a_hub_that_never_answers_does_not_hold_up_the_start(earlier, offline):
    program = "from nano import NanoLLM; from nano.model import defaults; defaults.HUB_TIMEOUT = 0.2; "
    program += "NanoLLM.from_pretrained(defaults.VISION_MODEL)"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        hub = {"HF_HUB_OFFLINE": "0", "HF_ENDPOINT": f"http://127.0.0.1:{silent.getsockname()[1]}"}
        result = python("-c", program, env=offline | hub)
    assert result.returncode == 0 and f"Using {EARLIER_VISION_MODEL}" in result.stderr and "timed out" in result.stderr


def test_a_remote_server_that_has_only_the_earlier_default_still_serves(caplog):
    listing = json.dumps({"data": [{"id": EARLIER_VISION_MODEL}]}).encode()
    with (
        serve(lambda path: (200, {"Content-Type": "application/json"}, listing)) as server,
        NanoLLM.from_pretrained(VISION_MODEL, base_url=f"{server.url}/v1") as model,
    ):
        assert model.config.name == "SmolVLM-256M-Instruct" and f"Using {EARLIER_VISION_MODEL}" in caplog.text


def test_with_neither_model_the_error_is_about_the_default(offline, cat_file):
    assert f"Cannot download {VISION_MODEL}" in error_of(watch(cat_file, offline))


def test_the_server_names_what_it_runs_and_answers_to_both_defaults(earlier, offline):
    with serving("--embedding-model", "none", env=offline) as server:
        assert [each["id"] for each in server.request("/v1/models")[1]["data"]] == [EARLIER_VISION_MODEL]
        for name, status in ((EARLIER_VISION_MODEL, 200), (VISION_MODEL, 200), ("another", 404)):
            body = {"model": name, "messages": [{"role": "user", "content": "Hi"}], "max_tokens": 1}
            found, reply = server.request("/v1/chat/completions", body, {"Content-Type": "application/json"})
            assert (found, reply.get("model", EARLIER_VISION_MODEL)) == (status, EARLIER_VISION_MODEL)
        assert server.log.count("Using ") == 1  # the graph shares that model


def test_a_shared_stand_in_is_not_given_for_the_default_by_name(earlier, tmp_path, monkeypatch):
    with stand_in_hub(tmp_path, monkeypatch), NanoLLM.from_pretrained(VISION_MODEL, use_cache=True) as model:
        assert model is NanoLLM.from_pretrained(EARLIER_VISION_MODEL, use_cache=True)
        with pytest.raises(NanoError, match="no folder or Hugging Face model"):
            NanoLLM.from_pretrained(str(VISION_MODEL), use_cache=True)
