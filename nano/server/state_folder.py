"""The folder in which the server keeps what must outlast a restart."""

from pathlib import Path

from nano.errors import NanoError
from nano.files import nano_home


def open_state_folder() -> Path:
    """Returns the server's folder, and makes it if it is not there."""
    folder = nano_home() / "serve"
    try:
        folder.mkdir(0o700, parents=True, exist_ok=True)
    except OSError as cause:
        raise NanoError(f"Cannot write to {folder}: {cause.strerror}. Change NANO_HOME.") from None
    return folder
