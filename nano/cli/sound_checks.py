"""The check of `nano-edge doctor` for sound. A box may have no use for sound, so what it lacks is only advice."""

import shutil
from argparse import Namespace
from collections import defaultdict
from dataclasses import asdict
from importlib.util import find_spec

from nano.cli.doctor import Finding
from nano.errors import NanoError
from nano.speech.devices import choice
from nano.speech.devices.choice import DeviceInfo, Direction

_VOICE_EXTRA = ("onnxruntime", "sounddevice")
_MOST_OF_A_CARD = 4


def _device_lines(devices: list[DeviceInfo], direction: Direction) -> list[str]:
    """Returns a line for each device. A Jetson's own card has dozens of routing channels, which share one."""
    cards = defaultdict(list)
    for device in devices:
        if device.serves(direction):
            cards[device.name.partition(": ")[0]].append(device)
    noun = choice.NOUNS[direction].capitalize()
    lines = []
    for members in cards.values():
        many = len(members) > _MOST_OF_A_CARD
        shown = [device for device in members if not many or device is members[0] or device.is_default(direction)]
        for device in shown:
            lines.append(
                f"{noun} {device.number}: {device.name}{' (the default)' if device.is_default(direction) else ''}"
            )
        if many:
            lines[-1] += f", and {len(members) - len(shown)} more of that card"
    return lines or [f"No {noun.lower()}"]


def sound(args: Namespace) -> Finding:
    missing = [name for name in _VOICE_EXTRA if find_spec(name) is None]
    has_espeak = shutil.which("espeak-ng") is not None
    lines = [
        f"The voice extra (for speaking and sound devices): {'not installed' if missing else 'installed'}",
        f"espeak-ng (for speaking): {'installed' if has_espeak else 'not installed'}",
    ]
    fixes = []
    if missing:
        fixes.append("If you need sound: pip install '.[voice]' && sudo apt install espeak-ng libportaudio2")
    elif not has_espeak:
        fixes.append("If nano should speak: sudo apt install espeak-ng")

    devices: list[DeviceInfo] = []
    cards = choice.card_names()
    forbidden = choice.cards_are_forbidden()
    if "sounddevice" not in missing:
        try:
            devices = choice.list_devices()
        except NanoError as error:
            fixes.append(str(error))
        else:
            lines += _device_lines(devices, "input") + _device_lines(devices, "output")
            unlisted = [card for card in cards if not any(device.name.startswith(card) for device in devices)]
            lines += [f"The card {card} is in use, or cannot be opened" for card in unlisted]
    if forbidden:
        fixes.append(choice.JOIN_AUDIO_GROUP)

    details = {"missing": missing, "espeak_ng": has_espeak, "cards": cards, "devices": list(map(asdict, devices))}
    return Finding(
        "\n".join(lines), details, "warning" if forbidden and not missing else "ok", "\n".join(fixes) or None
    )
