"""A sink whose peer stalls says so, and holds up nothing else."""

import gc
import json
import logging
import socket
import subprocess
import sys
import threading
import weakref
from contextlib import closing, contextmanager

import pytest

from nano import Agent, NanoError, Pipeline
from nano.device import plan
from nano_plugins import EventLog, Webhook
from nano_plugins.nodes import outbox
from tests.support.graphs import Pass, Sends, about, drops, frame, until
from tests.support.peers import Peer, trickle
from tests.support.servers import serve


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr(outbox, "FLUSH_SECONDS", 0.05)
    monkeypatch.setattr("nano.backoff.FIRST_PAUSE", 0.01)
    monkeypatch.setattr("nano.backoff.LONGEST_PAUSE", 0.02)


@contextmanager
def running(*chain):
    agent = Agent(Pipeline(chain)).start()
    try:
        yield agent
    finally:
        agent.stop()


def numbers(peer):
    return [event["n"] for event in peer.events]


@pytest.mark.parametrize(
    ("scheme", "behave", "size"),
    [
        ("http", None, 1),
        ("http", None, 15_000_000),  # more than the sockets hold
        ("http", trickle(b"HTTP/1.1 200 OK\r\nX-Slow: "), 1),
        ("http", trickle(b"", b"HTTP/1.1 100 Continue\r\n\r\n"), 1),
        ("https", None, 1),
        ("https", trickle(b"\x16\x03\x03\x30\x00"), 1),  # the start of a long TLS record
    ],
)
def test_one_deadline_ends_an_attempt_wherever_it_stalls(scheme, behave, size):
    with Peer() as peer, pytest.raises(NanoError, match=r"timed out after 0\.2 s"):
        peer.behave = behave or peer.silent
        Webhook(f"{scheme}://127.0.0.1:{peer.port}", timeout=0.2, attempts=1).process("x" * size)


def test_a_program_that_opens_a_webhook_itself_has_each_event_delivered_or_raised():
    statuses = iter([200, 404])
    with serve(lambda path: (next(statuses), {}, b"")) as server, closing(Webhook(server.url)) as hook:
        hook.open()
        hook.process({"n": 0})
        assert len(server.bodies) == 1
        with pytest.raises(NanoError, match="status 404"):
            hook.process({"n": 1})


def test_an_endless_body_is_not_read():
    with Peer(trickle(b"HTTP/1.1 200 OK\r\n\r\n")) as peer:
        Webhook(peer.url, timeout=30, attempts=1).process({})
    assert peer.connections == 1


def test_a_stalled_look_up_is_reported_leaves_few_threads_and_sends_nothing_twice(monkeypatch):
    def look_up(*arguments):
        asked.append(1)
        resolver_is_back.wait()
        return real_look_up(*arguments)

    asked, resolver_is_back, real_look_up = [], threading.Event(), socket.getaddrinfo
    monkeypatch.setattr(socket, "getaddrinfo", look_up)
    with Peer() as peer, running(hook := Webhook(peer.url, timeout=0.02, attempts=4)) as agent:
        hook({"n": 1})
        until(lambda: hook.runner.problem)
        assert agent.wait(30) and "timed out" in hook.runner.problem
        until(lambda: len(asked) >= 4)
        assert len(asked) == 4
        run, deadlines = hook._deadline.run, []
        hook._deadline.run = lambda work, seconds, cancel: deadlines.append(seconds) or run(work, seconds, cancel)
        hook.timeout = 30
        until(lambda: 30 in deadlines)
        resolver_is_back.set()
        until(lambda: not hook._courier.outbox)
    assert numbers(peer) == [1]


def test_a_stalled_webhook_holds_up_no_log_or_sibling_and_keeps_no_frame(tmp_path, caplog):
    ask = Pass(threaded=False)
    ask.process = lambda input: {"n": input.number}
    alive, log = weakref.WeakSet(), EventLog(str(tmp_path), snapshots=False)
    with Peer() as stalled, Peer() as healthy:
        stalled.behave = stalled.silent
        hook = Webhook(stalled.url, timeout=600)
        with running(ask, log.connect(hook), Webhook(healthy.url)):
            for number in range(40):
                alive.add(each := frame(number, live=number % 2 == 0))
                ask(each, **about(each))
            del each
            until(lambda: len(healthy.events) == 40 and hook.runner.inputs == 40)
            until(lambda: gc.collect() is not None and not alive)
    assert len(log.stored) == 40 and numbers(healthy) == list(range(40))
    assert drops(hook) == {"stopped": 40} and "left behind" not in caplog.text


def test_what_waited_for_an_absent_peer_arrives_in_order_and_the_outage_is_logged_once(monkeypatch, caplog):
    monkeypatch.setattr(outbox, "MOST_EVENTS", 10)
    caplog.set_level(logging.INFO)
    with Peer(listening=False) as peer, running(hook := Webhook(f"{peer.url}/s3cret")) as agent:
        hook({"n": 0})
        assert agent.wait(30) and "refused" in hook.runner.problem
        for n in range(1, 25):
            hook({"n": n})
        until(lambda: drops(hook) == {"the buffer is full": 15})
        peer.listen()
        until(lambda: "has caught up. Events lost: 15." in caplog.text)
        assert hook.runner.problem is None
    assert numbers(peer)[1:] == list(range(16, 25)) and len(peer.events) == 10
    assert [caplog.text.count(text) for text in ("Cannot deliver", "are now lost", "works again")] == [1, 1, 1]
    assert "s3cret" not in caplog.text


def test_the_queue_is_bounded_in_bytes_which_are_in_the_memory_plan(monkeypatch):
    def planned():
        return sum(share.size for share in plan.committed_shares() if "Webhook" in share.name)

    monkeypatch.setattr(outbox, "MOST_BYTES", 3_500_000)
    with Peer(listening=False) as peer, running(hook := Webhook(peer.url)):
        for n in range(10):
            hook({"n": n, "text": "x" * 1_000_000}, live=False)
        hook({"n": 10, "text": "x" * 4_000_000})
        until(lambda: drops(hook) == {"the buffer is full": 8})
        assert planned() == 3_000_000
        peer.listen()
        until(lambda: len(peer.events) == 3 and planned() == 0)
    assert numbers(peer)[1:] == [8, 9]


def test_a_finite_graph_delivers_everything_to_a_slow_peer(monkeypatch):
    monkeypatch.setattr(outbox, "MOST_EVENTS", 3)
    monkeypatch.setattr(outbox, "PATIENCE_SECONDS", 30)
    with Peer(seconds_per_event=0.01) as peer:
        agent = Agent(Sends({"n": n} for n in range(30)).connect(Webhook(peer.url))).run()
    assert numbers(peer) == list(range(30)) and not agent.failed


def test_a_full_queue_stops_waiting_for_a_peer_long_before_its_timeout(monkeypatch):
    monkeypatch.setattr(outbox, "MOST_EVENTS", 3)
    monkeypatch.setattr(outbox, "PATIENCE_SECONDS", 0.05)
    with Peer() as peer:
        peer.behave = peer.silent
        with running(Sends(range(100)), hook := Webhook(peer.url, timeout=600)):
            until(lambda: drops(hook) == {"the buffer is full": 97})


@pytest.mark.parametrize("listening", [False, True])
def test_a_finite_graph_ends_and_fails_when_its_peer_stays_away(listening):
    with Peer(listening=listening) as peer:
        peer.behave = peer.silent
        hook = Webhook(peer.url, timeout=0.05, attempts=2)
        assert Agent(Sends(range(500)).connect(hook)).run(60).failed
    assert sum(drops(hook).values()) == 500 and drops(hook)["stopped"] > 400


def test_an_event_reaches_the_peer_no_more_often_than_attempts():
    statuses = iter([500, 429, 503, 200, 404])
    with serve(lambda path: (next(statuses), {}, b"")) as server:
        hook = Webhook(server.url, attempts=2)
        assert Agent(Sends({"n": n} for n in range(3)).connect(hook)).run(60).failed
    assert [json.loads(body)["n"] for body in server.bodies] == [0, 0, 1, 1, 2]
    assert drops(hook) == {"status 429": 1, "status 404": 1}


def test_a_peer_that_echoes_the_request_gives_away_no_secret():
    with Peer(lambda connection: connection.sendall(connection.recv(65536))) as peer, pytest.raises(NanoError) as error:
        Webhook(f"{peer.url}/s3cret", attempts=1).process({})
    assert "illegal status line" in str(error.value) and "s3cret" not in str(error.value)


PRINTER = """
import sys
from nano import Agent
from nano_plugins import PrintStream, Webhook
from nano_plugins.nodes import sinks
from tests.support.graphs import Sends

sinks._STALLED_SECONDS = 0.05
source = Sends({"n": n, "text": "x" * 10_000} for n in range(60))
sys.exit(Agent(source.connect(PrintStream()).connect(Webhook(sys.argv[1]))).run().failed)
"""


def test_a_stalled_reader_of_stdout_holds_up_no_alarm_and_misses_no_line():
    pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
    with Peer() as peer, subprocess.Popen([sys.executable, "-c", PRINTER, peer.url], **pipes) as program:
        try:
            until(lambda: len(peer.events) == 60, 120)
            assert b"Nothing is reading stdout" in program.stderr.readline()
            assert [json.loads(line)["n"] for line in program.stdout] == list(range(60))
            assert program.wait(60) == 0
        finally:
            program.kill()
