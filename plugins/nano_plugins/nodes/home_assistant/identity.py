"""What a device keeps between runs: its id, and the entities that Home Assistant may know it by."""

import hashlib
import json
import logging
import secrets
import socket
from pathlib import Path
from typing import Any

from nano.device.board import system_text
from nano.errors import NanoError
from nano.files import disk_errors, make_folder, nano_home, read_json_object, write_atomically

logger = logging.getLogger(__name__)

_VERSION = 1


def digest(*texts: str) -> str:
    """Returns twelve hexadecimal digits that stand for the texts."""
    return hashlib.sha256(json.dumps(texts).encode()).hexdigest()[:12]


def _path(name: str) -> Path:
    return nano_home() / "home-assistant" / f"{name}.json"


def _read(name: str) -> dict[str, Any]:
    """Returns what a file holds, or nothing if it is missing, damaged or of another version."""
    try:
        content = read_json_object(_path(name))
    except NanoError:
        return {}
    return content if content.get("version") == _VERSION else {}


def _write(name: str, **content: Any) -> None:
    path = _path(name)
    with disk_errors(f"make {path.parent}"):
        make_folder(path.parent)
    write_atomically(path, json.dumps({"version": _VERSION, **content}).encode())


def _installation() -> str:
    """Returns a random token that lasts as long as nano's folder does.

    A container has a new host name at each start, and shares its machine id with every other one of its image.
    """
    token = _read("installation").get("token")
    if isinstance(token, str):
        return token
    token = secrets.token_hex(16)
    try:
        _write("installation", token=token)
    except NanoError as error:
        logger.warning("%s Until it can be, Home Assistant knows this machine by its host name.", error)
        return system_text("etc/machine-id") + socket.gethostname()
    return token


def device_id(name: str) -> str:
    """Returns the id of this machine's device of that name. A board's serial number tells cloned disks apart."""
    return digest(_installation(), system_text("proc/device-tree/serial-number"), name)


def load_entities(device: str) -> dict[str, dict[str, Any]]:
    """Returns the entities that a device had announced when it last ran."""
    entities = _read(device).get("entities")
    if not isinstance(entities, dict):
        return {}
    return {key: each for key, each in entities.items() if isinstance(each, dict) and "platform" in each}


def save_entities(device: str, entities: dict[str, dict[str, Any]]) -> None:
    _write(device, entities=entities)
