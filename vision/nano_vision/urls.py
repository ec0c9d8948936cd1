"""Splits a camera's URL, whose password may hold any character, and writes it so that no library can misread it."""

import ipaddress
import re
import shlex
from dataclasses import dataclass, field
from urllib.parse import quote, unquote

from nano.errors import InputError
from nano.expanded_text import variables_in

SCHEME = re.compile(r"\s*(?P<scheme>[A-Za-z][A-Za-z0-9+]{0,15})://")
_HOST = re.compile(r"(?P<name>[\w.-]+|\[[0-9A-Fa-f:.]+(%[\w.-]+)?\])(:(?P<port>[0-9]{0,5}))?(?=[/?#]|\Z)")
_SETTING = re.compile(r"[/?&;_][A-Za-z]{3,}=")

# A variable's value is swapped to private-use characters while a text is split, so that it cannot act as a delimiter.
_DELIMITERS = "/?#@&+ \t\"'\\"
_SHIELD = {ord(character): 0xF0000 + ord(character) for character in _DELIMITERS}
_UNSHIELD = {shielded: plain for plain, shielded in _SHIELD.items()}
_SHIELD_QUOTES = {plain: shielded for plain, shielded in _SHIELD.items() if chr(plain) in " \t\"'\\"}


@dataclass(frozen=True, repr=False)
class Url:
    """The parts of a URL, as they were written."""

    scheme: str
    login: str | None
    """The user and the password, with a colon between them."""
    host: str
    """The host, with its port if it has one."""
    rest: str
    """The path and the query."""
    doubtful: bool = False
    """Whether another reading is possible, by which the host would be a part of a password."""
    from_variables: frozenset[int] = field(default_factory=frozenset)
    """The positions in `rest` that came from environment variables."""


def _shielded(text: str) -> str:
    """Returns the text with the delimiters shielded in each variable that stands for a user, password or setting."""
    variables = variables_in(text)
    typed = text
    for _, start, end in variables:
        typed = typed[:start] + "x" * (end - start) + typed[end:]
    for _, start, end in variables:
        before = typed[:start].rpartition(" ")[2]
        in_login = re.search(r"://[^/@]*\Z", before) and re.match(r"[^/\s]*@", typed[end:])
        is_setting = re.search(r"(://.*[/?&;_]\w+|\buser-(id|pw))=[\"']?\Z", before)
        if in_login or is_setting:
            text = text[:start] + text[start:end].translate(_SHIELD) + text[end:]
        elif re.search(r"\b(location|uri)=[\"']?\Z", before):
            text = text[:start] + text[start:end].translate(_SHIELD_QUOTES) + text[end:]
    return text


def _host_at(text: str, start: int) -> re.Match[str] | None:
    host = _HOST.match(text, start)
    return host if host and int(host["port"] or 0) < 65536 else None


def _is_numeric(host: re.Match[str]) -> bool:
    try:
        ipaddress.ip_address(host["name"].strip("[]"))
    except ValueError:
        return False
    return True


def _is_likelier(later: re.Match[str], standard: re.Match[str]) -> bool:
    """Returns whether the host after a later @ is meant, although the URL is also valid by the standard's reading."""
    between = later.string[standard.end() : later.start()]
    if between.startswith("#") or standard["port"] == "":  # A camera has no use for a fragment or an empty port.
        return True
    if _is_numeric(later) and "." not in standard["name"] and not _is_numeric(standard) and "://" not in between:
        return True
    if _SETTING.search(between):  # as in ?user=me@site.com
        return False
    if _is_numeric(later) or _is_numeric(standard):
        return _is_numeric(later)
    return bool(later["port"]) or later.end() < len(later.string) or "." not in standard["name"]


def _find_host(text: str) -> tuple[re.Match[str], bool]:
    """Returns the host in what follows a URL's scheme, and whether that choice is doubtful."""
    authority = re.split(r"[/?#]", text, maxsplit=1)[0]
    standard = _host_at(text, authority.rfind("@") + 1)
    # Only a password may hold / ? or #, so a later @ can end the login only if a colon comes before those.
    later_starts = [at.end() for at in re.finditer("@", text) if at.start() > len(authority) and ":" in authority]
    later_hosts = [host for start in later_starts if (host := _host_at(text, start))]
    if later_hosts and not standard:
        outside_settings = [
            each for each in later_hosts if not _SETTING.search(text, later_hosts[0].end(), each.start())
        ]
        return outside_settings[-1], False
    if not standard:
        raise InputError(
            "The camera's URL has no valid host and port. Write it as rtsp://USER:PASSWORD@HOST:PORT/PATH."
        )
    for later in reversed(later_hosts):
        if _is_likelier(later, standard):
            return later, standard["port"] != "" and "=" in text[standard.end() : later.start()]
    return standard, "@" in text[standard.end() :]


def split_url(text: str) -> Url:
    """Splits a text that matches SCHEME. No error quotes it."""
    scheme = SCHEME.match(text)
    assert scheme
    after_scheme = _shielded(text)[scheme.end() :].rstrip()
    host, doubtful = _find_host(after_scheme)
    login = after_scheme[: host.start() - 1].translate(_UNSHIELD) if host.start() else None
    rest_start = scheme.end() + host.end()
    from_variables = {
        position - rest_start for _, start, end in variables_in(text) for position in range(max(start, rest_start), end)
    }
    return Url(
        scheme["scheme"].lower(), login, host[0], after_scheme[host.end() :], doubtful, frozenset(from_variables)
    )


def _encode(text: str, characters: str) -> str:
    """Percent-encodes the characters of a regular expression's class, and all that are blank or not valid Unicode."""
    special = rf"[\x00-\x20\x7f\udc80-\udcff{characters}]"
    return re.sub(special, lambda match: quote(match[0], safe="", errors="surrogateescape"), text)


def _logins(written: str) -> list[str]:
    """Returns what a login may mean, the likelier first. %41 may stand for A, or be three characters of a password."""
    decoded = unquote(written, errors="surrogateescape")
    if decoded == written or "\0" in decoded:
        return [written]
    is_well_encoded = not re.search("%(?![0-9A-Fa-f]{2})", written)
    return [decoded, written] if is_well_encoded else [written, decoded]


def _encoded_rest(url: Url) -> str:
    rest = url.rest
    if url.scheme.startswith("http"):  # Over RTSP, a camera gets the path as it was written.
        path, equals, settings = rest.partition("=")
        rest = path + equals + settings.replace("#", "%23")
        rest = rest.translate({shielded: f"%{plain:02X}" for shielded, plain in _UNSHIELD.items()})
    return _encode(rest.translate(_UNSHIELD), "")


def locations(url: Url) -> list[str]:
    """Returns the URL in standard form, once for each meaning of its login."""
    place = url.host + _encoded_rest(url)
    if url.login is None:
        return [f"{url.scheme}://{place}"]
    # Little is encoded, because FFmpeg has room for only 127 bytes of an RTSP login.
    logins = [_encode(login, r"%/?#@\[\]") for login in _logins(url.login)]
    return [f"{url.scheme}://{login}@{place}" for login in logins]


def for_gstreamer(location: str) -> str:
    """Returns a URL in standard form with nothing left in it that means something in a pipeline's description."""
    parts = re.fullmatch(r"(\w+://)([^/?#@]*)(@.*)", location)
    if not parts:
        return location
    user, colon, password = parts[2].partition(":")
    return parts[1] + quote(user, safe="%") + colon + quote(password, safe="%") + parts[3]


def pipeline_words(text: str) -> list[str]:
    """Splits a GStreamer pipeline as a shell would, and encodes the login of each URL in it.

    Raises ValueError if a quote is not closed.
    """
    words = []
    for word in shlex.split(_shielded(text)):
        setting = re.fullmatch(r"((?:location|uri)=)((?:rtsp[sthu]*|https?)://.*@.*)", word, re.DOTALL)
        if setting:
            word = setting[1] + for_gstreamer(locations(split_url(setting[2]))[0])
        words.append(word.translate(_UNSHIELD))
    return words
