"""Control tokens: in a checkpoint's files, in its template, and in replies."""

import json
import shutil

import pytest
import tokenizers
import transformers

from nano import ChatHistory, NanoLLM
from nano.decoding.reply_text import Detokenizer, Stops, hidden_tokens
from nano.decoding.token_jobs import FreeTextJob
from nano.prompt.calls import parse
from nano.prompt.tokenizer import Tokenizer
from tests.support import mlc
from tests.support.checkpoints import CHAT_ML, edit_json, sentencepiece_tokenizer, tiny_llama
from tests.support.thinking import CHANNEL, scripted

ADDED = ["<image>", "<|channel>", "<channel|>", "[TOOL_CALLS]", "<end_of_turn>"]
END_OF_TURN = CHAT_ML.replace("<|im_end|>", "<end_of_turn>")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tiny_llama(tmp_path_factory.mktemp("control"), vocab_size=320)
    tokenizer = tokenizers.Tokenizer.from_file(str(folder / "tokenizer.json"))
    tokenizer.add_special_tokens(ADDED)
    tokenizer.save(str(folder / "tokenizer.json"))
    (folder / "chat_template.jinja").write_text(END_OF_TURN)
    with NanoLLM(folder) as model:
        yield model


def ask(model, template=None, system=None, **options):
    history = ChatHistory(model, template, system)
    history.append("user", "Hi")
    return history.generate(**options).wait()


def test_replies_keep_only_the_markers_of_thinking_and_calls(model, monkeypatch):
    def says(text):
        monkeypatch.undo()
        monkeypatch.setattr(FreeTextJob, "accept", scripted(lambda prompt: text))

    says("a<image> cat<|im_start|>")
    assert "".join(model.generate("the")) == ask(model).text == "a cat"
    for stop in ("<image>", "<ima", "<image> c"):
        assert model.generate("the", streaming=False, stop_tokens=[stop]) == "a"
    says("a<image> cat\n<|im_start|>user")
    for stop in ("\n<|im_start|>", "\n<|", "\n<|im_start|>user"):
        assert model.generate("the", streaming=False, stop_tokens=[stop]) == "a cat"
    says('<|channel>thought\nhm<image><channel|>[TOOL_CALLS][{"name": "f", "arguments": {}}]')
    reply = ask(model, CHANNEL, thinking=True)
    assert reply.reasoning == "hm" and [call.name for call in parse(reply.text).calls] == ["f"]
    says("Hi!<end_of_turn>\nand more")
    assert ask(model).text == "Hi!"


def test_the_templates_end_of_turn_may_end_a_typed_reply(model, monkeypatch):
    end = model.backend.tokenizer.control_tokens["<end_of_turn>"]
    (digit,) = model.tokenize("7")[0].tolist()

    def choose(sampler, logits, allowed):
        return end if allowed[end // 32] >> (end % 32) & 1 else digit

    monkeypatch.setattr("nano.decoding.sampling.Sampler.choose", choose)
    reply = ask(model, regex="7+", do_sample=True, max_new_tokens=8)
    assert (reply.text, reply.data, reply.finish_reason) == ("7", "7", "stop")


def test_a_word_keeps_its_space_after_a_hidden_token(tmp_path):
    tokenizer = Tokenizer(sentencepiece_tokenizer(tmp_path))
    tokens = [*tokenizer.encode("the"), tokenizer.control_tokens["<s>"], *tokenizer.encode("cat")]
    text = Detokenizer(tokenizer.decode, Stops(hidden=hidden_tokens(tokenizer.control_tokens)))
    assert "".join(map(text.add, tokens)) + text.flush() == tokenizer.decode(tokens, True) == "the cat"


def test_llama_2s_first_tokenizer_gives_the_tokens_of_its_later_one(tmp_path):
    later = sentencepiece_tokenizer(tmp_path / "later")
    first = shutil.copytree(later, tmp_path / "first")
    added = json.loads((later / "tokenizer.json").read_text())["added_tokens"]
    edit_json(first / "tokenizer.json", added_tokens=[token | {"normalized": True} for token in added])
    text = "<s>[INST] the cat [/INST] a door</s><s>[INST] the robot"
    expected, unmended = (tokenizers.Tokenizer.from_file(str(each / "tokenizer.json")) for each in (later, first))
    assert Tokenizer(first).encode(text, True) == expected.encode(text).ids != unmended.encode(text).ids
    assert Tokenizer(first).control_tokens == Tokenizer(later).control_tokens


def test_mlcs_stop_ids_count_only_if_they_are_control_tokens(tiny_folder, tmp_path):
    folder = mlc.convert(tiny_folder, tmp_path)[0]
    edit_json(folder / "mlc-chat-config.json", eos_token_id=40, conv_template=mlc.CHAT_ML | {"stop_token_ids": [0, 2]})
    with NanoLLM(folder) as model:
        assert model.detokenize([2]) == "!" and sorted(model.backend.tokenizer.end_tokens) == [0, 1]


@pytest.mark.parametrize(
    "template",
    [
        "{% if messages[0].role == 'system' %}{{ raise_exception('System role not supported') }}{% endif %}" + CHAT_ML,
        CHAT_ML.replace("in messages", "in messages if m.role != 'system'"),
    ],
)
def test_a_template_without_a_system_role_gets_it_in_the_first_turn(tiny, tiny_folder, template):
    history = ChatHistory(tiny, template, "Be brief.")
    for role, text in (("user", "a"), ("bot", "b"), ("user", "c")):
        history.append(role, text)
    turns = [{"role": role, "content": text} for role, text in (("user", "Be brief.\n\na"), ("assistant", "b"))]
    expected = transformers.AutoTokenizer.from_pretrained(tiny_folder).apply_chat_template(
        [*turns, {"role": "user", "content": "c"}], chat_template=template, add_generation_prompt=True
    )
    assert history.rows().keys == expected["input_ids"]
    assert sum(message.num_tokens for message in history) == len(expected["input_ids"])
