"""BERT's family and T5, against sentence-transformers and transformers: the real ones, and tiny random ones."""

import logging
from functools import partial

import numpy as np
import pytest
import torch
import transformers
from sentence_transformers import CrossEncoder, SentenceTransformer
from sentence_transformers.sentence_transformer import modules

from nano import ChatHistory, NanoError, NanoLLM, TextEncoderModel
from nano.errors import ContextError, InputError
from tests.support.encoders import CLASSIFIER, FLAN_T5, MINILM, RERANKER, tiny_encoder, tiny_t5
from tests.support.oracle import random_tokens, relative_error

TEXTS = [
    "A forklift is blocking the loading dock.",
    "The pallet truck stands in front of the bay door.",
    "I loved every minute of this wonderful film!",
    "Zürich's café sells crème brûlée for 9 francs. 猫",
    "a",
    "The battery drains quickly in the cold, and the robot stops halfway. " * 30,
]
SHORT_TEXTS = ["the robot sees a red door", "a cat", "the small cat waits by the open window " * 3]


def test_minilm_gives_the_vectors_of_sentence_transformers(caplog):
    expected = SentenceTransformer(MINILM).encode(TEXTS)
    model = TextEncoderModel.from_pretrained(use_cache=True)
    with caplog.at_level(logging.WARNING):
        found = model.embed(TEXTS)
    assert (found * expected).sum(1).min() > 0.999
    assert np.abs(found @ found.T - expected @ expected.T).max() < 0.01
    assert "cut 1 of 6 texts short" in caplog.text
    np.testing.assert_array_equal(model.embed(TEXTS[1]), found[1])
    with pytest.raises(ContextError, match="Text 5 is over the 256 tokens"):
        model.embed(TEXTS, truncate=False)


def test_a_real_classifier_gives_the_scores_of_its_pipeline():
    texts = [*TEXTS[:4], "The plot was thin, though the acting was fine."]
    expected = transformers.pipeline("text-classification", CLASSIFIER, top_k=None)(texts)
    with TextEncoderModel(CLASSIFIER) as model:
        for found, labels in zip(model.classify(texts), expected, strict=True):
            assert list(found) == [each["label"] for each in labels]
            assert list(found.values()) == pytest.approx([each["score"] for each in labels], abs=0.02)
        with pytest.raises(InputError, match=r"trained for classify\(\), not for embed\(\)"):
            model.embed("a")


def test_a_real_reranker_gives_the_order_and_the_scores_of_sentence_transformers():
    query = "What is in the way at the dock?"
    expected = CrossEncoder(RERANKER).predict([(query, text) for text in TEXTS])
    with TextEncoderModel(RERANKER) as model:
        ranked = model.rerank(query, TEXTS)
    assert [each.position for each in ranked[:2]] == np.argsort(-expected)[:2].tolist()
    assert ranked[0].position == 0
    np.testing.assert_allclose([each.score for each in sorted(ranked)], expected, atol=0.1)


def test_flan_t5_writes_what_transformers_writes():
    tokenizer = transformers.AutoTokenizer.from_pretrained(FLAN_T5)
    reference = transformers.AutoModelForSeq2SeqLM.from_pretrained(FLAN_T5)
    prompts = ["Translate to German: The door is open.", "Is this review positive or negative? I loved it."]
    with NanoLLM(FLAN_T5) as model:
        for prompt, reply in zip(prompts, model.generate(prompts, streaming=False), strict=True):
            (tokens,) = reference.generate(**tokenizer(prompt, return_tensors="pt"), max_new_tokens=20)
            assert reply.strip() == tokenizer.decode(tokens, skip_special_tokens=True)
        assert model.generate(prompts[1], choices=["negative", "positive"]).wait().data == "positive"


def on_device(request, device):
    if device == "cuda":
        request.getfixturevalue("gpu")
    return {"quantization": "q0f16", "device": device}


ON_THE_GPU = partial(pytest.param, marks=pytest.mark.gpu)


@pytest.mark.parametrize(
    ("family", "pooling", "device"),
    [("roberta", "cls", "cpu"), ("xlm-roberta", "max", "cpu"), ON_THE_GPU("mpnet", "weightedmean", "cuda")],
)
def test_a_family_is_pooled_as_its_files_say(request, tmp_path, family, pooling, device):
    body = modules.Transformer(str(tiny_encoder(tmp_path / "body", family)), max_seq_length=40)
    prompts = {"query": "the robot "}
    reference = SentenceTransformer(modules=[body, modules.Pooling(40, pooling, include_prompt=False)], prompts=prompts)
    reference.save(str(tmp_path / "model"), create_model_card=False)
    with TextEncoderModel(tmp_path / "model", **on_device(request, device)) as model:
        for name in (None, "query"):
            expected = [reference.encode(text, prompt_name=name) for text in SHORT_TEXTS]
            assert relative_error(model.embed(SHORT_TEXTS, prompt_name=name), np.array(expected)) < 5e-3


def test_an_answer_is_the_span_that_transformers_scores_highest(tmp_path):
    folder = tiny_encoder(tmp_path, "bert", "AutoModelForQuestionAnswering")
    question, context = "the cat", "the robot sees a red door by the window"
    tokenizer = transformers.AutoTokenizer.from_pretrained(folder)
    inputs = tokenizer(question, context, return_tensors="pt", return_token_type_ids=True)
    places = [place for place, owner in enumerate(inputs.sequence_ids()) if owner == 1]
    with torch.no_grad():
        outputs = transformers.AutoModelForQuestionAnswering.from_pretrained(folder)(**inputs)
    starts, ends = (each[0, [0, *places]].softmax(0)[1:] for each in (outputs.start_logits, outputs.end_logits))
    scores = torch.outer(starts, ends).triu()
    first, _ = divmod(int(scores.argmax()), len(places))
    with TextEncoderModel(folder, quantization="q0f16") as model:
        answer = model.answer(question, context)
        assert answer.score == pytest.approx(float(scores.max()), rel=0.02)
        assert answer.text == context[answer.start : answer.end]
        assert answer.start == inputs.word_to_chars(inputs.token_to_word(places[first]), sequence_index=1).start
        assert model.answer(question, context * 30).text in context * 2


@pytest.mark.parametrize(("feed_forward", "device"), [("relu", "cpu"), ON_THE_GPU("gated-gelu", "cuda")])
def test_t5_in_prefill_and_in_cached_decode(request, tmp_path, feed_forward, device):
    folder = tiny_t5(tmp_path, feed_forward_proj=feed_forward, tie_word_embeddings=feed_forward == "relu")
    reference = transformers.T5ForConditionalGeneration.from_pretrained(folder, dtype=torch.float64).eval()
    with NanoLLM(folder, **on_device(request, device)) as model:
        prompts = [[*random_tokens(length, seed=length), 1] for length in (37, 5)]
        replies = [model.generate(prompt, max_new_tokens=24, min_new_tokens=24, logprobs=0) for prompt in prompts]
        for prompt, reply in zip(prompts, replies, strict=True):
            tokens = reply.wait().tokens
            logits = reference(torch.tensor([prompt]), decoder_input_ids=torch.tensor([[0, *tokens[:-1]]])).logits[0]
            expected = logits.detach().log_softmax(-1)[range(24), tokens]
            np.testing.assert_allclose([score.logprob for score in reply.scores], expected, atol=0.03)


def test_prompts_that_t5_refuses_do_not_count_as_a_broken_engine(tmp_path):
    with NanoLLM(tiny_t5(tmp_path)) as model:
        for _ in range(5):
            with pytest.raises(InputError, match="ends with </s>"):
                model.generate([100, 200], streaming=False)
        assert model.backend.scheduler._runner.breakdown is None


def test_a_huge_text_is_refused_before_it_is_tokenized_whole(monkeypatch):
    model = TextEncoderModel.from_pretrained(use_cache=True)
    lengths = []
    encode = model._tokenizer._encode
    monkeypatch.setattr(model._tokenizer, "_encode", lambda text, pair: lengths.append(len(text)) or encode(text, pair))
    with pytest.raises(ContextError, match="over 12000 tokens"):
        model.split("word " * 230_000, 12_000)
    assert sum(lengths) < 150_000


def test_each_kind_of_model_names_the_class_that_runs_it(tmp_path, tiny_folder):
    with pytest.raises(NanoError, match="Use it with TextEncoderModel"):
        NanoLLM(tiny_encoder(tmp_path, "bert"))
    with pytest.raises(NanoError, match="none of the text encoders"):
        TextEncoderModel(tiny_folder)


def test_recall_by_embeddings_finds_a_turn_that_shares_no_word_with_the_question(tiny):
    facts = ["My bicycle is stored in the cellar.", "The dentist expects me on Friday.", "Tomatoes need more sun."]
    recalled = {}
    for method in ("bm25", "embedding"):
        history = ChatHistory(tiny, recall=method)
        for text in [*facts, "Fine."]:
            history.append("user", text)
            history.append("bot", "Noted.")
        history.reset(wrap_tokens=40)
        history.append("user", "Where do I keep the bike?")
        history.embed_chat()
        recalled[method] = [str(passage) for passage in history.recalled]
    assert recalled == {"bm25": [], "embedding": [f"User: {facts[0]}\nAssistant: Noted."]}
