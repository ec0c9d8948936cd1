"""The server's voice feature."""

from nano.server.appliance import Appliance


def install(appliance: Appliance) -> None:
    """Has no routes yet."""
