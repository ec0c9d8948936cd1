import json
import os
import queue
import signal
import subprocess
import sys
import time
from contextlib import contextmanager

import pytest

from nano import Agent, NanoError
from nano.graph.file import GraphFile
from nano_plugins import MqttOutput, MqttPrompt
from nano_plugins.nodes import outbox
from nano_plugins.nodes.mqtt import link
from nano_plugins.nodes.mqtt import output as output_module
from tests.support.appliance import eventually
from tests.support.mosquitto import PASSWORD, USER, Mosquitto
from tests.support.peers import Peer, trickle
from tests.support.tools import require_program


@pytest.fixture
def broker(tmp_path, caplog):
    with Mosquitto(tmp_path, "max_packet_size 200000") as running:
        yield running
    assert "s3cret" not in "".join(record.getMessage() for record in caplog.get_records("call"))


@contextmanager
def running(node):
    agent = Agent(node).start()
    try:
        yield agent
    finally:
        agent.stop()


def numbers(listener, count):
    return [json.loads(listener.next().payload)["n"] for _ in range(count)]


def test_the_newest_events_outlast_a_killed_broker(broker, caplog):
    node = MqttOutput(**broker.login, topic="door/events", buffer=5)
    with broker.listener("door/events"):
        pass
    broker.restart_gently()
    with running(node) as agent:
        with broker.listener("door/events") as listener:
            eventually(lambda: node._link.connected)
            for n in range(40):  # more than the buffer holds, and none is lost
                node({"n": n})
            assert numbers(listener, 40) == list(range(40))
        eventually(lambda: not node._link.outbox)
        broker.kill()
        eventually(lambda: node.runner.problem)
        for n in range(40, 43):
            node({"n": n})
        assert agent.wait(10) and broker.url in node.runner.problem and not node.runner.errors
        for n in range(43, 50):
            node({"n": n})
        assert agent.wait(10) and caplog.text.count("The oldest are now lost") == 1
        with broker.start().listener("door/events") as listener:
            assert numbers(listener, 5) == list(range(45, 50))
        assert node.runner.problem is None


def test_an_event_that_was_sent_but_not_confirmed_is_sent_again(broker):
    node = MqttOutput(**broker.login, topic="door/events", retain=True)
    with running(node):
        eventually(lambda: node._link.connected)
        broker.process.send_signal(signal.SIGSTOP)
        node({"n": 1})
        eventually(lambda: node._link._sent)
        broker.kill()
        broker.start()
        eventually(lambda: not node._link.outbox)
    with broker.listener("door/events") as latecomer:
        assert numbers(latecomer, 1) == [1]


def test_a_frozen_broker_is_reported_holds_nothing_up_and_gets_the_newest_events_when_it_thaws(broker, monkeypatch):
    monkeypatch.setattr(link, "ANSWER_SECONDS", 1)
    monkeypatch.setattr(link, "KEEPALIVE_SECONDS", 600)
    node = MqttOutput(**broker.login, topic="door/events", buffer=5)
    with broker.listener("door/events") as listener, running(node):
        eventually(lambda: node._link.connected)
        broker.process.send_signal(signal.SIGSTOP)
        eventually(lambda: not node.runner.problem)
        for n in range(50):
            node({"n": n})
        eventually(lambda: node.runner.inputs == 50 and "did not answer within 1 s" in (node.runner.problem or ""))
        eventually(lambda: node.runner.inbox.drops == {"the buffer is full": 45})
        broker.process.send_signal(signal.SIGCONT)
        while (first := numbers(listener, 1)[0]) == 0:  # It was on its way when the broker froze.
            pass
        assert [first, *numbers(listener, 49 - first)] == list(range(first, 50)) and first <= 46
        eventually(lambda: not node.runner.problem)


@pytest.mark.parametrize(
    ("start", "problem"),
    [
        (b"\x20\xff\x7f", "did not answer within"),  # the start of a long CONNACK
        (b"\x20\x03\0\0\0\x40\xff\x7f", "did not answer within"),  # a CONNACK, and the start of a long PUBACK
        (b"\x20\xff\xff\xff\x7f", "a packet of over 4 MB"),
    ],
)
def test_a_broker_that_trickles_is_given_up(start, problem, monkeypatch, caplog):
    monkeypatch.setattr(link, "ANSWER_SECONDS", 0.3)
    monkeypatch.setattr(outbox, "FLUSH_SECONDS", 0)
    with Peer(trickle(start)) as peer, running(node := MqttOutput(f"mqtt://127.0.0.1:{peer.port}", "door")):
        node("Hello")
        eventually(lambda: problem in caplog.text)


def test_the_status_is_offline_after_a_kill_and_after_a_stop(broker):
    parameters = broker.login | {"topic": "door/events", "status_topic": "door/status"}
    script = f"import nano_plugins; nano_plugins.MqttOutput(**{parameters}).start(); input()"
    with broker.listener("door/status") as listener:
        with subprocess.Popen([sys.executable, "-c", script], stdin=subprocess.PIPE) as board:
            assert listener.next().payload == b"online"
            board.kill()
        assert listener.next().payload == b"offline"
        with running(MqttOutput(**parameters)):
            assert listener.next().payload == b"online"
        assert listener.next().payload == b"offline"
    with broker.listener("door/+") as latecomer:
        assert latecomer.next().payload == b"offline"


def test_prompts_come_again_after_a_restart_and_old_or_bad_ones_do_not(broker, caplog):
    heard, node = queue.Queue(), MqttPrompt(**broker.login, topic="door/ask/+")
    node.add(lambda text, source: heard.put((source, text)))

    def say(*payloads, retain=False):
        with broker.listener("door/other") as client:
            for payload in payloads:
                client.publish("door/ask/me", payload, qos=1, retain=retain).wait_for_publish(10)

    say("Old", retain=True)
    broker.restart_gently()
    broker.kill()
    with running(node):
        for _ in range(2):
            eventually(lambda: node.runner.problem)
            broker.start()
            eventually(lambda: not node.runner.problem)
            say(b"\xff\xfeH\0", " ", "x" * 100_001, "\ufeffÇa va?\r\n")
            assert heard.get(timeout=10) == ("door/ask/me", "Ça va?") and heard.empty()
            broker.kill()
    assert "not UTF-8" in caplog.text and "over 100,000 bytes" in caplog.text


def test_what_a_broker_refuses_is_reported_and_holds_nothing_up(broker, caplog, monkeypatch):
    monkeypatch.setattr(outbox, "FLUSH_SECONDS", 0.1)
    monkeypatch.setattr(output_module, "_MOST_SENDS", 2)
    with broker.listener("door/events") as listener, running(node := MqttOutput(**broker.login, topic="door/events")):
        node("x" * 200_000), node({(1, 2): 3}), node({"n": 1})
        assert numbers(listener, 1) == [1]
    assert "hangs up on an event" in caplog.text and "cannot be written as JSON" in caplog.text
    with running(node := MqttOutput(**broker.login, topic="vault/events")):
        node("Hello")
        eventually(lambda: "refused a message to vault/events: Not authorized" in caplog.text)
    with running(node := MqttOutput(broker.url, "door/events", USER, "wrong s3cret")) as agent:
        node("Hello")
        assert agent.wait(10) and "Check username and password" in eventually(lambda: node.runner.problem)
    assert "not delivered" in node.runner.problem


def test_attempts_to_connect_leave_no_sockets_behind(broker, monkeypatch):
    monkeypatch.setattr("nano.backoff.Backoff.next_pause", lambda self: attempts.append(1) or 0)
    attempts, before = [], len(os.listdir("/proc/self/fd"))  # noqa: PTH208
    with running(MqttPrompt(broker.url, "door/ask")):
        eventually(lambda: len(attempts) > 30)
        assert len(os.listdir("/proc/self/fd")) < before + 10  # noqa: PTH208


def test_tls_trusts_only_the_given_authority(tmp_path):
    key, certificate = tmp_path / "key.pem", tmp_path / "cert.pem"
    command = "req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -subj /CN=hub"
    command += f" -addext subjectAltName=IP:127.0.0.1 -keyout {key} -out {certificate}"
    subprocess.run([require_program("openssl"), *command.split()], check=True, capture_output=True)
    (tmp_path / "from-windows.pem").write_text(certificate.read_text(), encoding="utf-16", newline="\r\n")
    with Mosquitto(tmp_path, f"certfile {certificate}", f"keyfile {key}") as broker:
        parameters = (f"MQTTS://127.0.0.1:{broker.port}", "door/events", USER, PASSWORD)
        with running(node := MqttOutput(*parameters)):
            assert "certificate verify failed" in eventually(lambda: node.runner.problem)
        trusting = MqttOutput(*parameters, ca_file=str(tmp_path / "from-windows.pem"))
        with broker.listener("door/events", certificate) as listener, running(trusting):
            trusting({"n": 7})
            assert numbers(listener, 1) == [7]


def test_a_stop_does_not_wait_for_a_broker_that_hangs(broker, caplog):
    broker.process.send_signal(signal.SIGSTOP)
    with running(MqttPrompt(**broker.login, topic="door/ask")):
        time.sleep(0.1)
    assert "left behind" not in caplog.text


@pytest.mark.parametrize(
    ("parameters", "message"),
    [
        ({"broker": "mqtt://me:s3cret@hub"}, "as username and password"),
        ({"broker": "mqtt://hub:s3cret"}, "mqtt://HOST"),
        ({"broker": "mqtt://hub?password=s3cret"}, "mqtt://HOST"),
        ({"broker": "hub"}, "mqtt://HOST"),
        ({"broker": "http://hub:1883"}, "mqtt://HOST"),
        ({"password": "s3cret"}, "needs a username"),
        ({"username": "me", "password": "s3cret\r"}, "line ending"),
        ({"ca_file": __file__}, "Start broker with mqtts"),
        ({"broker": "mqtts://hub", "ca_file": __file__}, "no certificate"),
        ({"topic": "door/#"}, "only for subscribing"),
        ({"status_topic": ""}, "one line of text"),
        ({"buffer": 0}, "at least 1"),
    ],
)
def test_mistakes(parameters, message):
    with pytest.raises(NanoError, match=message) as caught:
        MqttOutput(**{"broker": "mqtt://hub", "topic": "door"} | parameters)
    assert "s3cret" not in str(caught.value)


def test_a_browser_can_neither_see_nor_change_where_events_go(tmp_path):
    login = "broker: 'mqtt://hub', username: me, password: s3cret"
    (tmp_path / "graph.yaml").write_text(
        f"version: 1\nnodes:\n  ask: {{type: MqttPrompt, {login}, topic: 'a/#'}}\n"
        f"  say: {{type: MqttOutput, {login}, topic: b}}\nedges: [ask -> say]"
    )
    graph = GraphFile(tmp_path / "graph.yaml")
    for name, node in graph.nodes.items():
        assert node.settings() == {}
        with pytest.raises(NanoError, match="only in the graph file"):
            graph.tune(name, {"broker": "mqtt://other"})
