import re
import signal
import socket
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]
UNIT, SETTINGS = "etc/systemd/system/nano-edge.service", "etc/default/nano-edge"
KINDS = ["native", "container"]

SENDER = """
import os, signal, socket, sys
statuses = {signal.SIGTERM: 0, signal.SIGINT: 7}
signal.pthread_sigmask(signal.SIG_BLOCK, statuses)  # a handler is put off if its signal comes just before a wait
assert "NOTIFY_SOCKET" not in os.environ
for message in sys.argv[1:]:
    socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM).sendto(message.encode(), os.environ["RELAY_SOCKET"])
sys.exit(statuses[signal.sigwait(statuses)])
"""


def files(machine):
    return {
        str(path.relative_to(machine.root)): path.read_bytes() for path in machine.root.rglob("*") if path.is_file()
    }


@pytest.fixture
def analyze(machine, program):
    def run(*arguments):
        command = [program("systemd-analyze", "systemd"), *arguments, f"--root={machine.root}", "nano-edge.service"]
        return subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True, timeout=60)

    # What the distribution and pip would have put there.
    machine.write("usr/lib/systemd/system/sysinit.target", "[Unit]\nDefaultDependencies=no\n")
    for name in ("bin/sh", "opt/nano-edge/venv/bin/python"):
        machine.write(name).chmod(0o755)
    return run


@pytest.mark.parametrize("kind", KINDS)
def test_systemd_accepts_the_installed_unit(machine, analyze, kind):
    machine.run("systemd/install", kind)
    result = analyze("verify", "--man=no")
    assert (result.returncode, result.stdout) == (0, "")  # a misspelt key is only a warning


@pytest.mark.parametrize("kind", KINDS)
def test_systemd_rates_the_unit_as_confined(machine, analyze, kind):
    machine.run("systemd/install", kind)
    result = analyze("security", "--offline=yes", "--threshold=25")
    assert result.returncode == 0, result.stdout


@pytest.mark.parametrize("kind", KINDS)
def test_the_unit_hides_no_device_and_waits_for_no_network(kind):
    unit = re.sub(r"(?m)^#.*", "", (ROOT / f"systemd/{kind}.service").read_text())
    assert not re.search("PrivateDevices|PrivateTmp|DeviceAllow|DevicePolicy|ProcSubset|network-online", unit)
    assert kind == "container" or not re.search("ProtectClock|MemoryDenyWriteExecute|PrivateUsers", unit)


def test_the_watchdogs_signal_leaves_a_traceback(tmp_path):
    flags = re.search(r"(?m)^ExecStart=\S+ (.*) -m nano", (ROOT / "systemd/native.service").read_text())[1].split()
    script = "import os, resource; resource.setrlimit(resource.RLIMIT_CORE, (0, 0)); os.abort()"
    result = subprocess.run([sys.executable, *flags, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert "most recent call first" in result.stderr


@pytest.mark.parametrize("jetson", [False, True])
def test_a_jetson_must_use_its_gpu(machine, jetson):
    if jetson:
        machine.become_jetson()
    assert ("[cuda,mqtt,voice]" if jetson else "[mqtt,voice]") in machine.run("systemd/install", "native").stdout
    assert f"\nNANO_DEVICE={'cuda' if jetson else 'auto'}\n" in (machine.root / SETTINGS).read_text()
    assert (machine.root / SETTINGS).stat().st_mode & 0o777 == 0o600


def test_the_services_user_may_open_sound_cards_and_cameras(machine, program):
    machine.run("systemd/install", "native")
    subprocess.run([program("systemd-sysusers", "systemd"), f"--root={machine.root}"], check=True, capture_output=True)
    groups = [line.split(":") for line in (machine.root / "etc/group").read_text().splitlines()]
    assert {name for name, *_, members in groups if "nano-edge" in members} == {"audio", "video", "render"}


def test_a_chosen_platform_is_remembered(machine):
    machine.become_jetson(35)
    machine.run("systemd/install", "container", NANO_PLATFORM="cpu")
    assert "\nNANO_PLATFORM=cpu\n" in (machine.root / SETTINGS).read_text()


def test_the_installed_launcher_needs_no_checkout(machine):
    machine.run("systemd/install", "container")
    machine.run(machine.root / "opt/nano-edge/run", "serve", RELAY_SOCKET="/run/nano-edge/notify")
    arguments = machine.docker["arguments"]
    assert 'type=bind,"source=/run/nano-edge/notify",target=/run/notify' in arguments
    assert {"NOTIFY_SOCKET=/run/notify", "WATCHDOG_USEC"} <= set(arguments)


@pytest.mark.parametrize("kind", KINDS)
def test_installing_again_and_removing_keep_what_is_the_users(machine, kind):
    machine.write(SETTINGS, "NANO_TOKEN=mine\n"), machine.write("var/lib/nano-edge/chats/1.json", "{}")
    before = files(machine)
    machine.run("systemd/install", kind)
    installed = files(machine)
    assert UNIT in installed and before.items() <= installed.items()
    machine.run("systemd/install", kind)
    assert files(machine) == installed
    for _ in range(2):
        machine.run("systemd/install", "remove")
        assert files(machine) == before


def test_an_upgrade_builds_while_the_old_service_still_runs(machine):
    machine.run("systemd/install", "native")
    output = machine.run("systemd/install", "container").stdout
    assert re.findall("containers/build|disable --now|daemon-reload|start", output) == [
        "containers/build",
        "disable --now",
        "daemon-reload",
        "start",
    ]
    assert "containers/build" not in machine.run("systemd/install", "container", "--no-build").stdout


@pytest.mark.parametrize("arguments", [[], ["docker"], ["remove", "--purge"]])
def test_a_mistake_changes_nothing(machine, arguments):
    before = files(machine)
    assert "Usage" in machine.run("systemd/install", *arguments, status=2).stderr and files(machine) == before


@pytest.fixture(params=["path", "abstract"])
def relay(request, tmp_path_factory):
    """Starts the relay over a sender of these messages. Gives the process, and the socket that systemd would read."""
    folder, processes = tmp_path_factory.mktemp("relay"), []  # short enough for a socket's name
    address = str(folder / "systemd") if request.param == "path" else f"@nano-test-{uuid.uuid4()}"

    def start(*messages):
        command = [sys.executable, ROOT / "systemd/relay", sys.executable, "-c", SENDER, *messages]
        environment = {"NOTIFY_SOCKET": address, "RUNTIME_DIRECTORY": folder}
        processes.append(subprocess.Popen(command, env=environment))
        return processes[-1], systemd

    with socket.socket(socket.AF_UNIX, socket.SOCK_DGRAM) as systemd:
        systemd.bind(re.sub("^@", "\0", address))
        systemd.setsockopt(socket.SOL_SOCKET, socket.SO_PASSCRED, 1)
        systemd.settimeout(60)
        yield start
    for process in processes:
        process.terminate()
        process.wait(60)


def test_the_relay_speaks_for_the_server_as_the_main_process(relay):
    messages = ["STATUS=Building\nEXTEND_TIMEOUT_USEC=60000000", "READY=1", "WATCHDOG=1", "STOPPING=1"]
    process, systemd = relay(*messages)
    for message in messages:
        data, [(_, _, credentials)], *_ = systemd.recvmsg(4096, 64)
        assert (data.decode(), int.from_bytes(credentials[:4], sys.byteorder)) == (message, process.pid)


def test_the_relay_drops_other_requests(relay):
    _, systemd = relay("MAINPID=1", "FDSTORE=1\nREADY=1")
    assert systemd.recv(4096) == b"READY=1"


@pytest.mark.parametrize(("number", "status"), [(signal.SIGTERM, 0), (signal.SIGINT, 7)])
def test_the_relay_passes_on_signals_and_the_exit_status(relay, number, status):
    process, systemd = relay("READY=1")
    systemd.recv(4096)
    process.send_signal(number)
    assert process.wait(60) == status
