"""The server's own files: after a power cut, on a full disk, and with a second server."""

import os
import shutil
import stat
import subprocess
import sys
from types import SimpleNamespace

import pytest

from nano import ChatHistory, NanoError
from nano.chat.message import ChatMessage
from nano.graph.file import GraphFile
from nano.server import chat_store, state_folder
from nano.server.chat_store import ChatStore
from nano.server.guard import choose_token
from nano_plugins import live
from tests.support.appliance import eventually, home_with_bundles, serving
from tests.support.commands import error_of, python

POWER_CUTS = {
    "empty": lambda data: b"",
    "zeros": lambda data: bytes(len(data)),
    "cut off early": lambda data: data[:5],
    "ends in zeros": lambda data: data[: len(data) // 2].ljust(len(data), b"\0"),
}


@pytest.fixture(autouse=True)
def no_token(monkeypatch):
    monkeypatch.delenv("NANO_TOKEN", raising=False)


@pytest.mark.parametrize("damage", POWER_CUTS)
def test_a_damaged_token_is_made_anew(tmp_path, damage, caplog):
    path = tmp_path / "token"
    old = choose_token(None, "0.0.0.0", path)
    path.write_bytes(POWER_CUTS[damage](path.read_bytes()))
    new = choose_token(None, "0.0.0.0", path)
    assert new == path.read_text().strip() != old and len(new) == len(old)
    assert stat.S_IMODE(path.stat().st_mode) == 0o600 and "made anew" in caplog.text


def test_a_file_on_a_drive_that_is_mounted_late_is_left_alone(disk, tmp_path, monkeypatch, caplog):
    monkeypatch.setattr(state_folder, "_RETRY_SECONDS", 0.02)
    (tmp_path / "drive").mkdir()
    (tmp_path / "drive" / "graph.yaml").write_text("the user's own")
    (tmp_path / "home").symlink_to(disk.path)
    disk.fill("read-only")
    assert not state_folder.renew(tmp_path / "home" / "graph.yaml", b"the default")
    (tmp_path / "mounted").symlink_to(tmp_path / "drive")
    (tmp_path / "mounted").replace(tmp_path / "home")
    eventually(lambda: "Restart the server" in caplog.text)
    assert [path.read_text() for path in (tmp_path / "drive").iterdir()] == ["the user's own"]


def test_a_token_is_written_when_the_disk_has_room(disk, monkeypatch):
    monkeypatch.setattr(state_folder, "_RETRY_SECONDS", 0.02)
    disk.fill()
    token = choose_token(None, "0.0.0.0", disk.path / "token")
    disk.free()
    eventually((disk.path / "token").exists)
    assert choose_token(None, "0.0.0.0", disk.path / "token") == token


def test_the_default_graph_is_made_anew_wherever_it_is_cut_off_but_not_for_a_mistake(tmp_path):
    appliance = SimpleNamespace(folder=tmp_path, choice=SimpleNamespace(open_graph=GraphFile))
    path = live._open_default_graph(appliance).path
    whole = path.read_bytes()
    edited = whole.replace(b"Describe", b"Say")
    cuts = [whole[:length] for length in range(0, len(whole) - 1, 11)]
    for content in [*(damage(whole) for damage in POWER_CUTS.values()), *cuts, edited[:-30]]:
        path.write_bytes(content)
        assert list(live._open_default_graph(appliance).nodes) == ["webcam", "gate", "ask", "alerts"]
        assert path.read_bytes() == whole
    assert edited[:-30] in [each.read_bytes() for each in tmp_path.glob("graph.yaml.damaged*")]
    for content in (whole, whole.rstrip()):
        path.write_bytes(content.replace(b"FrameGate", b"FrameGoat"))
        with pytest.raises(NanoError, match="FrameGoat"):
            live._open_default_graph(appliance)


def test_the_first_releases_default_graph_gains_alerts_unless_it_was_edited(tmp_path):
    appliance = SimpleNamespace(folder=tmp_path, choice=SimpleNamespace(open_graph=GraphFile))
    path = tmp_path / "graph.yaml"
    path.write_bytes(live._FIRST_DEFAULT_GRAPH)
    assert live._open_default_graph(appliance).nodes["alerts"].status() == []
    assert list(tmp_path.iterdir()) == [path]
    without_alerts = b"".join(line for line in path.read_bytes().splitlines(True) if b"lerts" not in line)
    for edited in (live._FIRST_DEFAULT_GRAPH + b"# mine\n", without_alerts):
        path.write_bytes(edited)
        assert "alerts" not in live._open_default_graph(appliance).nodes and path.read_bytes() == edited


def test_an_edited_graph_that_is_cut_off_inside_any_line_does_not_stop_the_server(tmp_path):
    appliance = SimpleNamespace(folder=tmp_path, choice=SimpleNamespace(open_graph=GraphFile))
    path = live._open_default_graph(appliance).path
    edited = path.read_bytes().replace(b"Describe", b"Say")
    for length in range(edited.index(b"Say"), len(edited)):
        if not edited[:length].endswith(b"\n"):
            path.write_bytes(edited[:length])
            assert live._open_default_graph(appliance).nodes


@pytest.mark.parametrize("damage", POWER_CUTS)
def test_a_damaged_chat_and_cache_can_be_saved_over(tiny, tmp_path, damage):
    chat, path, cache = ChatHistory(tiny), tmp_path / "chat.json", tmp_path / "chat.json.kv"
    chat.append("user", "the cat")
    chat.save(path, cache=True)
    cache.write_bytes(POWER_CUTS[damage](cache.read_bytes()))
    chat.load(path)
    damaged = POWER_CUTS[damage](path.read_bytes())
    path.write_bytes(damaged)
    chat.save(path, cache=True)
    chat.load(path)
    assert [each.read_bytes() for each in tmp_path.glob("*.damaged")] == [damaged] * bool(damaged)


def test_a_chat_that_python_saves_deletes_nothing_on_a_full_disk(tiny, disk):
    chat = ChatHistory(tiny)
    chat.save(disk.path / "old.json")
    disk.fill()
    with pytest.raises(NanoError, match="No space left"):
        chat.save(disk.path / "new.json")
    assert sorted(path.name for path in disk.path.iterdir()) == ["filler", "old.json"]


def test_the_servers_oldest_chats_make_room_but_not_for_a_huge_one(disk, monkeypatch):
    monkeypatch.setattr(chat_store, "MAX_UNSAVED_BYTES", 1000)
    store = ChatStore(disk.path / "chats")
    for number in range(10):
        store.save(str(number), [ChatMessage("user", "Hello")])
        os.utime(disk.path / "chats" / f"{number}.json", (number, number))
    disk.fill()
    store.save("0", [ChatMessage("user", "Hello again")])
    with pytest.raises(NanoError, match="No space left"):
        store.save("huge", [ChatMessage("user", "x" * 30_000)])
    assert [each["chat"] for each in store.listing()] == list("098765432")


@pytest.mark.parametrize("trouble", ["blocks", "inodes"])
def test_the_server_starts_and_chats_on_a_full_disk_and_then_recovers(tiny_vlm, tiny_vlm_folder, disk, trouble):
    home = home_with_bundles(disk.path / "home")
    disk.fill(trouble)
    with serving("--model", tiny_vlm_folder, env={"NANO_HOME": str(home)}) as server, server.socket() as socket:
        chat = socket.ask("chat.send", text="the cat")["chat"]
        socket.ask("chat.send", chat=chat, text="the dog")
        assert socket.ask("chat.list")["chats"][0]["title"] == "Not saved yet: the cat"
        disk.free()
        eventually(lambda: socket.ask("chat.list")["chats"][0]["title"] == "the cat")
        assert "the dog" in (home / "serve/chats" / f"{chat}.json").read_text()
        eventually((home / "serve/graph.yaml").exists)
        eventually(lambda: server.request("/healthz")[1]["status"] == "ok")


HOLDER = """
import os, subprocess, sys
from nano.server import state_folder
state_folder._RETRY_SECONDS = 0.02
state_folder.open_state_folder()
subprocess.Popen(["cat"], stdout=subprocess.DEVNULL, close_fds=False)
if not os.fork():
    print("locked", flush=True)
sys.stdin.read()
"""


def test_a_second_server_is_refused_until_the_first_is_killed(empty_home, tiny_folder):
    folder = empty_home / "serve"

    def is_locked():
        return folder.exists() and subprocess.run(["flock", "--nonblock", folder, "true"]).returncode == 1

    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as first:
        assert first.stdout.readline() == b"locked\n"
        error = error_of(python("-m", "nano", "serve", "--port", 0, "--model", tiny_folder))
        assert f"(process {first.pid}) is using {folder}" in error and "NANO_HOME" in error
        first.kill()
        first.wait()
        assert not is_locked()  # Its two children are still there.
    with subprocess.Popen([sys.executable, "-c", HOLDER], stdin=subprocess.PIPE, stdout=subprocess.PIPE) as second:
        assert second.stdout.readline() == b"locked\n"
        shutil.rmtree(folder)
        eventually(is_locked)
