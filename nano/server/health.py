"""Reports whether the appliance works, and which parts do not: at /healthz, and to the web UI."""

import asyncio
import logging
import time
from typing import Literal, NamedTuple

from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route

from nano import __version__
from nano.graph.plugin import Plugin
from nano.model.facade import shared_models
from nano.server.appliance import Appliance
from nano.server.http import json_response
from nano.server.hub import PROTOCOL, Json

logger = logging.getLogger(__name__)


class Health(NamedTuple):
    """The appliance's state. It is "stalled" if an engine needs a restart, and "degraded" with any other problem."""

    status: Literal["loading", "ok", "degraded", "stalled"]
    problems: list[str]


def node_problem(plugin: Plugin, stall_seconds: float) -> str | None:
    """Returns a sentence that says what is wrong with a node, or None if nothing is."""
    since = plugin.runner.busy_since
    if since is not None and time.monotonic() - since > stall_seconds:
        return f"It has been stuck on one input for over {stall_seconds:g} s."
    return plugin.runner.problem


def examine(appliance: Appliance) -> Health:
    """Returns the health of every shared model, every node and speech. The engines' problems come first."""
    if not appliance.ready:
        return Health("loading", [])
    limit = appliance.stall_seconds
    problems = []
    stalled = False
    for model in shared_models():
        if trouble := model.backend.trouble(limit):
            problems.append(f"The engine of {model.config.name} {trouble.description}")
            stalled = stalled or trouble.needs_restart
    for name, node in (appliance.own_nodes | appliance.nodes).items():
        if problem := node_problem(node, limit):
            problems.append(f"{name}: {problem}")
    problems += appliance.speech.monitor.problems(limit)
    if absence := appliance.absence:
        problems.append(absence)
    if stalled:
        return Health("stalled", problems)
    return Health("degraded" if problems else "ok", problems)


def _describe_model(appliance: Appliance) -> Json | None:
    if not appliance.ready or appliance.absence:
        return None
    config = appliance.model.config
    return {
        "name": config.name,
        "vision": appliance.model.has_vision,
        "context": config.max_length,
        "device": config.device,
        "quantization": config.quant,
    }


def _remote_servers(appliance: Appliance) -> list[Json]:
    """Returns the servers that get messages or frames. `node` is None for that of the server's own model."""
    urls: dict[str | None, str | None] = {None: appliance.choice.options.get("base_url")}
    urls |= {name: getattr(node, "remote_url", None) for name, node in appliance.nodes.items()}
    return [{"node": node, "url": url} for node, url in urls.items() if isinstance(url, str)]


def install(appliance: Appliance) -> None:
    async def healthz(request: Request) -> Response:
        status, problems = examine(appliance)
        body: Json = {"status": status}
        if appliance.access.admits(request):  # A client without the token gets only the status.
            body.update(problems=problems, model=_describe_model(appliance))
        return json_response(body, 200 if status in ("ok", "degraded") else 503)

    async def announce() -> None:
        """Pushes the status to every websocket, and logs a stall when it begins."""
        previous_status = None
        while True:
            status, problems = examine(appliance)
            if status == "stalled" and previous_status != "stalled":
                logger.error("%s", problems[0])
            message = {
                "type": "status",
                "protocol": PROTOCOL,
                "version": __version__,
                "ready": appliance.ready,
                "problems": problems,
                "model": _describe_model(appliance),
                "remote": _remote_servers(appliance),
            }
            appliance.hub.push(None, message, slot="status")
            previous_status = status
            await asyncio.sleep(1 if appliance.ready else 0.05)

    appliance.routes.append(Route("/healthz", healthz))
    appliance.chores.append(announce)
