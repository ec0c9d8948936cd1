"""Long text: its tokens against the tokenizers library's, and its cost when it cannot fit."""

import random
import re
from pathlib import Path

import pytest
import tokenizers

from nano import ChatHistory, NanoLLM
from nano.errors import ContextError, InputError, TooLarge
from nano.prompt import long_text, vocabulary
from nano.prompt.tokenizer import Tokenizer
from tests.support.checkpoints import sentencepiece_tokenizer

BITS = ["the", " cat", "don't", " ", "   ", "\n\n", "1234567", ".", "...", "é", "e\u0301", "猫猫", "。", "🙂"]
BITS += ["<s>", "</s>", "<|im_end|>", "\t", "_", " " * 300, "a" * 700]
HUGE = 8_000_000


@pytest.mark.parametrize("kind", ["byte-level", "sentencepiece"])
def test_pieces_give_the_tokens_of_the_whole(smollm, tmp_path, monkeypatch, kind):
    for module in (long_text, vocabulary):
        monkeypatch.setattr(module, "PIECE", 1200)
    folder = smollm.backend.folder if kind == "byte-level" else sentencepiece_tokenizer(tmp_path)
    ours, library = Tokenizer(folder), tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    text = "".join(random.Random(0).choices(BITS, k=1500)) + "b" * 5000 + " end"
    for flag in (False, True):
        library.encode_special_tokens = flag
        assert ours.encode(text, flag, literal=flag) == library.encode(text, add_special_tokens=flag).ids


def peak_growth(work):
    """How far the process's resident memory rises above where it was."""

    def read(field):
        return 1024 * int(re.search(rf"{field}:\s+(\d+)", Path("/proc/self/status").read_text())[1])

    Path("/proc/self/clear_refs").write_text("5")
    before = read("VmRSS")
    work()
    return read("VmHWM") - before


def chat(model, *texts, **options):
    history = ChatHistory(model, **options)
    for number, text in enumerate(texts):
        history.append("bot" if number % 2 else "user", text=text)
    return history


WAYS_IN = {
    "generate": lambda model, text: model.generate(text),
    "batch": lambda model, text: model.generate(["a", text]),
    "logits": lambda model, text: model.logits(text),
    "chat": lambda model, text: chat(model, text).generate(),
    "system prompt": lambda model, text: chat(model, "a", system_prompt=text).generate(),
    "choice": lambda model, text: model.generate("a", choices=["a", text[:900_000]]),
    "choices": lambda model, text: model.generate("a", choices=["a", text]),
    "stop": lambda model, text: model.generate("a", stop_tokens=[text]),
    "regex": lambda model, text: model.generate("a", regex=text),
    "schema": lambda model, text: model.generate("a", schema={"const": text}),
}


@pytest.mark.parametrize("way", WAYS_IN)
def test_huge_text_is_refused_briefly_and_in_little_memory(tiny, way):
    for unit in ("1 2 ", "a", " ", "<|im_end|>"):
        text = "x" + unit * (HUGE // len(unit))
        if way == "choice" and unit == " ":
            continue  # it is tokenized on borrowed memory

        def refuse(text=text):
            with pytest.raises(InputError) as error:
                WAYS_IN[way](tiny, text)
            assert len(str(error.value)) < 300

        assert peak_growth(refuse) < 15 * HUGE  # tokenizing it whole takes 100 to 470 times its size


def test_tokenize_takes_little_more_memory_than_its_result(tiny):
    text = "1 2 " * 100_000
    assert peak_growth(lambda: tiny.tokenize(text)) < 100 * len(text)
    assert tiny.detokenize(tiny.tokenize(text)) == text
    with pytest.raises(TooLarge, match="without a break"):
        tiny.tokenize("a" * HUGE)
    with pytest.raises(TooLarge, match="with transformers' options"):
        tiny.tokenize("1 2 " * (HUGE // 4), truncation=True, max_length=8)
    assert tiny.tokenize(text[:40_000], truncation=True, max_length=8).shape == (1, 8)


def test_embeddings_are_refused_only_if_they_are_large_and_the_plan_has_no_room(tiny, monkeypatch):
    small = tiny.embed_tokens([5])
    many = [5] * (20_000_000 // small.nbytes)
    assert (tiny.embed_tokens(many) == small).all()
    monkeypatch.setattr("nano.device.plan.headroom", lambda *_: (-(10**9), "memory_limit"))
    assert (tiny.embed_tokens([5]) == small).all()
    with pytest.raises(TooLarge, match=r"The embedding of .* memory_limit leaves only"):
        tiny.embed_tokens(many)


def test_long_text_that_fits_is_not_refused(smollm):
    longest = max((smollm.detokenize([token]) for token in range(smollm.config.vocab_size)), key=len)
    text = longest * 4000
    assert len(text) > 32 * smollm.backend.context
    smollm.backend.check_length(smollm.backend.plain_prompt(text), room=1)


def test_a_chat_drops_huge_earlier_turns_and_goes_on_after_a_refusal(tiny):
    expected = chat(tiny, "the cat").generate(streaming=False, max_new_tokens=4)
    old = chat(tiny, "1 2 " * 10_000, "yes", "the cat")
    assert len(old.rows()) > 40_000  # its length can still be asked for
    refused = chat(tiny, "1 2 " * 1_000_000)
    with pytest.raises(ContextError, match="far too many tokens"):
        refused.generate()
    refused.append("user", "the cat")
    assert [each.generate(streaming=False, max_new_tokens=4) for each in (old, refused)] == [expected] * 2


def test_what_a_template_leaves_out_does_not_count(tiny):
    template = "{% for m in messages %}{{ m.content.split('</think>')[-1] | trim }}\n{% endfor %}"
    history = chat(tiny, "a", "1 2 " * 100_000 + "</think>b", "c" + " " * 400_000, chat_template=template)
    history.generate(streaming=False, max_new_tokens=1)
    assert len(list(history)) == 4


def test_eviction_takes_a_prompt_far_beyond_the_context(tiny_folder):
    with NanoLLM(tiny_folder, eviction="window", max_context_len=128) as model:
        reply = chat(model, "the robot " * 1700).generate(max_new_tokens=1).wait()
        assert reply.stats.input_tokens > 1700


def test_scores_and_choices_that_cannot_fit_in_memory_are_refused(smollm):
    with pytest.raises(TooLarge, match="Lower logprobs"):
        smollm.generate("a", logprobs=10**9, max_new_tokens=4000)
    with pytest.raises(TooLarge, match="fewer or shorter"):
        smollm.generate("a", choices=[f"{n}" + "1" * 3000 for n in range(10)], max_new_tokens=4000)


def test_a_large_schema_is_compiled_only_if_the_plan_has_room(tiny, monkeypatch):
    schema = {"type": "boolean", "description": "a" * 200_000}
    assert isinstance(tiny.generate("a", schema=schema).wait().data, bool)
    monkeypatch.setattr("nano.device.plan.headroom", lambda *_: (0, "memory_limit"))
    for typed in ({"schema": schema}, {"regex": "a" * 200_000}):
        with pytest.raises(TooLarge, match=r"Compiling a .* memory_limit leaves only"):
            tiny.generate("a", **typed)
