"""What may reach a motor: repeats, confirmation, forced calls, and the calls of a model with no tool template."""

import json
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
import transformers
from hypothesis import given
from hypothesis import strategies as st

from nano import Agent, ChatHistory, NanoError, NanoLLM, bot_function
from nano.backends.response import StreamingResponse
from nano.chat.tools.calling.examples import LOOK_FIRST, NO_CALL
from nano.chat.tools.calling.planner import Planner, read_plan, without_loop
from nano.chat.tools.calling.signatures import call_rule, call_text, signature
from nano.chat.tools.tool import Tool
from nano.decoding.grammar import Lark, matches
from nano.decoding.reply_text import Detokenizer
from nano.decoding.request import reply_stats
from nano.prompt.calls import ToolCall
from nano_plugins import ChatQuery, UserPrompt
from tests.chat.test_tools import asked, empty_registry, model, script, tagged  # noqa: F401
from tests.support import checkpoints

# ruff: noqa: F811


class Robot:
    def __init__(self):
        self.log = []

    def move(self, meters: Annotated[float, pydantic.Field(ge=-5, le=5)], fast: bool = False):
        """Drives ahead."""
        self.log.append(("move", meters))

    def turn(self, side: Literal["left", "right"]):
        """Turns."""
        self.log.append(("turn", side))


@pytest.fixture
def robot():
    return Robot()


def test_a_call_is_not_run_again_in_a_later_round_however_it_is_spelt(model, script, robot):
    first, again = tagged("move", meters=2), tagged("move", fast=False, meters="2.0")
    prompts = script(first * 2, again + tagged("turn", side="left"), again, "Done.", first, "Done.")
    history = asked(model, robot.move, robot.turn)
    reply = history.generate(max_new_tokens=300).wait()
    assert robot.log == [("move", 2), ("move", 2), ("turn", "left")]
    assert (reply.text, reply.finish_reason, len(reply.tool_calls)) == ("Done.", "stop", 3)
    assert "already" in prompts[2] and "Drives ahead" not in prompts[3]
    history.append("user", "Again.")
    history.generate().wait()
    assert len(robot.log) == 4


def test_a_loop_of_ones_own_repeats_nothing_either(model, robot):
    history = asked(model, robot.move)
    for runs in (1, 0):
        history.append("bot", tagged("move", meters=1))
        assert len(history.run_tools()) == runs
    assert robot.log == [("move", 1)]


def test_confirm_is_asked_before_each_valid_call_and_once(model, script, robot):
    questions = []

    def confirm(name, arguments):
        questions.append((name, arguments, len(robot.log)))
        return name == "turn"

    calls = tagged("move", meters="2") + tagged("move", meters=9) + tagged("turn", side="left")
    script(calls, tagged("move", meters=2), "No.")
    reply = asked(model, robot.move, robot.turn, confirm=confirm).generate(max_new_tokens=300).wait()
    assert questions == [("move", {"meters": 2.0, "fast": False}, 0), ("turn", {"side": "left"}, 0)]
    assert robot.log == [("turn", "left")] and "did not allow" in reply.tool_calls[0].result


def test_nothing_runs_if_confirm_fails_or_the_turn_is_stopped_meanwhile(model, script, robot):
    script(*[tagged("move", meters=1) + tagged("turn", side="left")] * 2)
    history = asked(model, robot.move, robot.turn)
    with pytest.raises(ZeroDivisionError):
        history.generate(confirm=lambda name, arguments: 1 / 0, max_new_tokens=300).wait()
    assert [message.role for message in history] == ["user", "bot", "tool_response", "tool_response"]
    history = asked(model, robot.move, robot.turn)
    reply = history.generate(confirm=lambda *call: history[-1].value.stop() or True, max_new_tokens=300)
    assert reply.wait().finish_reason == "cancelled" and not robot.log


@pytest.mark.parametrize("template", [None, "chat-ml"])
def test_tool_choice_holds_even_a_random_model_to_a_valid_call(model, script, robot, template):
    script(*["Done."] * 3)
    for choice in ("turn", robot.turn, "required"):
        robot.log.clear()
        tools = [robot.turn] if choice == "required" else [robot.move, robot.turn]
        reply = asked(model, *tools, chat_template=template).generate(tool_choice=choice, max_new_tokens=600).wait()
        assert (reply.text, {name for name, _ in robot.log}) == ("Done.", {"turn"})
        assert not any(call.result.startswith("Error") for call in reply.tool_calls)


def test_tool_choice_none_runs_nothing_and_mistakes_are_refused(model, script, robot):
    prompts = script("Hm. " + tagged("move", meters=1))
    assert asked(model, robot.move, tool_choice="none").generate(streaming=False) == "Hm."
    assert not robot.log and "Drives" not in prompts[0]

    async def later(name, arguments): ...

    for options, message in [
        ({"tool_choice": "mvoe"}, "Did you mean 'move'"),
        ({"tool_choice": "required", "choices": ["a"]}, "No tool runs"),
        ({"confirm": True}, "plain function"),
        ({"confirm": later}, "plain function"),
    ]:
        with pytest.raises(NanoError, match=message):
            asked(model, robot.move).generate(**options)
    with pytest.raises(NanoError, match="has no tools"):
        ChatQuery(model, tool_choice="required")


def test_a_malformed_call_is_written_again_under_its_schema_and_the_others_stay(model, script, robot):
    script(tagged("move", meters=1) + tagged("turn", direction="up"), "Done.")
    reply = asked(model, robot.move, robot.turn).generate(max_new_tokens=300).wait()
    assert [call.result for call in reply.tool_calls] == ["null", "null"]
    assert robot.log[0] == ("move", 1) and robot.log[1][1] in ("left", "right")


def test_a_chat_node_takes_both(model, script, robot):
    script("Done.")
    calls = []
    query = ChatQuery(model, tools=[robot.turn], tool_choice="turn", confirm=lambda name, arguments: False)
    Agent(UserPrompt("Go.").add(query.add(calls.append, "tool_calls"))).run()
    assert not robot.log and ["did not allow" in call["result"] for call in calls] == [True]


def test_calls_and_results_have_the_ids_that_mistrals_templates_need(model, robot):
    template = checkpoints.CHAT_ML.replace(
        "{{ m.content }}",
        "{{ tools | tojson if loop.first }}{% for c in m.tool_calls %}"
        "{{ raise_exception('length 9!') if c.id | length != 9 }}{{ c.function.name }}#{{ c.id }}{% endfor %}"
        "{{ '#' + m.tool_call_id if m.role == 'tool' }}{{ m.content }}",
    )
    history = asked(model, robot.turn, chat_template=template)
    calls = [{"name": "turn", "arguments": {"side": side}, "id": "abcdefghi"} for side in ("left", "right")]
    history.append("bot", f"[TOOL_CALLS] {json.dumps(calls)}")
    history.run_tools()
    ids = ["call00000", "call00001"]
    turns = [
        {"role": "user", "content": "Go."},
        {"role": "assistant", "content": "", "tool_calls": [{"id": each, "function": calls[0]} for each in ids]},
        *({"role": "tool", "content": "null", "tool_call_id": each} for each in ids),
    ]
    expected = transformers.AutoTokenizer.from_pretrained(model.model_path).apply_chat_template(
        turns, tools=[Tool(robot.turn).openai], chat_template=template, add_generation_prompt=True
    )
    assert history.rows().keys == expected["input_ids"] and len(robot.log) == 2


@pytest.fixture
def plans(model, monkeypatch):
    """Sets the next plans, each of which must fit the planner's grammar, and returns the list of their prompts."""

    def play(*texts):
        waiting, prompts = list(texts), []

        def start(planner, parts, options):
            prompts.append(model.detokenize(planner._prompt(parts, options).keys))
            assert matches(planner._grammar, waiting[0])
            reply = StreamingResponse(model, None, reply_text=Detokenizer.without_tokens())
            reply.stats.update(reply_stats(0, 0, 0, 0, 0, 0))
            reply.add_text(waiting.pop(0))
            reply.finish("stop")
            return reply

        monkeypatch.setattr(Planner, "start", start)
        return prompts

    return play


def test_a_plan_runs_once_and_has_another_round_only_if_it_asks(model, script, plans, robot):
    planned = plans('move(meters=2)\nturn(side="left")', f"move(meters=1)\n{LOOK_FIRST}", 'turn(side="right")', NO_CALL)
    worded = script("Done.", "Done too.", "Hello.")
    history = ChatHistory(model, "chat-ml", "Be brief.", tools=[robot.move, robot.turn])
    for message, answer, calls in (("Go.", "Done.", 2), ("Look.", "Done too.", 2), ("Hi.", "Hello.", 0)):
        history.append("user", message)
        reply = history.generate().wait()
        assert (reply.text, len(reply.tool_calls)) == (answer, calls)
    assert robot.log == [("move", 2), ("turn", "left"), ("move", 1), ("turn", "right")]
    assert len(planned) == 4 and all("Be brief." in prompt for prompt in planned + worded)
    assert "Done: move(meters=2)" in worded[0] and "<tool_call>" not in "".join(worded)
    assert history[2].content == tagged("move", meters=2) + "\n" + tagged("turn", side="left")


def test_a_number_out_of_range_is_refused_and_the_answer_says_so(model, plans, robot):
    plans('turn(side="left")\nmove(meters=20)')
    reply = asked(model, robot.move, robot.turn, chat_template="chat-ml").generate().wait()
    assert robot.log == [("turn", "left")] and reply.finish_reason == "stop"
    assert reply.text.startswith('Done: turn(side="left")\nFailed: move(meters=20).') and "equal to 5" in reply.text


def test_a_plan_that_loops_is_ended_at_its_first_repeat():
    there, back = ToolCall("move", {"meters": 1}), ToolCall("move", {"meters": -1})
    assert without_loop([there, back] * 5, limit=8) == [there, back]
    assert without_loop([there, back] * 2, limit=8) == [there, back] * 2


class Point(pydantic.BaseModel):
    x: int
    y: int = 0


def goto(to: Point | None = None, say: str = "", quiet: bool = False, via: tuple[int, ...] = ()):
    """Goes.

    Args:
        say: What to say.
    """


GOTO = Tool(goto).openai["function"]
ARGUMENTS = st.fixed_dictionaries(
    {},
    optional={
        "to": st.fixed_dictionaries({"x": st.integers(-9, 9)}),
        "say": st.text(st.characters(codec="utf-8", exclude_categories=["Cc"]) | st.sampled_from('\n")\\'), max_size=6),
        "quiet": st.booleans(),
        "via": st.lists(st.integers(0, 99), max_size=2),
    },
).map(lambda given: {name: given[name] for name in ("to", "say", "quiet", "via") if name in given})


@given(st.lists(ARGUMENTS, min_size=1, max_size=2))
def test_every_valid_call_fits_the_grammar_and_is_read_back(arguments):
    calls = [ToolCall("goto", each) for each in arguments]
    for call in calls:
        jsonschema.validate(call.arguments, GOTO["parameters"])
        assert matches(Lark(f"reply: {call_rule([GOTO], bounded=True)}"), call_text(call))
    assert read_plan("\n".join(map(call_text, calls))).calls == calls


@pytest.mark.parametrize("text", ["goto(speed=1)", "goto(quiet=1)", 'goto(to={"z": 1})', 'goto(, say="")', "fly()"])
def test_the_grammar_has_no_other_calls(text):
    assert not matches(Lark(f"reply: {call_rule([GOTO], bounded=False)}"), text)


def test_a_signature_shows_types_defaults_and_notes():
    arguments = 'to: {"x": int, "y": int} | None = None, say: str = "", quiet: bool = False, via: list[int] = []'
    assert signature(GOTO) == f"- Goes. say: What to say. -> goto({arguments})"


def test_a_real_model_carries_out_an_order_once_and_answers_in_words(robot):
    @bot_function
    def set_light(on: bool):
        """Switches the headlight on or off."""
        robot.log.append(("light", on))

    with NanoLLM("HuggingFaceTB/SmolLM2-360M-Instruct", max_context_len=1024) as real:
        for order, wanted, word in [
            ("Move forward 2 meters", [("move", 2)], "2"),
            ("Turn right.", [("turn", "right")], "right"),
            ("What is the capital of France?", [], "Paris"),
        ]:
            robot.log.clear()
            history = ChatHistory(real, tools=[robot.move, robot.turn, set_light])
            history.append("user", order)
            assert word in history.generate(streaming=False) and robot.log == wanted


def test_a_real_model_does_not_deny_the_calls_that_it_made():
    def move(meters: float) -> str:
        """Moves the robot forward, or backward if negative."""
        return "ok"

    def turn(degrees: int) -> str:
        """Turns the robot left."""
        return "ok"

    with NanoLLM("HuggingFaceTB/SmolLM2-360M-Instruct", max_context_len=1024) as real:
        history = ChatHistory(real, tools=[move, turn])
        history.append("user", "Turn left 90 degrees, then move 1.5 meters.")
        reply = history.generate().wait()
    assert [call["name"] for call in reply.tool_calls] == ["turn", "move"]
    assert "90" in reply.text and "1.5" in reply.text and "not" not in reply.text.split()
