"""What the two ends of a sound graph share: each is a device, or a file in its place."""

from pathlib import Path

from nano import Plugin
from nano.errors import InputError
from nano.files import user_path
from nano.speech.devices.choice import check_device


def chosen_file(device: str | int | None, file: str | Path | None) -> Path | None:
    """Checks a node's choice, and returns its file, or None for a device."""
    if isinstance(check_device(device), str) and str(device).lower().endswith((".wav", ".flac", ".mp3", ".ogg")):
        raise InputError(f"{device!r} is not a device. Give it as file.")
    if file is None:
        return None
    if device is not None:
        raise InputError("Give a device or a file, and not both.")
    return user_path(file)


def show_outage(node: Plugin, problem: str | None) -> None:
    """Shows that a node's device is lost, or with None that it is back."""
    if problem:
        node.report_problem(problem, lasting=True)
    else:
        node.clear_problem()
