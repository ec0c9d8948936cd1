"""The server's audio feature."""

from nano.server.appliance import Appliance


def install(appliance: Appliance) -> None:
    """Has no routes yet."""
