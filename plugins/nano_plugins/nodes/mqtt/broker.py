"""Where a broker is, and how to log in to it."""

import ssl
from contextlib import suppress
from importlib.metadata import PackageNotFoundError, version
from typing import Any
from urllib.parse import unquote, urlsplit

from nano.errors import InputError, RemoteError
from nano.files import read_text, user_path
from nano.safe_text import keep_secret

_PORTS = {"mqtt": 1883, "mqtts": 8883}
_LONGEST_STRING = 65_535
_LARGEST_PACKET = 4_000_000


def paho_version() -> str:
    """Returns paho-mqtt's version, or raises if it is missing or too old. Ubuntu's own is 1.x, whose API differs."""
    with suppress(PackageNotFoundError):
        found = version("paho-mqtt")
        if not found.startswith("1."):
            return found
    raise InputError("MQTT needs paho-mqtt 2. Run: pip install 'paho-mqtt>=2.1'")


def _is_mqtt_string(text: str) -> bool:
    return text.isprintable() and len(text.encode()) <= _LONGEST_STRING


def check_topic(topic: str, wildcards: bool = False) -> str:
    if not topic or not _is_mqtt_string(topic):
        raise InputError("An MQTT topic must be one line of text, such as door/events.")
    levels = topic.split("/")
    if wildcards:
        if levels[-1] == "#":
            levels.pop()
        levels = [level for level in levels if level != "+"]
    if any("+" in level or "#" in level for level in levels):
        rule = "+ must be a whole level, and # the last" if wildcards else "+ and # are only for subscribing"
        raise InputError(f"In the topic {topic}, {rule}.")
    return topic


def split_login(url: str) -> tuple[str, str | None, str | None]:
    """Returns a broker's URL without its user and password, and those two with any %-escapes decoded."""
    scheme, slashes, rest = url.partition("://")
    login, has_login, address = rest.rpartition("@")
    if not has_login:
        return url, None, None
    username, has_password, password = login.partition(":")
    keep_secret(password)
    return scheme + slashes + address, unquote(username), unquote(password) if has_password else None


def _tls(ca_file: str | None) -> ssl.SSLContext:
    if ca_file is None:
        return ssl.create_default_context()
    try:  # Given no text at all, ssl would trust the system's authorities.
        return ssl.create_default_context(cadata=read_text(user_path(ca_file)) or "an empty file")
    except (ssl.SSLError, TypeError):
        raise InputError(
            f"{ca_file} holds no certificate in PEM form, or holds other text that is not ASCII."
        ) from None


class Broker:
    """A broker's checked address and login. No message repeats the URL as given, since it may hold a password."""

    def __init__(self, url: str, username: str | None, password: str | None, ca_file: str | None) -> None:
        paho_version()
        if "@" in url:
            raise InputError("Give the broker's user and password as username and password, not in its URL.")
        try:
            parts = urlsplit(url.strip())
            self.host = parts.hostname or ""
            self.port = _PORTS[parts.scheme] if parts.port is None else parts.port
            usable = parts.scheme in _PORTS and self.host.encode("idna") and self.port
        except (KeyError, ValueError):
            usable = False
        if not usable or parts.path.strip("/") or parts.query or parts.fragment:
            raise InputError("broker must be mqtt://HOST or mqtts://HOST, with a :PORT if it has another.")
        if password is not None and not username:
            raise InputError("A password needs a username.")
        if not _is_mqtt_string(username or "") or not _is_mqtt_string(password or ""):
            raise InputError("The username and the password must each be one line. Look for a line ending after them.")
        if ca_file is not None and parts.scheme != "mqtts":
            raise InputError("ca_file is for an encrypted connection. Start broker with mqtts://.")
        self.name = f"{parts.scheme}://{parts.netloc}"
        keep_secret(password)
        self._login = (username, password)
        self._tls = _tls(ca_file) if parts.scheme == "mqtts" else None

    def client(self) -> Any:
        """Returns a new client for MQTT 5, the first version in which a broker can say that it refused a message."""
        from paho.mqtt import client
        from paho.mqtt.enums import CallbackAPIVersion

        class BoundedClient(client.Client):
            def _sock_recv(self, bufsize: int) -> bytes:
                """Reads the rest of a packet. paho has no limit on that but the protocol's, which is 268 MB."""
                if bufsize > _LARGEST_PACKET:
                    raise RemoteError(f"it sent a packet of over {_LARGEST_PACKET // 10**6} MB")
                return super()._sock_recv(bufsize)

        made = BoundedClient(CallbackAPIVersion.VERSION2, protocol=client.MQTTv5, reconnect_on_failure=False)
        made.username_pw_set(*self._login)
        if self._tls:
            made.tls_set_context(self._tls)
        return made
