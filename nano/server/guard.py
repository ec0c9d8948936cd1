"""Decides who may use the server, by the Host and Origin headers and the token."""

import hashlib
import hmac
import ipaddress
import logging
import os
import secrets
import socket
from collections.abc import Iterable
from pathlib import Path
from urllib.parse import urlsplit

from starlette.requests import HTTPConnection, Request
from starlette.responses import Response
from starlette.types import ASGIApp, Receive, Scope, Send

from nano.errors import InputError
from nano.files import read_text
from nano.server.http import HttpError, error_response, parse_object
from nano.server.state_folder import renew

logger = logging.getLogger(__name__)

_COOKIE = "nano_session"
_COOKIE_SECONDS = 365 * 86400
_SHORTEST_CUT_TOKEN = 16
_PUBLIC_PATHS = ("/", "/healthz", "/login")


def is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host.lower() == "localhost"


def _is_damaged_token(path: Path) -> bool:
    """Returns whether the file is as a power cut may leave it: blank, partly zeros, or cut off too short to be safe."""
    try:
        data = path.read_bytes()
    except OSError:
        return False
    is_cut_off = len(data) < _SHORTEST_CUT_TOKEN and not data.endswith(b"\n")
    return is_cut_off or not data.strip() or b"\0\0" in data


def choose_token(given: str | None, host: str, path: Path) -> str | None:
    """Returns the token that clients must send: the given one, or else $NANO_TOKEN.

    With neither, a server on loopback has no token. Any other generates one, and keeps it in `path` across restarts.
    """
    token = given
    if token is None:
        token = os.environ.get("NANO_TOKEN") or None
    if token is None and not is_loopback(host):
        if not os.path.exists(path) or _is_damaged_token(path):
            token = secrets.token_urlsafe(24)
            renew(path, token.encode() + b"\n", mode=0o600)
        else:
            token = read_text(path)
        logger.info("The token is in %s.", path)
    if token is None:
        return None
    stripped = token.strip()
    if not (stripped and token.isascii() and stripped.isprintable()):
        raise InputError("The token must be one line of ASCII text, and not empty.")
    return stripped


def _host_name(authority: str) -> str:
    """Returns the host of `host:port`, or "" if that is malformed."""
    try:
        return (urlsplit(f"//{authority}").hostname or "").rstrip(".")
    except ValueError:
        return ""


def _matches_secret(given: str, secret: str) -> bool:
    return hmac.compare_digest(given.encode(), secret.encode())


class Access:
    """The rules for who may use the server. `allowed` holds the host names or origins from --allow-host."""

    def __init__(self, token: str | None, bound_to: str, allowed: Iterable[str] = ()) -> None:
        self._token = token
        self._allowed = {name.lower().rpartition("://")[2].rstrip("/") for name in allowed} - {""}
        self._cookie = hashlib.sha256(f"{_COOKIE}:{token}".encode()).hexdigest()
        own = socket.gethostname().lower()
        self._names = {"localhost", own, f"{own}.local", bound_to.lower(), *map(_host_name, self._allowed)} - {""}

    def _is_own_host(self, name: str) -> bool:
        """Returns whether the server answers to this name in a Host header.

        This stops DNS rebinding, in which a web page points its own domain at this machine. A numeric address cannot
        be rebound, so a server that has a token accepts any.
        """
        try:
            return ipaddress.ip_address(name).is_loopback or bool(self._token) or name in self._names
        except ValueError:
            return name in self._names

    def admits(self, connection: HTTPConnection) -> bool:
        """Returns whether the client has sent the token or the login cookie, or needs neither."""
        if self._token is None:
            return True
        scheme, _, bearer = connection.headers.get("authorization", "").partition(" ")
        if scheme.lower() == "bearer" and _matches_secret(bearer.strip(), self._token):
            return True
        return _matches_secret(connection.cookies.get(_COOKIE, ""), self._cookie)

    def check(self, connection: HTTPConnection) -> None:
        """Raises an HttpError for a foreign Host or Origin, or for a missing token where the path needs one."""
        host = connection.headers.get("host", "").lower()
        if not self._is_own_host(_host_name(host)):
            raise HttpError(403, "The server does not go by this host name. Add it with --allow-host.")
        origin = connection.headers.get("origin")
        if origin is not None:
            page = origin.lower().partition("://")[2]
            if page != host and page not in self._allowed:
                raise HttpError(403, "Pages from another origin may not use this server.")
        path = connection.scope["path"]
        if not (path in _PUBLIC_PATHS or path.startswith("/ui/")):
            self._require(self.admits(connection))

    @staticmethod
    def _require(admitted: bool) -> None:
        if not admitted:
            raise HttpError(401, "The token is missing or wrong. Send: Authorization: Bearer TOKEN", "invalid_api_key")

    async def login(self, request: Request) -> Response:
        """Serves /login. POST trades the token for a cookie, and GET tells whether the client is logged in.

        Browsers need the cookie because they cannot put a header on a websocket or a picture's request.
        """
        response = Response(status_code=204)
        if request.method != "POST" or self._token is None:
            self._require(self.admits(request))
            return response
        given = parse_object(await request.body()).get("token")
        self._require(_matches_secret(str(given).strip(), self._token))
        secure = request.scope["scheme"] == "https"
        response.set_cookie(_COOKIE, self._cookie, _COOKIE_SECONDS, secure=secure, httponly=True, samesite="strict")
        return response


class Guard:
    """ASGI middleware that refuses the requests and websockets that `Access.check` does not pass."""

    def __init__(self, app: ASGIApp, access: Access) -> None:
        self._app = app
        self._access = access

    async def __call__(self, scope: Scope, receive: Receive, send: Send) -> None:
        try:
            self._access.check(HTTPConnection(scope))
        except HttpError as error:
            if scope["type"] == "websocket":
                await send({"type": "websocket.close"})  # Before the handshake, the client sees this as a 403.
            else:
                await error_response(error)(scope, receive, send)
            return
        await self._app(scope, receive, send)
