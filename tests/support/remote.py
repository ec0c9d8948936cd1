"""A pretend OpenAI server, for what a real one cannot be made to do."""

import json
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

HANG = object()
"""In a stream: waits for the client to hang up."""


class Status(NamedTuple):
    code: int
    message: str = "no"
    headers: tuple = ()


def delta(finish=None, **keys):
    return {"choices": [{"delta": keys, "finish_reason": finish}]}


def says(text):
    return [delta(content=text), delta("stop")]


class _Handler(BaseHTTPRequestHandler):
    def _begin(self, status, kind, headers=()):
        self.server.headers.append(self.headers)
        self.send_response(status)
        for header in [("Content-Type", kind), *headers]:
            self.send_header(*header)
        self.end_headers()

    def do_GET(self):
        self._begin(200, "application/json")
        self.wfile.write(json.dumps({"data": [self.server.card]}).encode())

    def do_POST(self):
        self.server.bodies.append(json.loads(self.rfile.read(int(self.headers["Content-Length"]))))
        answer = self.server.answers.pop(0)
        if isinstance(answer, Status):
            self._begin(answer.code, "application/json", answer.headers)
            self.wfile.write(json.dumps({"error": {"message": answer.message}}).encode())
        elif answer is not None:
            self._begin(200, "text/event-stream")
            for event in answer:
                if event is HANG:
                    self.rfile.read()
                    self.server.hung_up.set()
                else:
                    self.wfile.write(
                        event if isinstance(event, bytes) else f"data: {json.dumps(event)}\r\n\r\n".encode()
                    )

    def log_message(self, *arguments):
        pass


class PretendServer(ThreadingHTTPServer):
    """Each of `answers` is a Status, a stream of events or bytes, or None for a dropped connection."""

    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.is_up = True
        """While it is False, each connection is closed at once."""
        self.url = f"http://127.0.0.1:{self.server_port}/v1"
        self.card = {"id": "owner/model", "owned_by": "vllm", "max_model_len": 1000}
        self.answers, self.bodies, self.headers, self.hung_up = [], [], [], threading.Event()
        threading.Thread(target=self.serve_forever, kwargs={"poll_interval": 0.005}, daemon=True).start()

    def verify_request(self, request, address):
        return self.is_up

    def handle_error(self, request, address):
        """Clients hang up on purpose."""

    def __exit__(self, *exception):
        self.shutdown()
        super().__exit__(*exception)
