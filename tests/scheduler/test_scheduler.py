import gc
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest

from nano import NanoError, NanoLLM
from nano.decoding.options import Options
from nano.scheduler.job import Priority
from tests.support.commands import python
from tests.support.oracle import random_tokens

LONG = {"max_new_tokens": 100, "min_new_tokens": 100}


class Gate:
    """A function that holds a reply, and with it the scheduler, until it is opened."""

    def __init__(self):
        self.reached, self.open = threading.Event(), threading.Event()

    def __call__(self, text):
        self.reached.set()
        assert self.open.wait(30)


def test_requests_at_once_equal_requests_in_turn(tiny_folder):
    """Together they need several times the cache, and they share prefixes that end inside pages."""
    prompts = [random_tokens(21) + random_tokens(30 * number, seed=number) for number in range(12)]
    with NanoLLM(tiny_folder) as crowded, NanoLLM(tiny_folder) as quiet, ThreadPoolExecutor(12) as threads:
        found = list(threads.map(lambda prompt: crowded.generate(prompt, **LONG).wait().tokens, prompts))
        assert found == [quiet.generate(prompt, **LONG).wait().tokens for prompt in prompts]


def test_replies_share_steps(tiny, monkeypatch):
    engine, sizes, gate = tiny.backend.scheduler.engine, [], Gate()
    step = engine.step
    monkeypatch.setattr(engine, "step", lambda chunks: sizes.append(len(chunks)) or step(chunks))
    tiny.generate("a", max_new_tokens=9, functions=[gate])
    gate.reached.wait(30)
    responses = [tiny.generate([token], **LONG) for token in (20, 21, 22)]
    gate.open.set()
    assert [len(response.wait().tokens) for response in responses] == [100] * 3
    assert sizes.count(3) > 80


@pytest.mark.parametrize("error", [KeyError("oops"), SystemExit(1)])
def test_a_failed_request_reaches_its_reader_and_harms_nobody(tiny, error):
    def fail(text):
        raise error

    first = tiny.generate("the cat", **LONG).wait()
    failing = tiny.generate("more", kv_cache=first.kv_cache, functions=[fail], min_new_tokens=9)
    with pytest.raises(type(error)):
        list(failing)
    assert failing.finish_reason == "error"
    assert len(first.kv_cache) == len(tiny.tokenize("the cat")[0]) + 100
    assert tiny.generate("the cat", **LONG).wait().tokens == first.tokens


def test_an_engine_error_does_not_stop_the_next_request(tiny, monkeypatch):
    expected = tiny.generate("the cat", streaming=False)
    with monkeypatch.context() as patch, pytest.raises(ZeroDivisionError):
        patch.setattr(tiny.backend.scheduler.engine, "step", lambda chunks: 1 / 0)
        tiny.generate("the cat", streaming=False)
    assert tiny.generate("the cat", streaming=False) == expected


def test_the_queue_is_bounded_and_a_waiting_request_can_be_stopped(tiny):
    gate = Gate()
    tiny.generate("a", min_new_tokens=9, functions=[gate])
    gate.reached.wait(30)
    waiting = [tiny.generate("b", max_new_tokens=2) for _ in range(64)]
    with pytest.raises(NanoError, match="64 requests are already waiting"):
        tiny.generate("c")
    waiting[-1].stop()
    gate.open.set()
    assert (waiting[-1].wait().finish_reason, waiting[-1].tokens) == ("cancelled", [])
    assert all(response.wait().tokens for response in waiting[:-1])


def test_a_function_that_uses_its_own_model_gets_an_error_not_a_deadlock(tiny):
    with pytest.raises(NanoError, match="wait for itself"):
        tiny.generate("a", min_new_tokens=9, functions=[lambda text: tiny.generate("b", streaming=False)]).wait(30)


def test_closing_ends_replies_and_refuses_new_ones(tiny):
    response = tiny.generate("a", **LONG, functions=[lambda text: tiny.close()])
    with pytest.raises(NanoError, match="closed"):
        response.wait(30)
    with pytest.raises(NanoError, match="closed"):
        tiny.generate("a")


def test_a_dropped_model_frees_its_thread(tiny_folder):
    model = NanoLLM(tiny_folder)
    thread = model.backend.scheduler._thread
    model.generate("a", streaming=False)
    del model
    gc.collect()
    thread.join(30)
    assert not thread.is_alive()


def test_a_program_may_exit_in_the_middle_of_a_reply(tiny_folder):
    script = "import nano, sys; next(nano.NanoLLM(sys.argv[1]).generate('a', max_new_tokens=600, min_new_tokens=600))"
    result = python("-c", script, tiny_folder)
    assert (result.returncode, result.stderr) == (0, "")


FORKING_PROGRAM = """
import nano, os, sys
model = nano.NanoLLM(sys.argv[1])
expected = model.generate("a", streaming=False)
if os.fork():
    os.wait()
    print(model.generate("a", streaming=False) == expected)
else:
    try:
        model.generate("a")
    except nano.NanoError as error:
        print(error)
    model.close()
"""


def test_a_forked_child_gets_an_error_and_leaves_its_parents_model_working(tiny_folder):
    result = python("-c", FORKING_PROGRAM, tiny_folder)
    in_child, in_parent = result.stdout.splitlines()
    assert "after a fork" in in_child and in_parent == "True"


def test_an_engine_that_keeps_failing_is_reported_until_it_works(tiny, monkeypatch):
    scheduler, reports = tiny.backend.scheduler, []
    tiny.generate("the cat", streaming=False)
    with monkeypatch.context() as patch:
        patch.setattr(scheduler.engine, "step", lambda chunks: 1 / 0)
        for _ in range(3):
            with pytest.raises(ZeroDivisionError):
                tiny.generate("the cat", streaming=False)
            reports.append(scheduler.breakdown)
    tiny.generate("the cat", streaming=False)
    assert [*reports, scheduler.breakdown] == [None, None, "division by zero", None]


def test_low_priority_requests_take_neither_the_queue_nor_the_seats_of_others(tiny):
    backend, gate, options = tiny.backend, Gate(), Options.parse(LONG)
    tiny.generate("a", min_new_tokens=9, max_new_tokens=9, functions=[gate])
    assert gate.reached.wait(30)
    crowd = [backend.reply(tiny, None, backend.rows("b"), options, priority=Priority.LOW) for _ in range(64)]
    ended_before = []
    urgent = tiny.generate(
        "c",
        min_new_tokens=2,
        max_new_tokens=2,
        functions=[lambda _: ended_before.append(sum(r.stopped for r in crowd))],
    )
    gate.open.set()
    urgent.wait()
    for reply in crowd:
        reply.stop()
    assert ended_before[0] == 0 and all(reply.join(30) for reply in crowd)
