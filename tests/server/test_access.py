import asyncio
import json
import socket
import ssl
import stat
import subprocess
import urllib.request

import pytest
from websockets.asyncio.client import connect
from websockets.exceptions import InvalidStatus

from nano.server.guard import choose_token
from tests.support.appliance import serving
from tests.support.commands import error_of, python
from tests.support.tools import require_program

BEARER = {"Authorization": "Bearer s3cret"}


@pytest.fixture(scope="module")
def server(tiny_folder):
    with serving("--model", tiny_folder, "--allow-host", "Porch.example", env={"NANO_TOKEN": "s3cret"}) as server:
        yield server


@pytest.mark.parametrize(
    "path", ["/metrics", "/v1/models", "/v1/chat/completions", "/events/answers/0.jpg", "/frames/1.jpg", "/other"]
)
def test_every_route_with_data_needs_the_token(server, path):
    for headers in ({}, {"Authorization": "Bearer s3cre"}, {"Cookie": "nano_session=s3cret"}, {"Authorization": "é"}):
        status, body = server.request(f"{path}?token=s3cret", headers=headers)
        assert (status, body["error"]["code"]) == (401, "invalid_api_key")
    assert server.request(path, headers=BEARER)[0] in (200, 404, 405)
    assert "s3cret" not in server.log


def test_what_is_public_holds_no_data(server):
    assert server.request("/healthz") == (200, {"status": "ok"})
    assert server.request("/healthz", headers=BEARER)[1]["model"]["device"] == "cpu"
    assert b"<html" in server.request("/")[1] and server.request("/ui/main.js")[0] == 200
    for path in ("/ui/../metrics", "/ui/%2e%2e/%2e%2e/pyproject.toml", "/ui//etc/passwd", "/ui/__init__.py"):
        assert server.request(path)[0] == 404


def test_a_browser_trades_the_token_for_a_cookie_that_opens_the_websocket(server):
    assert server.request("/login", {"token": "wrong"})[0] == 401
    with urllib.request.urlopen(f"{server.url}/login", json.dumps({"token": "s3cret"}).encode()) as response:
        cookie, *attributes = response.headers["Set-Cookie"].split("; ")
    assert {"HttpOnly", "SameSite=strict"} <= set(attributes) and "s3cret" not in cookie
    with server.socket(additional_headers={"Cookie": cookie}, origin=server.url) as websocket:
        assert websocket.ask("chat.list")["chats"] == []
    for options in ({}, {"additional_headers": {"Cookie": cookie}, "origin": "http://127.0.0.1:1"}):
        with pytest.raises(InvalidStatus, match="403"), server.socket(**options):
            pass


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:8050", "Origin": "http://[::1]:8050"}, 200),
        ({"Host": "PORCH.example", "Origin": "https://porch.example"}, 200),
        ({"Host": "rebound.example", "Origin": "http://rebound.example"}, 403),
        ({"Host": "localhost.rebound.example"}, 403),
        ({"Host": ""}, 403),
        ({"Origin": "http://elsewhere.example"}, 403),
        ({"Origin": "http://porch.example:81"}, 403),
        ({"Origin": "null"}, 403),
    ],
)
def test_host_and_origin(server, headers, status):
    assert server.request("/metrics", headers=BEARER | headers)[0] == status


def test_any_address_but_loopback_gets_a_private_token_that_lasts(tmp_path, monkeypatch):
    monkeypatch.delenv("NANO_TOKEN", raising=False)
    path = tmp_path / "token"
    assert [choose_token(None, host, path) for host in ("127.0.0.1", "::1", "localhost")] == [None] * 3
    tokens = {choose_token(None, host, path) for host in ("0.0.0.0", "::", "", "jetson.local")}
    assert tokens == {path.read_text().strip()} and len(tokens.pop()) >= 32
    assert stat.S_IMODE(path.stat().st_mode) == 0o600


async def first_status(server, trusting):
    """Uses the asyncio client. Over TLS on a busy machine, the threaded one's handshake now and then times out."""
    async with connect(f"wss{server.url.removeprefix('https')}/ws", ssl=trusting, proxy=None) as websocket:
        while (push := json.loads(await asyncio.wait_for(websocket.recv(), 120)))["type"] != "status":
            pass
        return push


def test_tls(tiny_folder, tmp_path):
    certificate, key = tmp_path / "cert.pem", tmp_path / "key.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=nano -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *request.split(), "-out", certificate, "-keyout", key]
    subprocess.run(command, capture_output=True, check=True)
    assert "matching pair" in error_of(python("-m", "nano", "serve", "--tls-cert", certificate))
    trusting = ssl.create_default_context(cafile=certificate)
    with serving("--model", tiny_folder, "--tls-cert", certificate, "--tls-key", key) as server:
        with urllib.request.urlopen(f"{server.url}/healthz", context=trusting) as response:
            assert json.load(response)["status"] == "ok"
        assert asyncio.run(first_status(server, trusting))["protocol"] == 1


def test_mistakes_end_it_with_one_message(tmp_path):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        assert "already in use" in error_of(python("-m", "nano", "serve", "--port", taken.getsockname()[1]))
    assert "not empty" in error_of(python("-m", "nano", "serve", "--token", ""))
    assert "config.json" in error_of(python("-m", "nano", "serve", "--port", 0, "--model", tmp_path))
