"""The peers of the graph's sinks: one that works, and two that stall."""

import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any


def working_webhook(events: list[dict[str, Any]]) -> int:
    """Starts a receiver that adds each event to `events`, with the time at which it came. Returns its port."""

    class Handler(BaseHTTPRequestHandler):
        def log_message(self, *arguments: object) -> None:
            pass

        def do_POST(self) -> None:
            event = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            events.append(event | {"received": time.time()})
            self.send_response(204)
            self.end_headers()

    server = ThreadingHTTPServer(("127.0.0.1", 0), Handler)
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return server.server_port


def stalling_peer(greeting: bytes, trickle: bytes) -> int:
    """Starts a peer that sends `greeting`, then `trickle` each second, and never reads. Returns its port."""
    listener = socket.create_server(("127.0.0.1", 0))

    def stall(connection: socket.socket) -> None:
        with connection, suppress(OSError):
            time.sleep(0.2)
            connection.sendall(greeting)
            for _ in range(600):
                time.sleep(1)
                connection.sendall(trickle)

    def accept() -> None:
        while True:
            threading.Thread(target=stall, args=(listener.accept()[0],), daemon=True).start()

    threading.Thread(target=accept, daemon=True).start()
    return int(listener.getsockname()[1])


def trickling_webhook() -> int:
    return stalling_peer(b"HTTP/1.1 200 OK\r\nX-Slow: ", b"a")


def deaf_broker() -> int:
    """Starts an MQTT broker that accepts a connection, and then acknowledges nothing."""
    return stalling_peer(b"\x20\x02\x00\x00", b"")
