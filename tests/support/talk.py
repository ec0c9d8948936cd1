"""Drives a Conversation through a simulated room, in audio time."""

import time

import numpy as np

from nano.chat.voice import Conversation, ReplyEnded
from tests.support.room import Room
from tests.support.speech import recorded, silence

STEP = 0.032
PATIENCE = 120
"""The real seconds after which a wait fails, on however slow a machine."""


def track(*pieces):
    """Joins recordings, given by name, and silences, given in seconds."""
    sounds = [recorded(piece)[0] if isinstance(piece, str) else silence(piece) for piece in pieces]
    return np.concatenate([sound.samples for sound in sounds])


def of_type(events, kind):
    return [event for event in events if isinstance(event, kind)]


def eventually(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline, "It never happened."
        time.sleep(0.005)


class Talk:
    """A person with a headset, and the conversation that hears them. The models take no audio time."""

    def __init__(self, history, recognizer, voice, **options):
        self.history = history
        self.room = Room(echo="off", gain=0, reverberation=0)
        self.events = []
        self.conversation = Conversation(history, recognizer, voice, self.room, self.events.append, **options)

    def pass_time(self, seconds):
        for _ in range(round(seconds / STEP)):
            self.conversation.hear(self.room.read(STEP))
            assert self.conversation.wait_for_transcript(PATIENCE)

    def say(self, name, then=0.7):
        """Says a recording, and lets `then` seconds pass after it."""
        sound = recorded(name)[0]
        self.room.say(sound)
        self.pass_time(sound.duration + then)

    def hear_out(self):
        """Plays the reply to its end, and returns its last event."""
        eventually(lambda: self.conversation.hear(self.room.read(0.25 if self.room.queued else 0)) or self.is_idle)
        return of_type(self.events, ReplyEnded)[-1]

    @property
    def is_idle(self):
        return self.conversation.wait(0)

    @property
    def chat(self):
        return [(message.role, message.content) for message in self.history if message.role != "system"]
