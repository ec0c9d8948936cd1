"""`EchoGuard`, a conversation's last defence against answering its own voice."""

import logging
import math

import numpy as np

from nano.chat.voice.reply import Reply
from nano.media.sound import Sound
from nano.speech.listener import Listener
from nano.speech.output import SoundOutput
from nano.speech.own_voice import RememberingOutput

logger = logging.getLogger(__name__)

_TAIL_SECONDS = 0.8
"""How long after a reply its echo may still arrive."""
_ECHOES_BEFORE_MUTING = 2


class EchoGuard:
    """Tells the listener what an echo would be like, and mutes the rest of a reply that keeps interrupting itself."""

    def __init__(self, output: SoundOutput) -> None:
        self.output = RememberingOutput(output)
        self._seconds_since_reply = math.inf
        self._echoed: Reply | None = None
        self._echoes = 0
        self._is_muting = False

    def filter(self, sound: Sound, reply: Reply | None) -> Sound:
        """Returns the microphone's next piece, or silence in its place. `reply` is the one under way."""
        if reply:
            self._seconds_since_reply = 0.0
            self._is_muting = reply is self._echoed and self._echoes >= _ECHOES_BEFORE_MUTING
        elif self._seconds_since_reply > _TAIL_SECONDS:
            self._is_muting = False
            self._echoed = None
        else:
            self._seconds_since_reply += sound.duration
        return Sound(np.zeros_like(sound.samples), sound.rate) if self._is_muting else sound

    def lift_muting(self) -> None:
        self._is_muting = False
        self._echoed = None

    def start_turn(self, listener: Listener, reply: Reply | None) -> None:
        """Notes a turn for which any reply has just been held."""
        if self._seconds_since_reply <= _TAIL_SECONDS:
            listener.expect_echo(reply.played if reply else "", self.output.last_sounds())

    def count_echo(self, reply: Reply | None) -> None:
        self._echoes = self._echoes + 1 if reply is self._echoed else 1
        self._echoed = reply
        if reply and self._echoes == _ECHOES_BEFORE_MUTING:
            logger.warning("The microphone heard the speaker again, so it is muted until this reply is over.")
        else:
            logger.warning("The microphone heard the speaker. Turn it down, or use the echo mode 'mute'.")
