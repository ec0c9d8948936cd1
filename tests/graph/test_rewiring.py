"""Nodes and edges come and go while a graph runs."""

import gc
import random
import threading
import time
import weakref
from collections import Counter

import av
import numpy as np
import pytest

from nano import Agent, NanoError, Plugin
from nano.graph import Graph, control
from nano.graph.edge import CAPACITY
from nano.graph.runner import Runner
from nano.graph.topology import Topology
from nano_plugins import VideoOutput
from nano_vision.frame import Frame
from tests.support.graphs import Broken, Pass, Sends, Stalled, drops, until


def test_a_live_connect_that_fails_changes_nothing_and_can_be_tried_again():
    source, sink, broken, behind = Pass(), Pass(), Broken(), Pass()
    agent = Agent(source.connect(sink)).start()
    first = Pass().connect(behind).connect(broken.connect(sink))
    with pytest.raises(OSError, match="no such device"):
        source.connect(first)
    source("one")
    assert agent.wait(30) and sink.seen == ["one"] and agent.plugins == [source, sink]
    assert first.calls == behind.calls == ["open", "close"] and sink.calls == ["open"]
    broken.is_broken = False
    source.connect(first)("two")
    assert agent.wait(30) and sink.seen == ["one", "two", "two"]
    agent.stop()


def test_a_source_that_cannot_open_leaves_a_running_graph_as_it_was():
    graph, sink = Graph(), Pass()
    graph.add(sink)
    graph.start()
    with pytest.raises(OSError):
        graph.connect(Broken(inputs=0), sink)
    assert (graph.nodes, graph.edges) == ([sink], []) and not sink.stopping.is_set()
    graph.connect(Sends(range(100)), sink)
    assert graph.wait(30) and sink.seen == list(range(100))
    graph.stop()


def test_a_graph_that_cannot_start_is_stopped():
    first = Pass()
    with pytest.raises(OSError):
        Agent(first.connect(Broken())).start()
    assert first.calls == ["open", "close"] and first.stopping.is_set()


@pytest.mark.parametrize("stop", [lambda agent: agent.stop(), lambda agent: agent.pipeline[0].stop()])
def test_a_disconnected_recording_is_finished_when_its_graph_stops(tmp_path, stop):
    source, recorder = Pass(), VideoOutput(str(tmp_path / "a.mp4"))
    middle = Pass().connect(recorder)
    agent = Agent(source.connect(middle)).start()
    for number in range(25):
        source(Frame(np.full((48, 64, 3), number * 9, np.uint8), "camera", number, number / 25))
    assert agent.wait(30)
    source.disconnect(middle)
    stop(agent)
    with av.open(recorder.path) as video:
        assert len(list(video.decode(video=0))) == 25 and recorder.runner.finished


def test_a_plugin_that_moved_to_another_agent_outlasts_the_first():
    old, new, sink = Pass(), Pass(), Pass()
    first, second = Agent(old.connect(sink)).start(), Agent(new).start()
    old.disconnect(sink)
    new.connect(sink)
    first.stop()
    new("still here")
    assert second.wait(30) and sink.seen == ["still here"]
    second.stop()
    assert sink.calls == ["open", "close"]


def test_an_edge_named_twice_is_one_edge_and_may_change_its_policy():
    source, sink, heard = Pass(), Pass(), []
    source.connect(sink, policy="block").connect(sink).connect(heard.append).connect(heard.append)
    agent = Agent(source).start()
    source("once")
    assert agent.wait(30) and sink.seen == heard == ["once"] and agent.graph.edges[0] == (source, 0, sink, "block")
    source.connect(sink, policy="latest")
    assert [edge.policy for edge in agent.graph.edges] == ["latest", "auto"]
    agent.stop()


def test_removing_a_node_frees_its_sender_and_spares_its_receivers():
    source, middle, sink = Sends(range(100)), Stalled(), Pass()
    agent = Agent(source.connect(middle.connect(sink))).start()
    until(lambda: source.runner.outputs == CAPACITY + 2)
    agent.graph.remove(middle)
    assert agent.wait(30) and middle.runner.finished and drops(middle) == {"disconnected": CAPACITY + 1}
    assert agent.plugins == [source, sink] and sink.calls == ["open"]
    with pytest.raises(NanoError, match="not in this graph"):
        agent.graph.remove(middle)
    agent.stop()
    assert sink.calls == ["open", "close"]


def test_a_plugin_on_its_senders_thread_is_not_closed_under_its_own_call():
    class Slow(Pass):
        def process(self, input):
            entered.set()
            release.wait(30)
            self.calls.append("done")

    entered, release, slow = threading.Event(), threading.Event(), Slow(threaded=False)
    agent = Agent(Sends([1]).connect(slow)).start()
    assert entered.wait(30)
    agent.graph.remove(slow, timeout=0)
    assert slow.calls == ["open"]
    release.set()
    assert agent.wait(30) and slow.calls == ["open", "done", "close"]
    agent.stop()


@pytest.mark.parametrize("joins_by", ["connect", "add"])
def test_a_stop_while_a_new_node_is_opening_closes_that_too(joins_by):
    class Late(Pass):
        def open(self):
            agent.stop()
            super().open()

    source, late = Pass(), Late()
    agent = Agent(source).start()
    (source.connect if joins_by == "connect" else agent.graph.add)(late)
    assert late.calls == ["open", "close"] and late.runner.finished


def test_functions_that_come_and_go_are_not_kept():
    class Listener:
        def __call__(self, input):
            pass

    source, listener = Pass(), Listener()
    agent = Agent(source).start()
    source.connect(listener).disconnect(listener)
    gone = weakref.ref(listener)
    del listener
    gc.collect()
    assert gone() is None and agent.graph.nodes == [source]
    agent.stop()


class Witness(Plugin):
    """Records its life and its inputs. A message is the path that it has taken, so each copy of it is distinct."""

    def __init__(self, rank, threaded, is_broken):
        super().__init__(f"n{rank}", threaded=threaded)
        self.rank, self.is_broken = rank, is_broken
        self.opened = self.closed = 0
        self.seen, self.seen_while_closed = [], []

    def open(self):
        if self.is_broken:
            raise OSError("no such device")
        self.opened += 1

    def close(self):
        self.closed += 1

    def process(self, path):
        self.seen.append(path)
        time.sleep(0)
        if self.opened != self.closed + 1:
            self.seen_while_closed.append(path)
        return (*path, self)


class Traffic(Plugin):
    """Sends numbered messages without a pause for as long as `flowing` is set."""

    rank = -1

    def __init__(self):
        super().__init__(inputs=0)
        self.flowing = threading.Event()

    def run(self):
        number = 0
        while self.flowing.is_set() and not self.stopping.wait(0.0002):
            self.output((number,))
            number += 1


def rewire_at_random(seed, steps=120):
    """Checks a graph against a model of it: a set of nodes and a set of edges."""
    choose = random.Random(seed)
    source = Traffic()
    source.flowing.set()
    agent = Agent(source).start()
    graph, made = agent.graph, []
    nodes, edges = [source], set()

    def make():
        made.append(Witness(choose.random(), choose.random() < 0.7, is_broken=choose.random() < 0.2))
        return made[-1]

    def connect(sender, receiver):
        through_graph = choose.random() < 0.5
        graph.connect(sender, receiver) if through_graph else sender.connect(receiver)
        edges.add((sender, receiver))

    try:
        for _ in range(steps):
            action = choose.choice(["add", "attach", "attach", "connect", "connect", "repeat", "disconnect", "remove"])
            in_order = sorted(edges, key=lambda edge: (edge[0].rank, edge[1].rank))
            if action in ("add", "attach") and len(nodes) < 8:
                node = make()
                try:
                    if action == "add":
                        graph.add(node)
                    else:
                        connect(choose.choice([each for each in nodes if each.rank < node.rank]), node)
                    nodes.append(node)
                except OSError:
                    assert node.is_broken
            elif action == "connect" and len(nodes) > 1:
                connect(*sorted(choose.sample(nodes, 2), key=lambda node: node.rank))  # The ranks rule out cycles.
            elif action == "repeat" and edges:
                connect(*choose.choice(in_order))
            elif action == "disconnect" and edges:
                sender, receiver = choose.choice(in_order)
                graph.disconnect(sender, receiver) if choose.random() < 0.5 else sender.disconnect(receiver)
                edges.remove((sender, receiver))
            elif action == "remove" and len(nodes) > 1:
                node = nodes.pop(choose.randrange(1, len(nodes)))
                graph.remove(node, timeout=30)
                edges = {edge for edge in edges if node not in edge}
                assert node.closed == 1, "A removed node was left open."
            assert Counter(graph.nodes) == Counter(nodes), "A node was lost."
            assert not any(node.stopping.is_set() for node in nodes), "A healthy node was stopped."
            time.sleep(0.001)

        source.flowing.clear()
        assert agent.wait(30)
        source.output(("last",))
        assert agent.wait(30)
    finally:
        agent.stop(30)

    def paths(path, sender):
        for receiver in (receiver for start, receiver in edges if start is sender):
            yield receiver, path
            yield from paths((*path, receiver), receiver)

    delivered = Counter((node, path) for node in made for path in node.seen)
    assert max(delivered.values(), default=1) == 1, "A message was handed over twice."
    assert {each for each in delivered if each[1][0] == "last"} == set(paths(("last",), source)), "An edge was lost."
    assert all(node.opened == node.closed <= 1 for node in made), "A node was left open."
    assert not any(node.seen_while_closed or node.runner.errors for node in made), "A closed node got a message."
    assert not any(node.runner.inbox.reader and node.runner.inbox.reader.is_alive() for node in made)
    for node in made:
        assert node.runner.inbox.received == len(node.seen) + sum(drops(node).values()), "A drop was not counted."
    return len(delivered)


def test_a_graph_that_is_rewired_at_random_loses_and_repeats_nothing():
    assert sum(map(rewire_at_random, range(12))) > 500


def doubles_edges(monkeypatch):
    try_to_connect = control._try_to_connect

    def planted(*arguments):
        with monkeypatch.context() as patch:
            patch.setattr(control, "find_connection", lambda *_: None)
            return try_to_connect(*arguments)

    monkeypatch.setattr(control, "_try_to_connect", planted)


def forgets_disconnected_nodes(monkeypatch):
    monkeypatch.setattr("nano.graph.agent.dependents", lambda plugins: plugins)


def stops_all_when_one_cannot_open(monkeypatch):
    connect = control.connect

    def planted(sender, *arguments):
        try:
            connect(sender, *arguments)
        except OSError:
            sender.stop()
            raise

    monkeypatch.setattr(control, "connect", planted)


def never_closes_inline_nodes(monkeypatch):
    monkeypatch.setattr(Runner, "close_if_unused", lambda self: None)


def forgets_running_nodes(monkeypatch):
    def planted(self):
        for node in [node for node in self.connections if node.input_names and not self.senders(node)]:
            self.remove_node(node)

    monkeypatch.setattr(Topology, "forget_stopped", planted)


@pytest.mark.parametrize(
    ("plant", "finding"),
    [
        (doubles_edges, "handed over twice"),
        (forgets_disconnected_nodes, "left open"),
        (stops_all_when_one_cannot_open, "healthy node was stopped"),
        (never_closes_inline_nodes, "left open"),
        (forgets_running_nodes, "node was lost"),
    ],
)
def test_planted_bugs_fail_the_random_rewiring(monkeypatch, plant, finding):
    plant(monkeypatch)
    with pytest.raises(AssertionError, match=finding):
        for seed in range(12):
            rewire_at_random(seed)
