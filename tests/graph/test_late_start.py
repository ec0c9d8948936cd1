"""A live graph starts without the nodes that cannot open yet."""

import json
import threading

import pytest

from nano import Agent, NanoError, NanoLLM, Plugin
from nano.cli import main
from nano.errors import InputError, ModelError, RemoteError
from nano.graph.agent import allow_late_nodes
from nano.model.defaults import EARLIER_VISION_MODEL
from nano_plugins import ChatQuery, FrameQuery
from tests.support.graphs import Pass, Sends, drops, until
from tests.support.peers import Peer, trickle
from tests.support.remote import PretendServer, says


@pytest.fixture(autouse=True)
def short_waits(monkeypatch):
    monkeypatch.setattr("nano.backoff.FIRST_PAUSE", 0.01)
    monkeypatch.setattr("nano.backoff.LONGEST_PAUSE", 0.02)


def lenient(*roots):
    allow_late_nodes(agent := Agent(roots))
    return agent


def caused_by(cause):
    error = InputError("Cannot keep events there.")
    error.__context__ = cause
    return error


class Late(Pass):
    def __init__(self, error, **options):
        super().__init__(**options)
        self.error, self.attempts = error, 0

    def open(self):
        self.attempts += 1
        if self.error:
            raise self.error
        super().open()


@pytest.mark.parametrize("threaded", [True, False])
@pytest.mark.parametrize(
    "error", [OSError("no such device"), RemoteError("Away."), NanoError("ROS is down"), caused_by(PermissionError())]
)
def test_the_others_run_and_it_joins_them_without_old_inputs(error, threaded, caplog):
    first, late, other = Pass(), Late(error, threaded=threaded), Pass()
    agent = lenient(first.add(late).add(other)).start()
    for number in range(50):
        first(number)
    until(lambda: late.attempts > 2)
    assert agent.wait(30) and other.seen == list(range(50)) and drops(late) == {"not open yet": 50}
    assert str(error).rstrip(".") in late.runner.problem and caplog.text.count("It has not started") == 1
    late.error = None
    until(lambda: not late.runner.problem)
    first("new")
    assert agent.wait(30) and late.seen == ["new"]
    agent.stop()
    assert late.calls == ["open", "close"]


@pytest.mark.parametrize(
    "error", [InputError("Wrong."), ModelError("No such model."), TypeError(), caused_by(FileNotFoundError())]
)
def test_a_mistake_still_fails_at_once(error):
    first = Pass()
    with pytest.raises(type(error)):
        lenient(first.add(Late(error))).start()
    assert first.calls == ["open", "close"]


def test_a_run_waits_for_a_source_that_is_late():
    class Camera(Sends):
        attempts = 0

        def open(self):
            self.attempts += 1
            if self.attempts < 10:
                raise OSError("no such device")

    sink = Pass()
    assert not lenient(Camera([1, 2]).add(sink)).run(60).failed and sink.seen == [1, 2]


@pytest.mark.parametrize(
    ("fault", "problem"),
    [("refused", "cannot be reached"), ("silent", "does not answer"), ("trickle", "does not answer"), ("500", "500")],
)
def test_an_absent_server_delays_neither_a_start_nor_a_stop(fault, problem, monkeypatch, caplog):
    monkeypatch.setattr("nano.model.loaders.remote.FIRST_CHECK_SECONDS", 0.3 if "answer" in problem else 30)
    with Peer(listening=fault != "refused") as peer:
        faults = {
            "trickle": trickle(b"HTTP/1.1 200 OK\r\nA: "),
            "500": trickle(b"HTTP/1.1 500 No\r\nContent-Length: 1\r\n\r\n"),
        }
        peer.behave = faults.get(fault, peer.silent)
        chat = ChatQuery("model", load={"base_url": peer.url})
        agent = lenient(chat).start()
        assert problem in chat.runner.problem and peer.url in chat.runner.problem
        until(lambda: fault == "refused" or peer.connections > 1)
        agent.stop()
    assert "left behind" not in caplog.text


def test_the_earlier_default_still_stands_in_on_a_server():
    with PretendServer() as remote:
        remote.card = {"id": EARLIER_VISION_MODEL}
        ask = FrameQuery("A cat?", load={"base_url": remote.url})
        agent = lenient(ask).start()
        assert ask.runner.running and not ask.runner.problem
        agent.stop()
        ask.model.close()


def test_a_python_program_still_gets_the_error():
    with Peer(listening=False) as peer:
        with pytest.raises(RemoteError, match="cannot be reached"):
            NanoLLM.from_pretrained("model", base_url=peer.url)
        with pytest.raises(RemoteError, match="cannot be reached"):
            Agent(ChatQuery("model", load={"base_url": peer.url})).start()


class Asker(Plugin):
    """A live source, which asks until the graph has an answer."""

    answered = threading.Event()

    def __init__(self):
        super().__init__(inputs=0)

    def run(self):
        while not self.answered.wait(0.05):
            self.output("Hello")


class Listener(Plugin):
    def process(self, input):
        Asker.answered.set()


def write_graph(path, source, url):
    chat = {"type": "ChatQuery", "model": "model", "load": {"base_url": url}}
    nodes = {"ask": source, "chat": chat, "listen": {"type": f"{__name__}:Listener"}}
    path.write_text(json.dumps({"version": 1, "nodes": nodes, "edges": ["ask -> chat.final -> listen"]}))
    return str(path)


def test_run_waits_for_a_server_only_if_the_graph_is_live(tmp_path, capfd, cat_file):
    with PretendServer() as remote:
        remote.card = {"id": "other"}
        photo = {"type": "VideoSource", "video_input": str(cat_file)}
        assert main(["run", write_graph(tmp_path / "finite.json", photo, remote.url)]) == 1
        assert "Error: The server" in capfd.readouterr().err

        def load_the_model():
            asked = len(remote.headers)
            until(lambda: len(remote.headers) > asked + 2)
            remote.card = {"id": "model"}

        remote.answers += [says("Hi")] * 1000
        threading.Thread(target=load_the_model, daemon=True).start()
        main(["run", write_graph(tmp_path / "live.json", {"type": f"{__name__}:Asker"}, remote.url)])
    log = capfd.readouterr().err
    assert log.count("has no model model") == 1 and "chat works again" in log and "Error:" not in log
