"""Tells systemd how the server is doing. Without NOTIFY_SOCKET it does nothing."""

import asyncio
import logging
import math
import os
import socket
import time
from collections.abc import Awaitable

from nano.server.appliance import Appliance
from nano.server.health import examine

logger = logging.getLogger(__name__)

_HEARTBEAT_SECONDS = 5
_EXTENSION_SECONDS = 120
_LONGEST_START_SECONDS = 2 * 3600


class Notifier:
    """Sends sd_notify messages: readiness, a status line and the watchdog's pings."""

    def __init__(self) -> None:
        # The variables are taken out of the environment, so that no child process reports for the service.
        address = os.environ.pop("NOTIFY_SOCKET", "")
        interval = os.environ.pop("WATCHDOG_USEC", "")
        self._address = "\0" + address[1:] if address.startswith("@") else address  # @ marks an abstract socket.
        has_watchdog = interval.isdecimal() and int(interval) > 0
        self.watchdog_seconds = int(interval) / 1e6 if has_watchdog else math.inf
        self._failing = False

    def send(self, **fields: object) -> None:
        """Sends the fields, each on one line. It never blocks, and warns only of the first failure in a row."""
        if not self._address:
            return
        lines = [f"{name}={' '.join(str(value).split())[:500]}" for name, value in fields.items()]
        try:
            with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as sender:
                sender.sendto("\n".join(lines).encode(errors="replace"), socket.MSG_DONTWAIT, self._address)
            self._failing = False
        except OSError as cause:
            if not self._failing:
                logger.warning("Cannot notify systemd: %s.", cause.strerror or cause)
            self._failing = True

    async def while_starting(self, work: Awaitable[None], status: str) -> None:
        """Awaits `work`, and keeps extending systemd's start timeout, since a first download and build take long.

        The extensions end at a deadline, so that systemd gives up a start that hangs. Downloads resume in the next.
        """
        task = asyncio.ensure_future(work)
        deadline = time.monotonic() + _LONGEST_START_SECONDS
        while not task.done() and time.monotonic() < deadline:
            self.send(STATUS=status, EXTEND_TIMEOUT_USEC=_EXTENSION_SECONDS * 10**6)
            await asyncio.wait([task], timeout=_HEARTBEAT_SECONDS)
        await task

    async def while_running(self, appliance: Appliance) -> None:
        """Reports that the server is ready, and then pings the watchdog for as long as no engine has stalled.

        It runs on the event loop, so the pings also stop if the loop hangs.
        """
        self.send(READY=1)
        while True:
            health = examine(appliance)
            ping = {} if health.status == "stalled" else {"WATCHDOG": 1}
            self.send(STATUS=" ".join(health.problems) or f"Serving {appliance.model_name}", **ping)
            await asyncio.sleep(min(self.watchdog_seconds / 4, _HEARTBEAT_SECONDS))
