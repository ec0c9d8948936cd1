"""A peer on loopback that stalls as a test tells it to, and later behaves."""

import json
import socket
import threading
import time
from contextlib import suppress
from http.server import BaseHTTPRequestHandler


def trickle(start, piece=b"x"):
    """Sends `start`, and then a piece every 10 ms for ever."""

    def behave(connection):
        connection.recv(65536)
        connection.sendall(start)
        while True:
            time.sleep(0.01)
            connection.sendall(piece)

    return behave


class Peer:
    """Calls `behave` with each connection. Without that it is a healthy webhook, which keeps the `events`.

    Until `listen`, its port is taken but refuses connections.
    """

    def __init__(self, behave=None, listening=True, seconds_per_event=0):
        self.behave, self.events, self.connections = behave, [], 0
        self.ended = threading.Event()
        self._seconds_per_event = seconds_per_event
        self._socket = socket.socket()
        self._socket.bind(("127.0.0.1", 0))
        self.port = self._socket.getsockname()[1]
        self.url = f"http://127.0.0.1:{self.port}"
        if listening:
            self.listen()

    def listen(self):
        self._socket.listen()
        threading.Thread(target=self._accept, daemon=True).start()

    def silent(self, connection):
        self.ended.wait()

    def _accept(self):
        with suppress(OSError):
            while True:
                threading.Thread(target=self._serve, args=self._socket.accept(), daemon=True).start()

    def _serve(self, connection, address):
        self.connections += 1
        with connection, suppress(OSError):
            if self.behave:
                self.behave(connection)
            else:
                _Hook(connection, address, self)

    def __enter__(self):
        return self

    def __exit__(self, *exception):
        self.ended.set()
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self._socket.close()


class _Hook(BaseHTTPRequestHandler):
    def do_POST(self):
        self.server.events.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        time.sleep(self.server._seconds_per_event)
        self.send_response(204)
        self.end_headers()

    def log_message(self, *arguments):
        pass
