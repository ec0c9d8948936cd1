"""A PulseAudio daemon of one's own, with a private socket, which stands in for sound hardware."""

import os
import shutil
import subprocess
import tempfile
import time
from pathlib import Path

ALSA_DEVICES = """
pcm.speaker {{ type pulse server "{server}" device speaker }}
pcm.loopback {{ type pulse server "{server}" device speaker.monitor }}
"""


def is_installed():
    return shutil.which("pulseaudio") is not None


class Pulse:
    """Has one null sink. What the ALSA device `speaker` plays, `loopback` hears.

    Processes find those devices if they start with `environment`.
    """

    def __init__(self):
        self.folder = Path(tempfile.mkdtemp(prefix="pulse"))  # short enough for a socket's name
        self._socket = self.folder / "socket"
        self._daemon = None
        server = f"unix:{self._socket}"
        (self.folder / "alsa").mkdir()
        (self.folder / "alsa/asoundrc").write_text(ALSA_DEVICES.format(server=server))
        self.environment = {"PULSE_SERVER": server, "XDG_CONFIG_HOME": str(self.folder)}

    def start(self):
        modules = ["module-null-sink sink_name=speaker rate=48000 norewinds=1"]
        modules.append(f"module-native-protocol-unix auth-anonymous=1 socket={self._socket}")
        command = ["pulseaudio", "-n", "--exit-idle-time=-1", "--use-pid-file=no", "--disable-shm", "--realtime=no"]
        environment = {"PATH": os.defpath, "HOME": self.folder, "XDG_RUNTIME_DIR": self.folder}
        environment["DBUS_SESSION_BUS_ADDRESS"] = environment["DBUS_SYSTEM_BUS_ADDRESS"] = (
            f"unix:path={self.folder}/none"
        )
        self._daemon = subprocess.Popen(
            command + [f"--load={module}" for module in modules], env=environment, stderr=subprocess.DEVNULL
        )
        deadline = time.monotonic() + 60
        while not self._socket.exists():
            assert self._daemon.poll() is None and time.monotonic() < deadline, "PulseAudio did not start"
            time.sleep(0.01)

    def kill(self):
        """Makes the devices vanish, as unplugging does."""
        self._daemon.kill()
        self._daemon.wait()
        self._socket.unlink(missing_ok=True)

    def __enter__(self):
        self.start()
        return self

    def __exit__(self, *error):
        self.kill()
        shutil.rmtree(self.folder)
