import json

import numpy as np
import pytest
import tokenizers
import torch

from nano import NanoLLM
from nano.cli import main
from nano.decoding import scores
from nano.prompt.tokenizer import Tokenizer
from tests.support import oracle


@pytest.mark.parametrize(
    "options", [{}, {"do_sample": True, "seed": 1, "temperature": 1.5, "presence_penalty": 1}, {"regex": "[a-z]{30}"}]
)
def test_scores_are_the_models_own_and_change_nothing(tiny_folder, options):
    prompt = oracle.random_tokens(20)
    with NanoLLM(tiny_folder, quantization="q0f16") as model:
        plain = model.generate(prompt, max_new_tokens=12, **options).wait()
        scored = model.generate(prompt, max_new_tokens=12, logprobs=3, **options).wait()
    assert [score.token for score in scored.scores] == scored.tokens == plain.tokens and not plain.scores
    logits = oracle.logits(oracle.load(tiny_folder), prompt + scored.tokens[:-1])[19:]
    for score, raw in zip(scored.scores, torch.tensor(logits), strict=True):
        expected, tempered = raw.log_softmax(-1).numpy(), raw / options.get("temperature", 0.7)
        assert list(score.logits) == list(score.logprobs) == list(dict.fromkeys([score.token, *score.top]))
        np.testing.assert_allclose(list(score.logits.values()), raw[list(score.logits)], atol=0.02)
        metrics = {
            "entropy": torch.distributions.Categorical(logits=raw).entropy().item(),
            "log_normalizer": raw.logsumexp(-1).item(),
            "tempered_log_normalizer": tempered.logsumexp(-1).item(),
            "tempered_logprob": tempered.log_softmax(-1)[score.token].item(),
        }
        assert {name: getattr(score, name) for name in metrics} == pytest.approx(metrics, abs=0.02)
        assert score.logprob == pytest.approx(expected[score.token], abs=0.02)
        np.testing.assert_allclose(list(score.top.values()), np.sort(expected)[:-4:-1], atol=0.02)
        np.testing.assert_allclose(list(score.top.values()), expected[list(score.top)], atol=0.02)


@pytest.mark.parametrize("shift", [0, 1000])
def test_equal_logits_give_the_log_of_their_number_whatever_is_added(shift):
    logits = np.array([shift] * 50 + [-np.inf], np.float32)
    found, log_count = scores.score(logits, 7, 51, temperature=0.25), np.log(50)
    assert (found.logprob, found.tempered_logprob, -found.entropy) == pytest.approx([-log_count] * 3)
    assert (found.log_normalizer - shift, found.tempered_log_normalizer - 4 * shift) == pytest.approx([log_count] * 2)
    assert found.top[50] == scores.FLOOR


def test_without_scores_a_greedy_reply_reads_no_logits(tiny, monkeypatch):
    engine, wants = tiny.backend.scheduler.engine, []
    step = engine.step
    monkeypatch.setattr(engine, "step", lambda chunks: wants.append(chunks[0].want.logits) or step(chunks))
    tiny.generate("a", max_new_tokens=3, min_new_tokens=3).wait()
    assert tiny.generate("a", max_new_tokens=1, logprobs=0).wait().scores[0].top == {}
    assert wants == [False, False, False, True]


@pytest.mark.parametrize("options", [{"logprobs": -1}, {"logprobs": True}, {"logprobs": 1, "choices": ["a", "b"]}])
def test_bad_requests_for_scores_are_refused(tiny, options):
    with pytest.raises(ValueError, match="logprobs"):
        tiny.generate("a", **options)


def test_the_bytes_of_tokens_join_up_to_their_text(tiny_folder, tmp_path):
    vocabulary = {f"<0x{byte:02X}>": byte for byte in range(256)} | {"\u2581": 256, "a": 257, "\u2581a": 258}
    pieces = tokenizers.Tokenizer(tokenizers.models.BPE(vocabulary, [("\u2581", "a")], byte_fallback=True))
    pieces.pre_tokenizer = tokenizers.pre_tokenizers.Metaspace(prepend_scheme="never")
    pieces.decoder = tokenizers.decoders.Sequence([tokenizers.decoders.Metaspace(), tokenizers.decoders.ByteFallback()])
    pieces.save(str(tmp_path / "tokenizer.json"))
    text = "the cat a\n\x00\xad caf\xe9 \U0001f408<|im_end|>"
    for tokenizer in map(Tokenizer, (tiny_folder, tmp_path)):
        assert b"".join(map(tokenizer.token_bytes, tokenizer.encode(text))) == text.encode()


def test_a_command_prints_the_metrics_of_a_search(tiny, tiny_folder, capsys):
    expected = tiny.generate("a", search="best_of", seed=0, max_new_tokens=2, logprobs=2).wait()
    flags = "--prompt a --search best_of --seed 0 --max-new-tokens 2 --logprobs 2"
    assert main(["completion", "--model", str(tiny_folder), *flags.split()]) == 0
    records = [json.loads(line) for line in capsys.readouterr().err.splitlines() if line.startswith("{")]
    assert [(each["entropy"], len(each["top"])) for each in records] == [(s.entropy, 2) for s in expected.scores]
