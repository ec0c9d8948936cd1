"""Lists the sound devices, and finds the one that a user means."""

import os
import re
from contextlib import closing
from dataclasses import dataclass
from typing import Literal, TypeAlias

from nano.device import board
from nano.errors import InputError
from nano.speech.devices.process import START_SECONDS, DeviceProcess, SoundDeviceError

Direction: TypeAlias = Literal["input", "output"]

NOUNS = {"input": "microphone", "output": "speaker"}
JOIN_AUDIO_GROUP = "You may not open the sound cards. Run `sudo usermod -aG audio $USER`, and log in again."
BUSY_ADVICE = (
    "If another program holds it, stop that (`fuser -v /dev/snd/*` names it), "
    "or share it through PulseAudio or PipeWire as the device 'default'."
)
_MOST_NAMED = 8


@dataclass(frozen=True)
class DeviceInfo:
    """A device as PortAudio lists it. `inputs` and `outputs` count channels."""

    number: int
    name: str
    inputs: int
    outputs: int
    is_default_input: bool
    is_default_output: bool

    @property
    def lasting_name(self) -> str:
        """The name without ALSA's card number, which may change when the device is plugged in again."""
        return re.sub(r"hw:\d+,", "hw:,", self.name)

    def serves(self, direction: Direction) -> bool:
        return (self.inputs if direction == "input" else self.outputs) > 0

    def is_default(self, direction: Direction) -> bool:
        return self.is_default_input if direction == "input" else self.is_default_output


def receive_devices(process: DeviceProcess) -> list[DeviceInfo]:
    [devices] = process.receive(START_SECONDS)
    return [DeviceInfo(number, *fields) for number, fields in enumerate(devices)]


def list_devices() -> list[DeviceInfo]:
    """Returns the devices that can be opened now. ALSA leaves out those that a program holds for itself."""
    with closing(DeviceProcess()) as process:
        try:
            return receive_devices(process)
        except SoundDeviceError as error:
            raise SoundDeviceError(f"The sound devices cannot be listed: {error}.") from None


def card_names() -> list[str]:
    """Returns the names of the kernel's sound cards, whether or not they can be opened."""
    return re.findall(r"(?m)^\s*\d+ \[.*?\]: .*? - (.*)$", board.system_text("proc/asound/cards"))


def cards_are_forbidden() -> bool:
    return not all(os.access(path, os.R_OK | os.W_OK) for path in (board.ROOT / "dev/snd").glob("pcm*"))


def check_device(device: object) -> str | int | None:
    """Returns a user's choice of device, with digits as a number."""
    if isinstance(device, str) and device.strip():
        return int(device) if re.fullmatch(r"[0-9]{1,6}", device) else device
    if device is None or (type(device) is int and device >= 0):
        return device
    raise InputError(f"A sound device is a part of its name, or its number, not {device!r}. See: nano-edge doctor")


def _names(devices: list[DeviceInfo]) -> str:
    names = [f"{device.number} ({device.name})" for device in devices]
    more = ", and more that `nano-edge doctor` lists" if len(names) > _MOST_NAMED else ""
    return ", ".join(names[:_MOST_NAMED]) + more


def _absence(wanted: str | int | None, direction: Direction, usable: list[DeviceInfo]) -> SoundDeviceError:
    noun = NOUNS[direction]
    sentences = [f"There is no {noun}." if wanted is None else f"There is no {noun} {wanted!r}."]
    cards = [card for card in card_names() if wanted is None or str(wanted).lower() in card.lower()]
    if cards_are_forbidden():
        sentences.append(JOIN_AUDIO_GROUP)
    elif cards and not isinstance(wanted, int):
        sentences.append(f"The card {cards[0]!r} is plugged in, but is busy or has no {noun}. {BUSY_ADVICE}")
    elif not usable:
        sentences.append("Plug one in. A container needs the host's /dev/snd.")
    if usable:
        sentences.append(f"Choose from: {_names(usable)}.")
    return SoundDeviceError(" ".join(sentences))


def choose_device(devices: list[DeviceInfo], wanted: str | int | None, direction: Direction) -> DeviceInfo:
    """Returns the default device, the one with this number, or the only one with this text in its name."""
    usable = [device for device in devices if device.serves(direction)]
    if wanted is None:
        matches = [device for device in usable if device.is_default(direction)]
    elif isinstance(wanted, int):
        matches = [device for device in usable if device.number == wanted]
    else:
        matches = [device for device in usable if wanted.lower() == device.name.lower()]
        matches = matches or [device for device in usable if wanted.lower() in device.name.lower()]
    if not matches:
        raise _absence(wanted, direction, usable)
    if len(matches) > 1:
        raise InputError(f"Several {NOUNS[direction]}s match {wanted!r}. Choose from: {_names(matches)}.")
    return matches[0]


def find_again(devices: list[DeviceInfo], lost: DeviceInfo, direction: Direction) -> DeviceInfo:
    """Returns the device that was opened before, under whatever numbers it has now."""
    same = [device for device in devices if device.serves(direction) and device.lasting_name == lost.lasting_name]
    if not same:
        raise SoundDeviceError("it is not plugged in")
    return min(same, key=lambda device: device.name != lost.name)
