"""Trained draft heads: their drafts are those of the same head in torch, and a reply never depends on them."""

from functools import partial

import pytest
import torch

from nano import NanoError, NanoLLM
from nano.decoding import speculation
from nano.runtime.protocol import NotFinite
from tests.support import draft_heads
from tests.support.checkpoints import edit_json
from tests.support.hub import stand_in_hub
from tests.support.oracle import random_tokens

HEADS = {name: getattr(draft_heads, name) for name in ("mtp", "eagle", "eagle3", "medusa")}
HEADS["mtp with experts"] = partial(draft_heads.mtp, name="qwen3.5-moe")
NEAR_TIE = 0.05


@pytest.fixture
def proposals(monkeypatch):
    """Makes the head the only source of drafts, which never rests. Gives each of its proposals with the rows before."""
    made, propose = [], speculation._TrainedHead.propose

    def recorded(self, keys, limit):
        made.append((list(keys), propose(self, keys, limit)))
        return made[-1][1]

    monkeypatch.setattr(speculation._TrainedHead, "propose", recorded)
    monkeypatch.setattr(speculation.PromptLookup, "propose", lambda *arguments: [])
    monkeypatch.setattr(speculation, "_LONGEST_PAUSE", 0)
    return made


def assert_drafts_follow(proposals, logits_after):
    for keys, drafts in proposals:
        with torch.no_grad():
            for draft, logits in zip(drafts, logits_after(keys), strict=False):
                assert logits[draft] > logits.max() - NEAR_TIE
                if draft != logits.argmax():
                    break


@pytest.mark.parametrize("name", HEADS)
def test_the_drafts_are_the_heads_and_the_text_is_the_same(tmp_path, proposals, name):
    head, logits_after = HEADS[name](tmp_path)
    prompts = [random_tokens(270), random_tokens(13, seed=1)]  # The first takes two steps.
    options = {"max_new_tokens": 30, "min_new_tokens": 30, "logprobs": 0}
    with NanoLLM(tmp_path / "model", quantization="q0f16", draft_head=head) as model:
        with model.backend.scheduler.queue.changed:  # so that they share their steps
            replies = [model.generate(prompt, **options) for prompt in prompts]
        prompts.append(prompts[1] + replies[1].wait().tokens[:-1])
        replies.append(model.generate(prompts[-1], **options).wait())
        for prompt, reply in zip(prompts, replies, strict=True):
            assert reply.wait().scores == model.generate(prompt, speculate=False, **options).wait().scores
    assert sum(reply.stats.guessed_tokens for reply in replies) >= 5
    assert sum(len(drafts) for _, drafts in proposals) > 100
    assert_drafts_follow(proposals, logits_after)


@pytest.mark.gpu
@pytest.mark.parametrize("name", ["eagle", "medusa"])
def test_on_the_gpu(tmp_path, proposals, gpu, name):
    head, logits_after = HEADS[name](tmp_path)
    with NanoLLM(tmp_path / "model", quantization="q0f16", draft_head=head, device="cuda") as model:
        model.generate(random_tokens(20), max_new_tokens=9, min_new_tokens=9).wait()
    assert sum(len(drafts) for _, drafts in proposals) > 6
    assert_drafts_follow(proposals, logits_after)


def test_a_head_from_the_hub_at_4_bits_with_eviction_and_after_an_error(tmp_path, monkeypatch, proposals, caplog):
    draft_heads.eagle3(tmp_path)
    options = {"max_new_tokens": 200, "min_new_tokens": 200, "temperature": 1.0, "do_sample": True, "seed": 1}
    with stand_in_hub(tmp_path, monkeypatch) as hub:
        hub.repositories["owner/head"] = tmp_path / "head"
        model = NanoLLM(tmp_path / "model", draft_head="owner/head", eviction="window", max_context_len=128)
    with model:
        expected = model.generate(random_tokens(20), speculate=False, **options).wait().tokens
        reply = model.generate(random_tokens(20), **options).wait()
        assert reply.tokens == expected and reply.stats.guessed_tokens > 10

        def overflow(*arguments):
            raise NotFinite("It met NaN.")

        monkeypatch.setattr(model.backend.limits.draft_head, "follow", overflow)
        assert model.generate(random_tokens(20), **options).wait().tokens == expected
    assert caplog.text.count("The draft head has failed") == 1


def test_a_head_that_does_not_belong_to_the_model_is_refused(tmp_path, tiny_folder):
    head, _ = draft_heads.eagle3(tmp_path)
    for given, message in [("mtp", "no multi-token head"), (tiny_folder, "as draft_model"), (head, "this model has 2")]:
        with pytest.raises(NanoError, match=message):
            NanoLLM(tiny_folder, draft_head=given)
    edit_json(head / "config.json", hidden_size=32)
    with pytest.raises(NanoError, match="is for a model 32 wide"):
        NanoLLM(tmp_path / "model", draft_head=head)
