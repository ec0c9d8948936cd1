"""Lets the server's chat answer questions about the past from the stored incidents."""

from nano.server.appliance import Appliance


def install(appliance: Appliance) -> None:
    """Adds the hook that answers from the incident stores. It has nothing to add until those exist."""
