import signal
import subprocess
import sys
import threading
import time

import pytest

from nano import Agent, NanoError, Pipeline, Plugin
from nano.graph.edge import CAPACITY
from tests.support.appliance import eventually


class Numbers(Plugin):
    def __init__(self, count, name=None):
        super().__init__(name, inputs=0)
        self.count, self.sent = count, 0

    def run(self):
        while self.sent < self.count and not self.stopping.is_set():
            self.output(self.sent, timestamp=self.sent + 0.5)
            self.sent += 1


class Apply(Plugin):
    def __init__(self, action, **options):
        super().__init__(**options)
        self.action = action

    def process(self, input):
        return self.action(input)


class Held(Plugin):
    """Stays in its first input until it is released."""

    def __init__(self, **options):
        super().__init__(**options)
        self.seen, self.entered, self.release = [], threading.Event(), threading.Event()

    def process(self, input, source):
        self.seen.append((source, input))
        self.entered.set()
        while not (self.release.wait(0.005) or self.interrupted):
            pass


def until(condition):
    deadline = time.monotonic() + 30
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.005)


def test_a_pipeline_runs_to_its_end_and_carries_its_origin():
    seen, threads = [], threading.active_count()
    chain = [
        Numbers(100, "camera"),
        Apply(lambda n: 2 * n),
        lambda n, source, timestamp: seen.append((n, source, timestamp)),
    ]
    Agent(Pipeline(chain)).run()
    assert seen == [(2 * n, "camera", n + 0.5) for n in range(100)]
    assert threading.active_count() <= threads


def test_channels_relay_and_inline_results():
    first, second = [], []
    plugin = Apply(str, outputs=["text", "other"], relay=True, threaded=False)
    assert plugin.add(first.append).add(second.append, "other") is plugin
    assert plugin(5) == "5"
    plugin.output("both", -1)
    plugin.disconnect(second.append, 1).output("nobody", "other")
    assert (first, second) == (["5", 5, "both"], ["both"])
    with pytest.raises(NanoError, match="Did you mean 'other'"):
        plugin.add(print, "otter")


def test_a_full_edge_holds_its_sender_back_and_loses_nothing():
    source, sink = Numbers(100), Held()
    agent = Agent(source.add(sink)).start()
    until(lambda: source.sent == CAPACITY + 1)
    assert not agent.wait(0.1) and source.sent == CAPACITY + 1
    sink.release.set()
    agent.run()
    assert [number for _, number in sink.seen] == list(range(100))


def test_drop_inputs_keeps_the_latest_of_each_sender():
    sink, sources = Held(drop_inputs=True).start(), [Numbers(1000, "busy"), Numbers(1, "quiet")]
    sink("first")
    sink.entered.wait(30)
    agent = Agent([source.add(sink) for source in sources]).start()
    until(lambda: all(source.runner.finished for source in sources))
    sink.release.set()
    agent.run()
    assert sorted(sink.seen[1:]) == [("busy", 999), ("quiet", 0)]


def test_senders_take_turns():
    sink, sources = Held(), [Numbers(10, "a"), Numbers(10, "b")]
    agent = Agent([source.add(sink) for source in sources]).start()
    until(lambda: all(source.runner.finished for source in sources))
    sink.release.set()
    agent.run()
    assert "".join(source for source, _ in sink.seen) in ("ab" * 10, "ba" * 10)


def test_a_plugin_that_fails_is_reported_and_restarted(caplog):
    events, seen = [], []

    class Flaky(Apply):
        def open(self):
            events.append("open")

        def close(self):
            events.append("close")

    Agent(Numbers(4).add(Flaky(lambda n: 6 // (n - 1)).add(seen.append).add(lambda n: {}[n]))).run()
    assert (seen, events) == ([-6, 6, 3], ["open", "close"] * 2)
    assert caplog.text.count("Flaky failed") == 1 and caplog.text.count("<lambda> failed") == 3


def test_a_cycle_can_be_interrupted_and_stopped():
    ping, pong = Apply(lambda n: n + 1), Held()
    agent = Agent(ping.add(pong.add(ping))).start()
    agent(1), agent(2)
    pong.entered.wait(30)
    until(lambda: ping.runner.inbox.idle)
    ping.interrupt()
    assert agent.wait(0) and len(pong.seen) == 1 and ping.find(Held) is pong
    agent.stop()
    assert ping.runner.finished and pong.runner.finished


def test_a_cycle_that_fills_up_is_an_error_not_a_deadlock(caplog):
    ping, pong = Apply(lambda n: n, relay=True), Apply(lambda n: n)
    agent = Agent(ping.add(pong.add(ping))).start()
    agent(1)
    until(lambda: "cycle of plugins is full" in caplog.text)
    agent.stop()
    assert ping.runner.finished and pong.runner.finished


def test_sigterm_ends_a_graph_even_if_a_plugin_is_stuck():
    script = """if True:
        import time, nano
        class Stuck(nano.Plugin):
            def process(self, input):
                time.sleep(0.5), print("stuck", flush=True), time.sleep(1000)
        agent = nano.Agent(Stuck())
        agent(1), agent.run()
    """
    with subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.readline()
        process.send_signal(signal.SIGTERM)
        assert process.wait(5) == 0 and b"Stuck did not stop" in process.stderr.read()


def test_mermaid():
    source = Numbers(1, 'cam "1"').add(Apply(str, outputs=["a", "b"], drop_inputs=True).add(print, "b"))
    lines = ['n0["cam #34;1#34;"]', 'n1["Apply"]', 'n2["print"]', "n0 -.-> n1", 'n1 -->|"b"| n2']
    assert Agent(source).to_mermaid() == "flowchart LR\n" + "".join(f"    {line}\n" for line in lines)


def test_a_failing_node_does_not_hold_up_its_sender():
    source, healthy = Numbers(20 * CAPACITY), Apply(lambda number: None)
    agent = Agent(source.add(Apply(lambda number: 1 / 0)).add(healthy)).start()
    eventually(lambda: healthy.runner.inputs == source.count, 30)
    assert [connection.edge.dropped > 0 for connection in source.connections] == [True, False]
    agent.stop()
