"""The rules of the HTTP client, as its three users show them: remote models, webhooks and picture URLs."""

import io
import logging
import os
import socket
import ssl
import subprocess
import sys
import threading
import time
from contextlib import contextmanager, suppress

import pytest
from PIL import Image

from nano import NanoError, NanoLLM, http_client
from nano.media.pictures import Picture
from nano_plugins import Webhook
from tests.support.remote import HANG, PretendServer, Status, delta, says
from tests.support.servers import serve
from tests.support.tools import require_program


@pytest.fixture(autouse=True)
def plain_environment(monkeypatch):
    monkeypatch.setattr("nano.backoff.FIRST_PAUSE", 0.001)
    for name in list(os.environ):
        if name.lower().endswith("_proxy") or name.startswith("SSL_CERT_"):
            monkeypatch.delenv(name)


def png(path=""):
    Image.new("RGB", (3, 2), "red").save(file := io.BytesIO(), "PNG")
    return 200, {}, file.getvalue()


@contextmanager
def raw_server(answer):
    """Yields the URL of a server that reads one request, and then calls `answer` with its socket."""

    def run():
        with suppress(OSError), listener.accept()[0] as connection:
            connection.recv(65536)
            answer(connection)

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=run, daemon=True).start()
        yield f"http://127.0.0.1:{listener.getsockname()[1]}"


def endless(head, piece, pause=0.0):
    def answer(connection):
        connection.sendall(head.encode() + b"\r\n\r\n")
        while True:
            connection.sendall(piece)
            time.sleep(pause)

    return answer


def test_importing_nano_does_not_import_the_library():
    code = "import sys, nano, nano.backends.remote.call, nano_plugins.nodes.webhook; sys.exit('httpx2' in sys.modules)"
    subprocess.run([sys.executable, "-c", code], check=True)


def test_only_pictures_go_through_a_proxy(monkeypatch):
    with serve(png) as proxy, serve(png) as site, PretendServer() as remote:
        monkeypatch.setenv("http_proxy", proxy.url.removeprefix("http://"))
        monkeypatch.setenv("all_proxy", proxy.url.replace("http", "socks5"))
        NanoLLM.from_pretrained("model", base_url=remote.url, api_token="key")
        Webhook(f"{site.url}/hook").process({})
        Picture(f"{site.url}/a.png")
        monkeypatch.setenv("no_proxy", "127.0.0.1")
        Picture(f"{site.url}/b.png")
    assert [path for path, _ in proxy.requests] == [f"{site.url}/a.png"]
    assert [path for path, _ in site.requests] == ["/hook", "/b.png"]


def test_only_pictures_follow_redirects():
    places = {"/old.png": "/new.png", "/loop.png": "/loop.png", "/file.png": "file:///new.png"}
    with serve(lambda path: (307, {"Location": places[path]}, b"") if path in places else png()) as site:
        with pytest.raises(NanoError, match="status 307"):
            Webhook(f"{site.url}/old.png").process({})
        assert len(site.requests) == 1
        assert Picture(f"{site.url}/old.png").image().size == (3, 2)
        with pytest.raises(NanoError, match="redirects over 10 times"):
            Picture(f"{site.url}/loop.png")
        with pytest.raises(NanoError, match=r"Cannot download .* unsupported protocol"):
            Picture(f"{site.url}/file.png")


def test_the_body_of_a_redirect_is_not_read():
    with serve(png) as site, raw_server(endless(f"HTTP/1.0 302 Found\r\nLocation: {site.url}/", b"x", 0.01)) as url:
        assert Picture(f"{url}/a.png").image().size == (3, 2)


def test_a_download_has_limits_of_size_and_time(monkeypatch):
    with raw_server(endless("HTTP/1.0 200 OK", bytes(1 << 20))) as url, pytest.raises(NanoError, match="over 32 MB"):
        Picture(f"{url}/a.png")
    monkeypatch.setattr("nano.media.picture_files._DOWNLOAD_SECONDS", 0.3)
    with raw_server(endless("HTTP/1.0 200 OK", b"x", 0.01)) as url, pytest.raises(NanoError, match=r"over 0\.3 s"):
        Picture(f"{url}/a.png")


@pytest.mark.parametrize(("status", "message"), [(200, "over 4 MB"), (500, "answered 500")])
def test_a_remote_servers_answer_has_a_size_limit(status, message):
    with raw_server(endless(f"HTTP/1.0 {status} X", bytes(1 << 20))) as url, pytest.raises(NanoError, match=message):
        NanoLLM.from_pretrained("model", base_url=url)


@pytest.mark.parametrize("head", ["HTTP/1.1 100 Continue", "HTTP/1.1 200 OK", "HTTP/1.1 503 Later"])
def test_a_remote_server_cannot_trickle_past_the_timeout(head):
    piece = b"HTTP/1.1 100 Continue\r\n\r\n" if "100" in head else b" "
    with raw_server(endless(head, piece, 0.01)) as url, pytest.raises(NanoError, match="request_timeout"):
        NanoLLM.from_pretrained("model", base_url=url, request_timeout=0.2, max_retries=0)


def test_a_webhook_times_out():
    with raw_server(lambda connection: time.sleep(5)) as url, pytest.raises(NanoError, match="timed out"):
        Webhook(url, timeout=0.2, attempts=1).process({})


def test_a_webhook_takes_values_with_the_stray_whitespace_of_a_pasted_secret():
    with serve(png) as site:
        Webhook(f"{site.url}/hook\n", {"X-Key": " k ", "content-type": "text/plain"}).process({})
    ((path, headers),) = site.requests
    assert (path, headers["X-Key"], headers.get_all("Content-Type")) == ("/hook", "k", ["text/plain"])


def test_debug_logs_hold_no_secret_and_other_clients_still_log(caplog):
    import httpx2

    for logger in (None, "httpx2", "httpcore2"):  # A command that ran in this process may have quieted the library.
        caplog.set_level(logging.DEBUG, logger)
    with serve(lambda path: (200, {"X-Echo": path}, png()[2])) as site, PretendServer() as remote:
        Webhook(f"{site.url}/s3cret", {"X-Key": "s3cret"}).process({})
        Picture(f"{site.url}/a.png?key=s3cret")
        remote.answers += [Status(503, headers=[("X-Echo", "s3cret")]), says("Hello")]
        NanoLLM.from_pretrained("model", base_url=remote.url, api_token="s3cret").generate("Hi").wait(30)
        httpx2.get(f"{site.url}/public")
    assert "s3cret" not in caplog.text and "/public" in caplog.text


def test_a_request_can_be_cancelled_before_its_response_begins():
    cancellation = http_client.Cancellation()

    def cancel_and_say_nothing(connection):
        cancellation.cancel()
        time.sleep(60)

    with (
        raw_server(cancel_and_say_nothing) as url,
        pytest.raises(ConnectionError),
        http_client.request("GET", url, timeout=30, cancellation=cancellation),
    ):
        pass


def test_requests_leave_no_socket_open():
    with PretendServer() as remote:
        model = NanoLLM.from_pretrained("model", base_url=remote.url)
        before = len(os.listdir("/proc/self/fd"))  # noqa: PTH208
        remote.answers += [None, Status(503), says("Hello")] * 10
        replies = [model.generate("Hi").wait(30) for _ in range(10)]
        assert len(os.listdir("/proc/self/fd")) < before + len(replies)  # noqa: PTH208


def test_a_private_authority_is_trusted_through_ssl_cert_file_and_tls_can_be_cancelled(tmp_path, monkeypatch):
    pem = tmp_path / "server.pem"
    request = "req -x509 -newkey rsa:2048 -nodes -subj /CN=nano -addext subjectAltName=IP:127.0.0.1"
    command = [require_program("openssl"), *request.split(), "-keyout", pem, "-out", pem]
    subprocess.run(command, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain(pem)
    handshakes = []

    class TlsServer(PretendServer):
        def get_request(self):
            connection, address = super().get_request()
            handshakes.append(address)
            return context.wrap_socket(connection, server_side=True), address

    with TlsServer() as remote:
        url = remote.url.replace("http", "https")
        with pytest.raises(NanoError, match="CERTIFICATE_VERIFY_FAILED"):
            NanoLLM.from_pretrained("model", base_url=url)
        assert len(handshakes) == 1
        monkeypatch.setenv("SSL_CERT_FILE", str(pem))
        remote.answers.append([delta(content="Hel"), HANG])
        reply = NanoLLM.from_pretrained("model", base_url=url).generate("Hi")
        assert next(reply) == "Hel"
        reply.stop()
        assert reply.wait(30).finish_reason == "cancelled"
