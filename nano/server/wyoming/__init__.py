"""Serves recognition, synthesis and conversation to Home Assistant, in Wyoming. docs/wyoming.md is the manual."""

from nano.server.appliance import Appliance


def install(appliance: Appliance) -> None:
    if appliance.wyoming_listener is None:
        return
    from nano.server.wyoming.connections import WyomingServer
    from nano.server.wyoming.services import Services

    services = Services(appliance)
    appliance.chores.append(WyomingServer(appliance.wyoming_listener, services.open, appliance.traffic.pool).serve)
