"""The web chat's voice: it listens to a browser's microphone, and has replies read aloud there.

The page sends what was heard as an ordinary `chat.send`, so a spoken message can do all that a typed one can.
"""

from nano.server.appliance import Appliance
from nano.server.hub import Call, Json
from nano.server.voice.listening import Microphones
from nano.server.voice.loading import load_with_notice


def install(appliance: Appliance) -> None:
    speech = appliance.speech
    microphones = Microphones(speech)

    async def info(call: Call) -> Json:
        return {"listens": bool(speech.recognizer_name), "speaks": bool(speech.voice_names)}

    async def load_voice(call: Call) -> None:
        await load_with_notice(call, speech.workers.run(speech.voice))

    hub = appliance.hub
    hub.handle("voice.info", info)
    hub.handle("voice.listen", microphones.listen)
    hub.handle("voice.sound", microphones.hear)
    hub.handle("voice.finish", microphones.finish)
    hub.handle("voice.stop", microphones.stop)
    hub.handle("voice.load", load_voice)
