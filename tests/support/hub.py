"""A stand-in for the Hub on loopback, whose repositories are folders. The real client talks to it."""

import hashlib
import json
import re
import socket
import struct
import threading
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import unquote, urlsplit

_LISTING = re.compile(r"/api/models/(?P<name>[^/]+/[^/]+)/revision/(?P<revision>.+)")
_FILE = re.compile(r"/(?P<name>[^/]+/[^/]+)/resolve/(?P<revision>[^/]+)/(?P<file>.+)")


def _files(folder):
    return {str(path.relative_to(folder)): path for path in sorted(folder.rglob("*")) if path.is_file()}


def commit_of(folder):
    stamps = [(str(path), path.stat().st_mtime_ns) for path in _files(folder).values()]
    return hashlib.sha1(repr(stamps).encode()).hexdigest()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        hub = self.server
        request = f"{self.command} {self.path}"
        hub.requests.append(request)
        self.fault = next(
            (queue.pop(0) for key, queue in hub.faults.items() if queue and re.search(key, request)), None
        )
        if self.fault == "reset":
            self.connection.setsockopt(socket.SOL_SOCKET, socket.SO_LINGER, struct.pack("ii", 1, 0))
            self.connection.close()
        elif self.fault == "silence":
            hub.closing.wait()
        elif isinstance(self.fault, tuple):
            self._send(*self.fault)
        else:
            self._answer(urlsplit(self.path).path)

    do_HEAD = do_GET

    def _answer(self, path):
        asked = _LISTING.fullmatch(path) or _FILE.fullmatch(path)
        name, revision = asked["name"], unquote(asked["revision"])
        revisions = {}
        for key, folder in self.server.repositories.items():
            if key.partition("@")[0] == name:
                revisions |= dict.fromkeys((key.partition("@")[2] or "main", commit_of(folder)), folder)
        if revision not in revisions:
            return self._send(404, {"X-Error-Code": "RevisionNotFound" if revisions else "RepoNotFound"})
        commit, files = commit_of(revisions[revision]), _files(revisions[revision])
        if asked.re is _LISTING:
            listing = {"id": name, "sha": commit, "siblings": [{"rfilename": file} for file in files]}
            return self._send(200, {}, json.dumps(listing).encode())
        file = unquote(asked["file"])
        if file not in files:
            return self._send(404, {"X-Error-Code": "EntryNotFound", "X-Repo-Commit": commit})
        data = files[file].read_bytes()
        if self.command == "GET":
            self.server.downloaded.add(f"{name}/{file}")
        return self._send(200, {"X-Repo-Commit": commit, "ETag": hashlib.sha1(data).hexdigest()}, data)

    def _send(self, status, headers, body=b"{}"):
        half = body[: len(body) // 2]
        self.send_response(status)
        for name, value in {"Content-Length": len(half if self.fault == "short" else body), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
        if self.command != "HEAD":
            self.wfile.write(half if self.fault in ("cut", "short") else body)

    def log_message(self, *arguments):
        pass


@contextmanager
def stand_in_hub(tmp_path, monkeypatch):
    """`repositories` maps "owner/name" or "owner/name@revision" to a folder.

    `faults` maps a regex over "METHOD path" to what the next such requests get: (status, headers), "reset", "silence",
    "cut" (half of the promised body) or "short" (half of it, with a length to match).
    """
    with ThreadingHTTPServer(("127.0.0.1", 0), _Handler) as hub:
        hub.repositories, hub.faults, hub.requests, hub.downloaded = {}, {}, [], set()
        hub.closing = threading.Event()
        hub.url = f"http://127.0.0.1:{hub.server_port}"
        settings = {
            "ENDPOINT": hub.url,
            "HUGGINGFACE_CO_URL_TEMPLATE": hub.url + "/{repo_id}/resolve/{revision}/{filename}",
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_HUB_OFFLINE": False,
        }
        monkeypatch.setattr("huggingface_hub.hf_api.api.endpoint", hub.url)
        for name, value in settings.items():
            monkeypatch.setattr(f"huggingface_hub.constants.{name}", value)
        monkeypatch.delenv("HF_TOKEN", raising=False)
        threading.Thread(target=hub.serve_forever, kwargs={"poll_interval": 0.02}, daemon=True).start()
        try:
            yield hub
        finally:
            hub.closing.set()
            hub.shutdown()
