"""Memory and imports, each measured in a fresh process."""

import itertools
import json

import pytest
import tokenizers

from nano.model.loaders.needs import runtime_bytes
from tests.support.checkpoints import SMOLLM, SMOLVLM
from tests.support.commands import python


def measure(script, *arguments):
    result = python("-c", f"if True:{script}", *arguments)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout.splitlines()[-1])


def test_a_second_start_uses_no_network_and_no_heavy_library(smolvlm, cat_file):
    script = """
        import json, sys
        events = []
        sys.addaudithook(lambda name, _: name.startswith(("socket.", "subprocess.")) and events.append(name))
        from nano.cli import main
        assert main(["chat", "--model", sys.argv[1], "--prompt", sys.argv[2], "What is it?"]) == 0
        heavy = {"tvm", "tvm_ffi", "torch", "transformers", "huggingface_hub"} & set(sys.modules)
        print(json.dumps([events, list(heavy)]))
    """
    assert measure(script, SMOLVLM, cat_file) == [[], []]


def test_a_full_context_costs_weights_and_cache_and_under_200_mb(smollm):
    script = """
        import sys
        from nano import ChatHistory, NanoLLM
        from nano.device.memory import peak_resident_bytes
        model = NanoLLM(sys.argv[1], max_context_len=2048)
        history = ChatHistory(model)
        history.append("user", "Count: " + "1 2 3 4 5 " * 195)
        assert len(history.generate(min_new_tokens=50).wait().kv_cache) > 2030
        print(peak_resident_bytes() / 1e6 - model.config.params_size)
    """
    cache = 2048 * 30 * 2 * 3 * 64 * 2 / 1e6
    assert measure(script, SMOLLM) < cache + 200


def test_a_tokenizer_as_large_as_gemmas_keeps_no_more_than_is_planned(tmp_path):
    letters = [chr(code) for code in range(0x4E00, 0x4E00 + 64)]
    words = ["".join(word) for length in (1, 2, 3) for word in itertools.product(letters, repeat=length)]
    merges = [(word[:cut], word[cut:]) for word in words for cut in range(1, len(word))]
    model = tokenizers.models.BPE({word: number for number, word in enumerate(words)}, merges)
    tokenizers.Tokenizer(model).save(str(tmp_path / "tokenizer.json"))
    script = """
        import pathlib, sys
        from nano.device.memory import resident_bytes
        from nano.prompt.tokenizer import Tokenizer
        before = resident_bytes()
        tokenizer = Tokenizer(pathlib.Path(sys.argv[1]))
        print(resident_bytes() - before)
    """
    assert measure(script, tmp_path) < runtime_bytes(len(words), has_vision=False)


def test_memory_stays_level_over_300_turns(smollm):
    script = """
        import sys
        from nano import ChatHistory, NanoLLM
        from nano.device.memory import resident_bytes
        history = ChatHistory(NanoLLM(sys.argv[1]))
        for turn in range(301):
            history.append("user", f"What comes after {turn}?")
            history.generate(streaming=False, max_new_tokens=5, do_sample=turn % 2 == 0)
            if turn % 7 == 0:
                history.reset()
            if turn == 0:
                before = resident_bytes()
        print((resident_bytes() - before) / 1e6)
    """
    assert measure(script, SMOLLM) < 20


def test_pictures_do_not_pile_up(tiny_vlm, tiny_vlm_folder):
    script = """
        import sys
        import numpy as np
        from nano import ChatHistory, NanoLLM
        from nano.device.memory import resident_bytes
        history, random = ChatHistory(NanoLLM(sys.argv[1])), np.random.default_rng(0)
        for turn in range(130):
            history.append("user", image=random.integers(0, 256, (720, 1280, 3), np.uint8), text="What?")
            history.generate(streaming=False, max_new_tokens=3)
            if turn == 3:
                before = resident_bytes()
        print((resident_bytes() - before) / 1e6)
    """
    assert measure(script, tiny_vlm_folder) < 20


@pytest.mark.parametrize("name", [SMOLLM, SMOLVLM])
def test_the_planned_peak_is_near_the_measured_one(smollm, smolvlm, name):
    sizes = ["--max-context-len", "1024", "--depth", "1000", "--new-tokens", "8", "--runs", "1"]
    report = json.loads(python("-m", "nano", "bench", "--model", name, *sizes, "--json").stdout)
    assert report["planned_memory_mb"] == pytest.approx(report["peak_memory_mb"], rel=0.15)
