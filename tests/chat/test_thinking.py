"""Thinking models. The tiny model cannot think, so the tokens that it picks are scripted; all else is real."""

import json
from itertools import pairwise

import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from nano import ChatHistory, NanoError, NanoLLM
from nano.cli import main
from nano.decoding.options import Options
from nano.decoding.sampling_defaults import read_sampling_defaults
from nano.decoding.search.endings import _FreeEnding
from nano.decoding.search.jobs import Categorical
from nano.decoding.token_jobs import FreeTextJob
from nano.prompt.thinking import ThinkingBlock, ThinkingSplitter
from tests.support import thinking
from tests.support.checkpoints import CHAT_ML
from tests.support.remote import PretendServer, delta, says

THOUGHT = "<think>\nthe cat waits\n</think>\n\n"


@pytest.fixture(scope="module")
def folder(made_once):
    return made_once("tiny-thinker", thinking.thinking_checkpoint)


@pytest.fixture(scope="module")
def model(folder):
    with NanoLLM.from_pretrained(folder, threads=1) as model:
        yield model


@pytest.fixture
def script(monkeypatch):
    def play(*replies):
        waiting, prompts = list(replies), []
        monkeypatch.setattr(
            FreeTextJob, "accept", thinking.scripted(lambda text: prompts.append(text) or waiting.pop(0))
        )
        return prompts

    return play


def asked(model, template=None, **options):
    history = ChatHistory(model, template, **options)
    history.append("user", "Go.")
    return history


@given(st.sets(st.integers(0, 50)))
def test_the_split_does_not_depend_on_where_pieces_end(cuts):
    text, splitter = " <think>\na </th b\n\n</think>\n\nsee <think> é\n", ThinkingSplitter(ThinkingBlock())
    ends = sorted(cuts | {0, len(text)})
    answer = "".join(splitter.feed(text[a:b]) for a, b in pairwise(ends)) + splitter.flush()
    assert (splitter.reasoning, answer) == ("a </th b", "see <think> é\n")


@pytest.mark.parametrize(
    ("template", "written", "reasoning", "text"),
    [
        (thinking.OPENS_ITSELF, THOUGHT + "a door", "the cat waits", "a door"),
        (thinking.OPENS_ITSELF, " <thin ice", "", " <thin ice"),
        (thinking.OPENED, "the cat\n</think>\n\na door", "the cat", "a door"),
        (thinking.OPENED_NO_SWITCH, "the cat</think>a door", "the cat", "a door"),
        (thinking.CHANNEL, "<|channel>thought\nthe cat\n<channel|>a door", "the cat", "a door"),
        (CHAT_ML, "a <think>b</think> c", "", "a <think>b</think> c"),
    ],
)
def test_thinking_is_kept_apart(model, script, template, written, reasoning, text):
    script(written)
    reply = (history := asked(model, template)).generate()
    assert ("".join(reply), reply.text, reply.reasoning, reply.finish_reason) == (text, text, reasoning, "stop")
    assert (history[-1].content, history[-1].reasoning) == (text, reasoning)


def test_embedded_chats_are_split_and_completions_are_not(model, script):
    script(*[THOUGHT + "a door"] * 2)
    assert model.generate(asked(model).embed_chat()[0], streaming=False) == "a door"
    assert model.generate("the", streaming=False) == THOUGHT + "a door"
    with pytest.raises(NanoError, match="Use a ChatHistory"):
        model.generate("the", thinking=True)


@pytest.mark.parametrize("template", [thinking.OPENS_ITSELF, thinking.OPENED, thinking.CHANNEL])
@pytest.mark.parametrize("switch", [None, True, False])
def test_prompts_are_those_of_transformers(model, folder, template, switch):
    variables = {} if switch is None else {"enable_thinking": switch}
    expected = transformers.AutoTokenizer.from_pretrained(folder).apply_chat_template(
        [{"role": "user", "content": "Go."}], chat_template=template, add_generation_prompt=True, **variables
    )
    assert asked(model, template, thinking=switch).rows().keys == expected["input_ids"]


def test_stop_strings_and_scores_are_the_answers(model, script):
    script(THOUGHT + "the red cat waits")
    reply = asked(model).generate(stop_tokens=[" cat"], logprobs=0).wait()
    assert (reply.reasoning, reply.text) == ("the cat waits", "the red")
    assert model.detokenize(reply.tokens[: reply.reasoning_tokens]) == THOUGHT
    assert "".join(record["token"] for record in reply.score_records()).startswith("the red")


def test_a_search_does_not_stop_inside_the_block(model, monkeypatch):
    tokens = model.backend.tokenizer.encode("<think>" + "the cat " * 9 + "</think>the red cat waits")
    place, accept = [0], _FreeEnding.accept
    monkeypatch.setattr(Categorical, "draw", lambda lottery, uniform: (tokens[place[0]], -1.0))
    monkeypatch.setattr(_FreeEnding, "accept", lambda *given: place.append(place.pop() + 1) or accept(*given))
    reply = asked(model).generate(search="smc", candidates=2, stop_tokens=[" cat"]).wait()
    assert (reply.reasoning, reply.text) == (("the cat " * 9).strip(), "the red")


def test_a_given_limit_counts_thinking_and_says_when_it_cuts_that_off(model, script, caplog):
    script("<think>" + "x" * 99)
    reply = asked(model).generate(max_new_tokens=20).wait()
    assert (reply.text, reply.finish_reason, len(reply.tokens), reply.is_thinking) == ("", "length", 20, True)
    assert set(reply.reasoning) == {"x"}
    assert "cut off while the model was thinking" in caplog.text


def test_by_default_thinking_leaves_the_answer_its_tokens(model, script):
    script("<think>" + "x" * 300 + "</think>" + "z" * 300)
    reply = asked(model).generate().wait()
    assert (reply.reasoning, reply.text, reply.reasoning_truncated) == ("x" * 300, "z" * 128, False)


def test_the_model_must_answer_once_its_budget_is_used(model, script):
    script("x" * 30)
    reply = asked(model, thinking.OPENED).generate(max_thinking_tokens=20).wait()
    assert (reply.reasoning, reply.text, reply.reasoning_truncated) == ("x" * 20, "x" * 10, True)
    assert "x\n</think>\n\nx" in model.detokenize(reply.tokens)


@pytest.mark.parametrize(
    "template", [thinking.OPENS_ITSELF, thinking.OPENED, thinking.OPENED_NO_SWITCH, thinking.NO_SWITCH]
)
def test_typed_answers_do_not_think_unless_asked(model, template):
    reply = asked(model, template).generate(regex="[ab]{3}").wait()
    prompt = model.detokenize(reply.kv_cache.rows.keys[: -len(reply.tokens)])
    assert prompt.endswith("assistant\n" + thinking.EMPTY_BLOCK)
    assert (reply.reasoning, reply.data, len(reply.text)) == ("", reply.text, 3)


@pytest.mark.parametrize("template", [thinking.OPENS_ITSELF, thinking.OPENED])
@pytest.mark.parametrize("written", ["the cat\n</think>", "the cat"])
@pytest.mark.parametrize(
    "kind",
    [{"regex": "[ab]{3}"}, {"choices": ["red", "door"]}, {"schema": {"enum": [1, 2]}, "search": "best_of", "seed": 0}],
)
def test_a_typed_answer_follows_free_thinking(model, script, template, written, kind):
    script(written)
    reply = asked(model, template).generate(thinking=True, **kind).wait()
    assert (reply.reasoning, reply.finish_reason, str(reply.data)) == ("the cat", "stop", reply.text)
    before = "<|im_start|>user\nGo.<|im_end|>\n<|im_start|>assistant\n<think>\nthe cat\n</think>\n\n"
    assert model.detokenize(reply.kv_cache.rows.keys).startswith(before + reply.text)
    assert reply.stats.output_tokens == len(reply.tokens)
    plain = model.generate(before, **kind).wait()
    assert (reply.data, reply.probabilities) == (plain.data, plain.probabilities)


def test_a_typed_answer_that_is_cut_off_while_thinking_is_an_error(model, script):
    script("x" * 99)
    with pytest.raises(NanoError, match="cut off"):
        asked(model, thinking=True).generate(False, choices=["a", "b"], max_new_tokens=9)


def test_calls_are_not_read_in_thinking_which_goes_back_with_the_result(model, script):
    moves = []

    def move(meters: int) -> str:
        """Moves forward."""
        moves.append(meters)
        return "done"

    draft, call = (f'<tool_call>{{"name": "move", "arguments": {{"meters": {n}}}}}</tool_call>' for n in (9, 2))
    prompts = script(f"<think>{draft}</think>{call}", THOUGHT + "Moved.")
    reply = (history := asked(model, tools=[move])).generate().wait()
    assert (moves, reply.text, reply.reasoning) == ([2], "Moved.", f"{draft}\n\nthe cat waits")
    assert f"<think>{draft}</think>[move]" in prompts[1]
    assert [message.reasoning for message in history] == ["", draft, "", "the cat waits"]


def test_saved_chats_keep_their_format(model, tmp_path):
    old = {
        "format": "nano-chat",
        "version": 1,
        "messages": [{"role": "user", "text": "a"}, {"role": "bot", "text": "b"}],
    }
    (path := tmp_path / "chat.json").write_text(json.dumps(old))
    (history := ChatHistory(model)).load(path)
    history.save(path)
    assert json.loads(path.read_text()) == old
    history[-1].reasoning = old["messages"][1]["reasoning"] = "why"
    history.save(path)
    assert json.loads(path.read_text()) == old
    (history := ChatHistory(model)).load(path)
    assert history[-1].reasoning == "why"


def test_bad_values_are_refused_and_a_useless_one_is_warned_of(model, caplog):
    with pytest.raises(NanoError, match="thinking must be True, False or None"):
        asked(model).generate(thinking="no")
    asked(model, CHAT_ML).generate(thinking=True, max_new_tokens=1).wait()
    assert "has no thinking" in caplog.text


def test_the_chat_command_prints_thinking_to_stderr(folder, script, capsys):
    prompts = script(THOUGHT + "a door", "a cat")
    assert main(["chat", "--model", str(folder), "--prompt", "Go."]) == 0
    printed = capsys.readouterr()
    assert (printed.out, "Thinking: the cat waits\n" in printed.err) == ("a door\n", True)
    assert main(["chat", "--model", str(folder), "--prompt", "Go.", "--no-thinking"]) == 0
    assert prompts[1].endswith(thinking.EMPTY_BLOCK)


def test_sampling_takes_each_missing_value_from_the_checkpoint(model):
    def values(**given):
        options = Options.parse(given, model.backend.sampling_defaults)
        return options.temperature, options.top_k, options.top_p

    assert values(do_sample=True) == (0.6, 1, 0.95)
    assert values(do_sample=True, top_k=0) == (0.6, 0, 0.95)
    assert values() == values(do_sample=True, search="best_of") == (0.7, 0, 0.95)
    greedy, hot = model.generate("the", False), {"do_sample": True, "temperature": 5, "seed": 0}
    assert model.generate("the", False, **hot) == greedy != model.generate("the", False, top_k=0, **hot)
    assert asked(model).generate(False, **hot) == asked(model).generate(False)


def test_a_bad_sampling_value_is_warned_of(tmp_path, caplog):
    (tmp_path / "generation_config.json").write_text('{"temperature": "hot", "top_p": 0.8, "top_k": null}')
    assert read_sampling_defaults(tmp_path) == {"top_p": 0.8}
    assert "temperature must be a number" in caplog.text


@pytest.mark.parametrize(
    "events",
    [
        [delta(reasoning_content="the "), delta(reasoning_content="cat"), *says("a door")],
        [delta(reasoning="the cat"), *says("a door")],
        [delta(content="<think>the cat</thi"), *says("nk>\n\na door")],
    ],
)
def test_a_remote_server_is_told_of_thinking_and_its_reasoning_is_read(events):
    with PretendServer() as server, NanoLLM.from_pretrained("owner/model", base_url=server.url) as remote:
        server.answers += [events, says('"a"')]
        reply = asked(remote).generate(thinking=True).wait()
        assert (reply.reasoning, reply.text) == ("the cat", "a door")
        asked(remote).generate(choices=["a", "b"]).wait()
        assert [body["chat_template_kwargs"]["enable_thinking"] for body in server.bodies] == [True, False]
        assert 128 == server.bodies[1]["max_tokens"] < server.bodies[0]["max_tokens"] < 1000
