"""Sends sensor readings and memory plans to the web UI's Device view."""

import asyncio
from collections import deque

from nano.device.board import find_board
from nano.device.cpu import cpu_name
from nano.device.plan import committed_plans
from nano.device.sensors import Sensors
from nano.device.shares import process_plan
from nano.server.appliance import Appliance
from nano.server.hub import Call, Json
from nano.server.threads import Workers

_PERIOD_SECONDS = 2
_HISTORY_SECONDS = 300


def install(appliance: Appliance) -> None:
    history: deque[Json] = deque(maxlen=_HISTORY_SECONDS // _PERIOD_SECONDS)
    board = find_board()

    async def keep_sampling() -> None:
        reader = Workers(1)  # It has a thread of its own, since a sensor on the I2C bus may be slow to answer.
        sensors = await reader.run(Sensors)
        while True:
            history.append(await reader.run(sensors.sample))
            appliance.hub.push("device", {"type": "device", "sample": history[-1]}, slot="device")
            await asyncio.sleep(_PERIOD_SECONDS)

    async def info(call: Call) -> Json:
        plans = [{"name": plan.name, "context": plan.context, "items": plan.items()} for plan in committed_plans()]
        machine = {"board": board.model if board else None, "cpu": cpu_name()}
        return machine | {"history": list(history), "plans": plans, "memory": process_plan()}

    appliance.hub.add_topic("device")
    appliance.hub.handle("device.info", info)
    appliance.chores.append(keep_sampling)
