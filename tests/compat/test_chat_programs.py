"""Programs in NanoLLM's style, checked against nano's own API and against transformers."""

import json
import shutil
import time

import pytest
import torch
import transformers

import nano
import nano_llm
from nano_llm import ChatHistory, ChatTemplate, ChatTemplates, NanoLLM, StopTokens, remove_special_tokens
from nano_llm.utils import ArgParser, load_prompts, print_table
from tests.support import checkpoints

QUESTIONS = ["the red door", "a small cat", "the open window"]
END = "<|im_end|>"


def as_stream(history, reply):
    history.append("bot", reply)


def by_hand(history, reply):
    history.append(role="bot", text=reply.text, tokens=reply.tokens)
    history.kv_cache = reply.kv_cache


def filled_in_later(history, reply):
    message = history.append(role="bot", text="", cached=True)
    message.content, message.tokens, history.kv_cache = reply.text, reply.tokens, reply.kv_cache


@pytest.mark.parametrize("record", [as_stream, by_hand, filled_in_later])
def test_the_manual_loop_is_the_same_chat_as_nanos(model, tiny, record):
    args = ArgParser().parse_args(["--api", "mlc", "--max-new-tokens", "9", "--system-prompt", "talk"])
    history, expected = ChatHistory(**vars(args) | {"model": model}), nano.ChatHistory(tiny, system_prompt="talk")
    for number, question in enumerate(QUESTIONS):
        history.append(role="user", msg=question, use_cache=True)
        embedding, position = history.embed_chat(use_cache=model.has_embed and history.kv_cache, return_tokens=False)
        reply = model.generate(
            embedding,
            kv_cache=history.kv_cache,
            cache_position=position,
            stop_tokens=history.template.stop,
            **vars(args),
        )
        pieces = list(reply)
        record(history, reply)
        expected.append("user", question)
        assert "".join(pieces) == reply.text == expected.generate(streaming=False, max_new_tokens=9) + END
        assert (position > 0) == (number > 0)
    assert history.rows().keys == expected.rows().keys


def test_a_slow_reader_sees_the_end_only_with_the_last_piece(model):
    reply, seen = model.generate("the robot", max_new_tokens=12, min_new_tokens=12), ""
    while not reply.stopped:
        time.sleep(0.01)
    for number, piece in enumerate(reply, 1):
        seen += piece
        assert reply.text == seen and reply.eos == (piece == END)
        assert reply.eos or len(reply.tokens) == number
    assert number > 2 and len(reply.tokens) == 12
    assert seen == model.generate("the robot", streaming=False, max_new_tokens=12, min_new_tokens=12)


def test_a_stopped_reply_ends_in_a_stop_token_too(model):
    reply = model.generate("the robot", min_new_tokens=500, max_new_tokens=500, functions=[lambda _: time.sleep(0.01)])
    reply.stop()
    assert list(reply)[-1] == END and reply.finish_reason == "cancelled"


def test_a_real_model_describes_a_cat(cat):
    with NanoLLM.from_pretrained(checkpoints.SMOLVLM) as model:
        history = ChatHistory(model)
        history.append("user", image=cat)
        history.append("user", "What animal is this?", use_cache=True)
        text = model.generate(
            inputs=history.embed_chat()[0], kv_cache=history.kv_cache, streaming=False, max_new_tokens=12
        )
    assert "cat" in text.lower() and text.endswith("</s>")  # its own stop token is not one that programs know
    assert "<" not in remove_special_tokens(text) and len(StopTokens) == 6


def test_all_the_arguments_may_go_everywhere(tiny_folder, caplog):
    parser = ArgParser(extras=ArgParser.Defaults + ArgParser.Video)
    parser.add_argument("--device", default="/dev/ttyUSB0")
    parser.add_argument("--base-url", default="the program's own")
    flags = ["--api", "HF", "--quantization", "q4f16_ft", "--vision-api", "trt", "--max-new-tokens", "6"]
    args = parser.parse_args(["--model", str(tiny_folder), *flags])
    with NanoLLM.from_pretrained(**vars(args), use_cache=True) as model:
        assert NanoLLM.from_pretrained(**vars(args), use_cache=True) is model and not caplog.text
        reply = model.generate(model.tokenize("the cat", **vars(args)), **vars(args), max_new_token=2).wait()
        ids = model.tokenize("the cat", return_tensors="pt", dtype=torch.int64)
    oracle = transformers.AutoModelForCausalLM.from_pretrained(tiny_folder).generate(ids, max_new_tokens=6)
    assert reply.tokens == oracle[0, ids.shape[1] :].tolist()
    assert "max_new_token is ignored. Did you mean max_new_tokens?" in caplog.text


def test_pictures_are_embedded_as_tensors(vlm, model, cat, capsys):
    rows = vlm.embed_image(cat)
    assert isinstance(rows, torch.Tensor) and not model.vision
    print_table(vlm.vision[0].stats)
    assert str(rows.shape[1]) in capsys.readouterr().out


def transcript(model, template):
    history = ChatHistory(model, template)
    for role, text in (("user", "one"), ("bot", "two" + END), ("user", "three")):
        history.append(role, text)
    return model.detokenize(history.rows().keys)


def test_every_named_template_is_nanos(model, tiny):
    assert len(ChatTemplates) == 20
    for name in ChatTemplates:
        expected = nano.ChatHistory(tiny, name)
        for role, text in (("user", "one"), ("bot", "two"), ("user", "three")):
            expected.append(role, text)
        text = transcript(model, name)
        assert text == tiny.detokenize(expected.rows().keys) and text.index("one") < text.index("two") < text.index(
            "three"
        )


def test_a_template_file_that_counts_on_the_stop_token_in_the_reply(model, tmp_path, monkeypatch):
    fields = {"name": "old", "user": "Q:${MESSAGE} A:", "bot": "${MESSAGE}\n", "tool_call": "<c>(.*?)</c>"}
    (path := tmp_path / "OLD.JSON").write_text(json.dumps(fields), "utf-16")
    monkeypatch.setitem(ChatTemplates, "mine", fields)
    assert {transcript(model, given) for given in (path, fields, "mine")} == {f"Q:one A:two{END}\nQ:three A:"}
    template = ChatHistory(model, path).template
    assert (template.name, template.tool_spec, template.stop) == ("old", "openai", [1])


def test_only_a_model_without_a_template_goes_by_its_name(tiny_folder, tmp_path):
    folder = shutil.copytree(tiny_folder, tmp_path / "vicuna-7b-v1.5")
    with NanoLLM.from_pretrained(folder, api="hf") as model:
        assert "<|im_start|>user" in transcript(model, None)
    (folder / "chat_template.jinja").unlink()
    with NanoLLM.from_pretrained(folder, api="hf") as model:
        assert "USER: one ASSISTANT: two" in transcript(model, None)
    assert ChatTemplate("Llama-3-VILA1.5-8B").name == "llama-3" and ChatTemplate("dolphin-2.9") is None


def test_prompt_files(tmp_path):
    (one := tmp_path / "one.txt").write_bytes("\ufeffa\r\nb\r\n".encode())
    (two := tmp_path / "two.json").write_text('["c", {"text": "d"}]')
    args = ArgParser().parse_args(["--prompt", str(one), "e", "--prompt", str(two), "--system-prompt", str(two)])
    assert load_prompts(args.prompt) == ["a\nb", "e", "c", "d"] and args.system_prompt == "c d"
    assert load_prompts(None) is None and len(ArgParser().parse_args(["--prompt", "default"]).prompt) == 10


def test_what_is_not_covered_imports_and_then_says_so():
    from nano_llm.agents import DynamicAgent
    from nano_llm.plugins import AutoASR, AutoTTS

    for use, words in [
        (lambda: AutoASR.from_pretrained(asr="riva"), "RivaASR is not supported: nano hears with Whisper"),
        (lambda: AutoTTS.from_pretrained(tts="riva"), "'riva' is not supported: .* Piper"),
        (DynamicAgent, "no Agent Studio"),
        (lambda: nano_llm.load_dataset("bridge"), "no robot datasets"),
    ]:
        with pytest.raises(nano.NanoError, match=words):
            use()
