"""Requests as the clients of other servers send them, and a server with a template of its owner's choice."""

import json
import re
from pathlib import Path

import pytest

from nano import ChatHistory
from nano.cli import main
from tests.support.appliance import serving
from tests.support.openai_requests import tool, user
from tests.support.thinking import EMPTY_BLOCK, serving_echoes, thinking_checkpoint

LLAMA_CPP = {
    **{"n_predict": -1, "seed": -1, "cache_prompt": True, "id_slot": -1, "n_keep": 0, "n_probs": 0, "min_keep": 0},
    **{"samplers": "edkypmxt", "dynatemp_range": 0, "dynatemp_exponent": 1, "typical_p": 1, "top_n_sigma": -1},
    **{"xtc_probability": 0, "xtc_threshold": 0.1, "repeat_last_n": 64, "repeat_penalty": 1.0, "mirostat": 0},
    **{"dry_multiplier": 0, "dry_base": 1.75, "dry_allowed_length": 2, "dry_penalty_last_n": -1, "grammar": ""},
    **{"sse_ping_interval": 1, "reasoning_control": True, "penalize_nl": False, "n_cmpl": 1, "image_data": []},
    **{"logit_bias": [], "ignore_eos": False, "timings_per_token": False, "stop": [], "max_tokens": -1},
}
VLLM = {
    **{"top_k": -1, "use_beam_search": False, "length_penalty": 1.0, "stop_token_ids": [], "min_tokens": 0},
    **{"include_stop_str_in_output": False, "skip_special_tokens": True, "spaces_between_special_tokens": True},
    **{"truncate_prompt_tokens": None, "bad_words": [], "priority": 0, "request_id": "a", "echo": False},
}
OLLAMA_OPTIONS = {
    **{"num_ctx": 8192, "num_predict": -1, "temperature": 0, "stop": [], "repeat_penalty": 1.1},
    **{"penalize_newline": True, "numa": False, "low_vram": False, "f16_kv": True, "vocab_only": False},
}
OLLAMA = {"keep_alive": "5m", "format": "", "options": OLLAMA_OPTIONS}
LM_STUDIO = {"model": "", "max_tokens": -1, "ttl": 300, "top_k": 40, "repeat_penalty": 1.1, "stop": ""}
HOME_ASSISTANT = {"max_tokens": 3000.0, "top_p": 1.0, "user": "01J"}


@pytest.fixture(scope="module")
def echo(made_once):
    with serving_echoes(made_once("tiny-thinker", thinking_checkpoint)) as server:
        yield server
        assert "Traceback" not in server.log


def chat(server, messages="the cat", **fields):
    messages = user(messages) if isinstance(messages, str) else messages
    status, reply = server.request("/v1/chat/completions", {"messages": messages, **fields})
    return reply["choices"][0]["message"]["content"] if status == 200 else (status, reply["error"])


@pytest.mark.parametrize("fields", [{}, LLAMA_CPP, VLLM, OLLAMA, LM_STUDIO, HOME_ASSISTANT])
def test_what_clients_send_by_default_is_answered(echo, fields):
    text = "a reply of more than sixteen tokens, which is where a completion ends by default"
    assert chat(echo, text, **fields) == text
    status, reply = echo.request("/v1/completions", {"prompt": f"<|im_start|>user\n{text}", "n_predict": -1} | fields)
    if fields is HOME_ASSISTANT:
        assert (status, reply["error"]["param"]) == (400, "max_tokens")  # two different limits
    else:
        assert (status, reply["choices"][0]["text"]) == (200, text)


def test_other_servers_names_take_effect(echo, server):
    assert chat(echo, "12345", n_predict=2) == chat(echo, "12345", options={"num_predict": 2}) == "12"
    for switch in ({"think": False}, {"enable_thinking": False}, {"reasoning": {"effort": "none"}}):
        assert chat(echo, "prompt", **switch).endswith(EMPTY_BLOCK)
    assert not chat(echo, "prompt", reasoning={"enabled": True}, think=False).endswith(EMPTY_BLOCK)
    assert chat(server, "Hi", response_format={"type": "json_object", "schema": {"const": [7]}}) == "[7]"
    greedy = {"messages": "What is the capital of France?", "temperature": 0, "max_tokens": 6}
    penalized = chat(server, **greedy, repeat_penalty=5)
    assert penalized == chat(server, **greedy, repetition_penalty=5) != chat(server, **greedy)


def test_a_function_may_have_an_empty_required_beside_its_parameters(echo):
    def offer(required):
        return {"tools": [{"type": "function", "function": {"name": "look", "required": required}}]}

    assert chat(echo, **offer([]), tool_choice="none") == "the cat"
    assert chat(echo, **offer(["camera"]))[1]["param"] == "tools[0].function.required"


def test_langchains_content_blocks(echo):
    assert chat(echo, user([{"type": "text", "text": "the cat", "id": "lc_1", "index": 0}])) == "the cat"


def test_messages_without_content(echo):
    def prompt(content):
        earlier = [{"role": "system", "content": content}, *user("a"), {"role": "assistant", "content": content}]
        return chat(echo, [*earlier, {"role": "user", "content": "prompt", "tool_call_id": "", "images": []}])

    assert prompt(None) == prompt([]) == prompt("") and "assistant\n<end|>" in prompt(None)


@pytest.mark.parametrize(
    ("fields", "param", "advice"),
    [
        ({"mirostat": 2}, "mirostat", "set it to 0"),
        ({"options": {"typical_p": 0.5}}, "typical_p", "set it to 1"),
        ({"grammar": 'root ::= "a"'}, "grammar", "response_format"),
        ({"format": "json"}, "format", "response_format"),
        ({"ignore_eos": True}, "ignore_eos", "set it to false"),
        ({"repeat_last_n": 64, "repeat_penalty": 1.1}, "repeat_last_n", "set it to -1"),
        ({"penalize_nl": False, "repeat_penalty": 1.1}, "penalize_nl", "set it to true"),
        ({"reasoning": {"max_tokens": 10}}, "reasoning.max_tokens", "Leave it out"),
        ({"continue_final_message": True}, "continue_final_message", "set it to false"),
        ({"mm_processor_kwargs": {"fps": 4}}, "mm_processor_kwargs", "--image-detail"),
        ({"messages": user([{"type": "file", "file": {}}])}, "messages[0].content[0].file", "Leave it out"),
    ],
)
def test_what_would_change_the_answer_is_refused_by_name(echo, fields, param, advice):
    status, error = chat(echo, **fields)
    assert (status, error["code"], error["param"]) == (400, "unsupported_parameter", param)
    assert advice in error["message"]


def test_control_tokens_have_no_text_and_no_logprobs(echo):
    assert chat(echo, "1<|im_start|>2") == "12"
    reply = echo.request("/v1/completions", {"prompt": "1<|im_start|>2", "logprobs": 0})[1]["choices"][0]
    assert (reply["text"], reply["logprobs"]["tokens"], reply["logprobs"]["text_offset"]) == ("12", [*"12"], [14, 15])


def test_refusals_that_name_the_clients_fix(server):
    status, reply = server.request("/v1/responses", {"input": "Hi"})
    assert status == 404 and "OpenAIChatCompletionsModel" in reply["error"]["message"]
    assert server.request("/v1/embeddings", {"input": "a cat", "keep_alive": -1, "truncate": True})[0] == 200
    tools = [tool(f"tool_{n}", {"description": "1" * 200}) for n in range(27)]
    status, error = chat(server, "Hi", tools=tools)
    total, of_tools = (int(word) for word in error["message"].split() if word.isdigit() and int(word) > 4096)
    assert status == 400 and 0 < total - of_tools < 50


def test_huge_text_is_refused_on_every_way_in_and_costs_little(server):
    def peak():
        return 1024 * int(re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{server.process.pid}/status").read_text())[1])

    before, text = peak(), "1 2 3 4 5 " * 400_000
    with server.socket() as socket:
        assert "far too many tokens" in socket.refusal("chat.send", text=text)
    for path, body in (
        ("chat/completions", {"messages": user(text)}),
        ("chat/completions", {"messages": user("a" + " " * len(text) + "a")}),
        ("chat/completions", {"messages": user("a"), "tools": [tool("f", {"description": text})]}),
        ("chat/completions", {"messages": user("a"), "prediction": {"type": "content", "content": text}}),
        ("chat/completions", {"messages": user("a"), "chat_template_kwargs": {"a": text}}),
        ("chat/completions", {"messages": user("a"), "stop": text}),
        ("completions", {"prompt": text}),
        ("embeddings", {"input": text}),
    ):
        status, reply = server.request(f"/v1/{path}", body)
        assert status in (400, 413) and len(json.dumps(reply)) < 500, (path, reply)
    assert peak() - before < 40 * len(text)


def test_a_chat_template_serves_the_api_the_chat_page_and_the_graph(tiny_vlm, tiny_vlm_folder, cat_file, tmp_path):
    nodes = {
        "photo": {"type": "VideoSource", "video_input": str(cat_file)},
        "ask": {"type": "FrameQuery", "prompts": "Hi", "choices": ["quite", "hardly"]},
        "print": {"type": "PrintStream"},
    }
    graph = tmp_path / "graph.yaml"
    graph.write_text(json.dumps({"version": 1, "nodes": nodes, "edges": ["photo -> ask -> print"]}))
    with serving("--model", tiny_vlm_folder, "--graph", graph, "--chat-template", "llama-2") as server:
        server.wait_for_log("quite|hardly")
        of_graph = sum(server.metric("nano_tokens_total", kind=kind) for kind in ("input", "cached"))
        usage = server.request("/v1/chat/completions", {"messages": user("Hi"), "max_tokens": 1})[1]["usage"]
        with server.socket() as socket:
            stats = socket.ask("chat.send", text="Hi")["stats"]
    expected = tiny_vlm.tokenize("<s>[INST] <<SYS>>\nYou are a helpful assistant.\n<</SYS>>\n\nHi [/INST]").size
    assert usage["prompt_tokens"] == stats["input_tokens"] + stats["cached_tokens"] == expected
    history = ChatHistory(tiny_vlm, "llama-2")
    history.append("user", image=cat_file)
    history.append("user", "Hi")
    assert of_graph == len(history.rows())


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--chat-template", "chatml"], "Did you mean 'chat-ml'"),
        (["--chat-template", "{{ messages"], "error on line 1"),
        (["--chat-template", "gemma", "--base-url", "http://127.0.0.1:1/v1"], "its own chat template"),
    ],
)
def test_a_bad_template_is_refused_before_the_model_loads(capsys, flags, message):
    assert main(["serve", "--port", "0", "--model", "owner/absent", *flags]) and message in capsys.readouterr().err
