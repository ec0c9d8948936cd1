"""Runs the server: it opens the port, loads the model, and shuts down on a signal."""

import asyncio
import gc
import logging
import signal
import socket
import ssl
from collections.abc import Awaitable, Callable
from contextlib import nullcontext
from importlib.metadata import entry_points
from typing import Any, ClassVar

import uvicorn
from starlette.applications import Starlette
from starlette.exceptions import HTTPException
from starlette.requests import Request
from starlette.responses import Response
from starlette.routing import Route, WebSocketRoute
from starlette.types import ASGIApp
from uvicorn.protocols.http.h11_impl import H11Protocol

from nano.backoff import Backoff
from nano.errors import InputError, NanoError
from nano.server.appliance import Appliance
from nano.server.guard import Guard
from nano.server.http import error_response
from nano.server.intake import BODY_SECONDS, Intake, Traffic
from nano.server.notify import Notifier
from nano.server.threads import Workers

logger = logging.getLogger(__name__)

MAX_CONNECTIONS = 512
STALLED_READER_SECONDS = 60
_GRACE_SECONDS = 1
_WEBSOCKET_COPIES = 3


def listen(host: str, port: int, flags: str = "--host or --port") -> socket.socket:
    """Opens the listening socket. This comes before the model loads, so that a port in use shows at once."""
    if not 0 <= port <= 65535:
        raise InputError(f"The port must be from 0 to 65535, not {port}.")
    try:
        family = socket.AF_INET6 if ":" in host else socket.AF_INET
        listener = socket.create_server((host, port), family=family, dualstack_ipv6=host == "::")
    except (OSError, ValueError, TypeError) as cause:
        reason = str(getattr(cause, "strerror", None) or cause).partition(" (while")[0]
        raise NanoError(f"Cannot listen on {host} port {port}: {reason}. Change {flags}.") from None
    # Connections inherit these. Without the timeout, a client that stopped reading would stay connected for ever.
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
    listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_USER_TIMEOUT, 1000 * STALLED_READER_SECONDS)
    return listener


def tls_context(certificate: str, key: str | None) -> ssl.SSLContext:
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    try:
        context.load_cert_chain(certificate, key, password="")  # With no password given, OpenSSL would prompt for one.
    except OSError as cause:
        reason = "they must be a matching pair in PEM, with no password" if isinstance(cause, ssl.SSLError) else None
        raise InputError(f"Cannot use the TLS certificate and key: {reason or cause.strerror}.") from None
    return context


class _Connection(H11Protocol):
    """An HTTP connection that closes when it stays idle. uvicorn alone would wait for ever for a request's headers."""

    traffic: ClassVar[Traffic]

    def handle_websocket_upgrade(self, event: Any) -> None:
        """Limits the websocket's messages to what memory allows, since each is read whole before nano sees it."""
        self.config.ws_max_size = min(self.traffic.max_bytes, self.traffic.pool.capacity() // _WEBSOCKET_COPIES)
        super().handle_websocket_upgrade(event)

    def connection_made(self, transport: Any) -> None:
        super().connection_made(transport)
        self._timer = self.loop.call_later(BODY_SECONDS, self._close_if_idle, None)

    def _close_if_idle(self, idle_cycle: object) -> None:
        """Closes the connection if it was idle at the last check and has had no request since.

        A cycle is uvicorn's record of one request. `idle_cycle` is the finished one that the last check saw, if any.
        """
        if self not in self.connections:  # It has become a websocket.
            return
        idle = self.cycle is None or self.cycle.response_complete
        if idle and self.cycle is idle_cycle:
            self.transport.abort()
        else:
            self._timer = self.loop.call_later(BODY_SECONDS, self._close_if_idle, self.cycle if idle else None)

    def connection_lost(self, exc: Exception | None) -> None:
        self._timer.cancel()
        super().connection_lost(exc)


class _Server(uvicorn.Server):
    def capture_signals(self) -> Any:
        """Leaves signals to `serve`. uvicorn would raise one again at the end, and the exit status would not be 0."""
        return nullcontext()


async def _refuse(request: Request, error: Exception) -> Response:
    return error_response(error)


def make_app(appliance: Appliance) -> ASGIApp:
    """Installs every feature, and returns the ASGI app. A request passes Guard, then Intake, then its route."""
    appliance.routes.append(Route("/login", appliance.access.login, methods=["GET", "POST"]))
    appliance.routes.append(WebSocketRoute("/ws", appliance.hub.serve))
    for feature in entry_points(group="nano.routes"):
        feature.load()(appliance)
    routes: Any = Starlette(routes=appliance.routes, exception_handlers={HTTPException: _refuse})
    # This drops Starlette's outermost middleware, which would turn any other error into a 500 before Intake saw it.
    routes.middleware_stack = routes.build_middleware_stack().app
    return Guard(Intake(routes, appliance.traffic), appliance.access)


def _make_server(appliance: Appliance, tls: ssl.SSLContext | None) -> _Server:
    class Connection(_Connection):
        traffic = appliance.traffic

    config = uvicorn.Config(
        make_app(appliance),
        http=Connection,
        ws="websockets-sansio",
        ws_per_message_deflate=False,
        lifespan="off",
        log_config=None,
        access_log=False,
        proxy_headers=False,
        server_header=False,
        limit_concurrency=MAX_CONNECTIONS,
    )
    config.load()
    config.ssl = tls
    return _Server(config)


async def _wait_for_absent_model(appliance: Appliance) -> None:
    backoff = Backoff()
    worker = Workers(1)
    while appliance.absence:
        await asyncio.sleep(backoff.next_pause())
        await worker.run(appliance.connect_again)


async def _load_and_run(appliance: Appliance, notifier: Notifier) -> None:
    """Loads the appliance, and then reports its health to systemd. It ends only if loading fails."""
    logger.info("Loading %s.", appliance.model_name)
    await notifier.while_starting(Workers(1).run(appliance.load), f"Loading {appliance.model_name}")
    gc.freeze()  # Collections are then quick, since they skip all that has been loaded.
    appliance.ready = True
    appliance.traffic.started.set()
    if appliance.loaded:
        config = appliance.loaded.config
        logger.info("Ready: %s, with a context of %d tokens.", config.name, config.max_length)
    else:
        logger.info("Ready: all but the model %s.", appliance.model_name)
    await asyncio.gather(notifier.while_running(appliance), _wait_for_absent_model(appliance))


async def _keep_doing(chore: Callable[[], Awaitable[None]]) -> None:
    """Runs a background task again whenever it ends, so that a chart or a preview that fails stops no camera."""
    backoff = Backoff()
    while True:
        try:
            await chore()
        except Exception:
            logger.exception("%s failed, and will start again.", chore.__qualname__)
        await asyncio.sleep(backoff.next_pause())


async def _shut_down(appliance: Appliance, server: _Server, serving: "asyncio.Task[None]") -> None:
    """Stops the graph and the server. Requests get a moment to finish, and are then cancelled."""
    server.should_exit = True
    stopping = [asyncio.ensure_future(Workers(1).run(appliance.graph.agent.stop))] if appliance.graph else []
    await asyncio.wait([serving], timeout=_GRACE_SECONDS)
    for connection in list(server.server_state.connections):
        connection.transport.abort()  # This cancels its request.
    await asyncio.wait([serving, *appliance.unfinished], timeout=_GRACE_SECONDS)
    await asyncio.gather(*stopping)


async def serve(appliance: Appliance, listener: socket.socket, tls: ssl.SSLContext | None = None) -> None:
    """Serves until SIGTERM or SIGINT. If loading fails, it shuts down and raises that error."""
    server = _make_server(appliance, tls)
    notifier = Notifier()
    signalled = asyncio.Event()
    appliance.stall_seconds = min(appliance.stall_seconds, notifier.watchdog_seconds)
    for number in (signal.SIGTERM, signal.SIGINT):
        asyncio.get_running_loop().add_signal_handler(number, signalled.set)
    serving = asyncio.create_task(server.serve([listener]))
    work = [signalled.wait(), _load_and_run(appliance, notifier), *map(_keep_doing, appliance.chores)]
    tasks = [asyncio.ensure_future(each) for each in work]
    done, _ = await asyncio.wait([serving, *tasks], return_when=asyncio.FIRST_COMPLETED)
    notifier.send(STOPPING=1)
    for task in tasks:
        task.cancel()
    await _shut_down(appliance, server, serving)
    for task in done:
        task.result()
