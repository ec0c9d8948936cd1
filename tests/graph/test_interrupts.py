import threading

from nano import Agent, Plugin
from nano.graph import Interrupt
from nano.graph.edge import CAPACITY
from tests.support.graphs import Pass, Stalled, drops, until


class Talker(Plugin):
    """Sends as many numbers as it is told, and pays no heed to an interrupt."""

    def process(self, count):
        for number in range(count):
            self.output((count, number))


class Speaker(Stalled):
    def __init__(self):
        super().__init__()
        self.turns = []

    def handle_interrupt(self, interrupt):
        self.turns.append(interrupt.turn)


def test_nothing_from_before_an_interrupt_is_handled_after_it():
    talker, speaker = Talker(), Speaker()
    agent = Agent(talker.connect(speaker)).start()
    talker(100)
    until(lambda: talker.runner.outputs == CAPACITY + 2)  # The sender is waiting for room.
    talker.interrupt()
    assert agent.wait(30) and speaker.seen == [(100, 0)] and drops(speaker) == {"interrupted": 99}
    speaker.release.set()
    talker(2)
    assert agent.wait(30) and speaker.seen[1:] == [(2, 0), (2, 1)]
    agent.stop()


def test_an_interrupt_overtakes_data_along_its_own_channel_only():
    ears, bystander = Pass(outputs=["text", "barge-in"]), Speaker()
    talker, speaker = Talker(), Speaker()
    agent = Agent(ears.connect(bystander).connect(talker.connect(speaker), "barge-in")).start()
    for count in (100, 101):
        talker(count)
    until(lambda: talker.runner.outputs == CAPACITY + 2)
    first, second = ears.output(Interrupt(), "barge-in"), talker(Interrupt())
    assert agent.wait(30) and speaker.seen == [(100, 0)] and drops(talker) == {"interrupted": 1}
    assert speaker.turns == [first.turn, second.turn] and 0 < first.turn < second.turn and not bystander.turns
    agent.stop()


def test_what_the_interrupter_sends_next_is_delivered_even_in_a_cycle():
    class Ears(Plugin):
        def process(self, text):
            self.output(Interrupt())
            return text

    ears, speaker = Ears(), Speaker()
    agent = Agent(ears.connect(speaker.connect(ears))).start()
    for text in ("hello", "stop that"):
        ears(text)
        until(lambda text=text: text in speaker.seen)
    agent.stop()


def test_inputs_that_wait_upstream_are_not_cancelled():
    class Held(Pass):
        def process(self, input):
            release.wait(30)
            return input

    release, first, second = threading.Event(), Held(), Pass()
    agent = Agent(first.connect(second)).start()
    first(1), first(2)
    second.interrupt()
    release.set()
    assert agent.wait(30) and second.seen == [1, 2]
    agent.stop()


def test_marked_messages_and_kept_inputs_survive():
    sender, speaker = Pass(), Speaker()
    agent = Agent(sender.connect(speaker)).start()
    for text in ("first", "second", "third"):
        sender.output(text)
    sender.output("a tool ran", survives_interrupt=True)
    assert speaker.entered.wait(30)
    sender.interrupt(clear_inputs=False)
    until(lambda: "second" in speaker.seen)
    sender.interrupt()
    speaker.release.set()
    assert agent.wait(30) and speaker.seen == ["first", "second", "a tool ran"]
    agent.stop()


def test_an_interrupt_that_comes_just_before_process_is_not_lost(monkeypatch):
    flags, plugin = [], Pass()
    monkeypatch.setattr(plugin, "process", lambda input: flags.append(plugin.interrupted))
    attempt = plugin.runner._attempt

    def interrupt_first(action):
        plugin.interrupt(block=False)
        return attempt(action)

    monkeypatch.setattr(plugin.runner, "_attempt", interrupt_first)
    agent = Agent(plugin).start()
    plugin("taken already")
    assert agent.wait(30) and flags == [True]
    agent.stop()
