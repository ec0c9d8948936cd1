import csv
import os
import re
import subprocess
from itertools import pairwise
from pathlib import Path

import pytest
import yaml

ROOT = Path(__file__).parents[2]


def values(machine, option):
    return [value for name, value in pairwise(machine.docker["arguments"]) if name == option]


def mounts(machine):
    """The source of each target, read as Docker reads them."""
    fields = [dict(field.partition("=")[::2] for field in row) for row in csv.reader(values(machine, "--mount"))]
    return {mount["target"]: mount["source"] for mount in fields}


@pytest.mark.parametrize(
    ("l4t", "platform", "arguments"),
    [
        (None, "cpu", []),
        (36, "jetpack6", ["BASE=ubuntu:22.04", "GPU=1"]),
        (38, "jetpack7", ["BASE=ubuntu:24.04", "GPU=1"]),
        (39, "jetpack7", ["BASE=ubuntu:24.04", "GPU=1"]),
    ],
)
def test_the_board_chooses_the_image_that_is_built_and_run(machine, l4t, platform, arguments):
    if l4t:
        machine.become_jetson(l4t)
    machine.run("containers/build")
    assert values(machine, "--tag") == [f"nano-edge:{platform}"] and values(machine, "--build-arg") == arguments
    machine.run("containers/run")
    assert machine.docker["arguments"][-1] == f"nano-edge:{platform}"
    assert values(machine, "--runtime") == (["nvidia"] if l4t else [])


@pytest.mark.parametrize("l4t", [35, 40])
def test_an_unknown_jetpack_gets_the_cpu_only_when_asked(machine, l4t):
    machine.become_jetson(l4t)
    assert f"L4T {l4t}" in machine.run("containers/run", status=2).stderr and not machine.docker
    machine.run("containers/run", NANO_PLATFORM="cpu")
    assert machine.docker["arguments"][-1] == "nano-edge:cpu" and not values(machine, "--runtime")


def test_a_plain_machine_gives_only_a_volume(machine):
    machine.run("containers/run")
    assert mounts(machine) == {"/var/lib/nano-edge": "nano-edge"}
    assert not values(machine, "--device") and not values(machine, "--group-add")
    assert values(machine, "--memory") == ["6800000k"] and values(machine, "--pull") == ["never"]


def test_a_jetson_gives_its_cameras_and_groups_but_no_privilege(machine):
    machine.become_jetson()
    cameras = [str(machine.write(f"dev/video{number}")) for number in (0, 2)]
    machine.write("dev/nvme0"), machine.write("tmp/argus_socket")
    machine.run("containers/run")
    assert values(machine, "--device") == cameras and values(machine, "--group-add") == ["44", "993"]
    assert set(mounts(machine)) == {
        "/var/lib/nano-edge",
        "/tmp/argus_socket",
        "/etc/nv_tegra_release",
        "/tmp/nv_jetson_model",
    }
    assert values(machine, "--cap-drop") == ["ALL"] and values(machine, "--security-opt") == ["no-new-privileges"]
    assert "--read-only" in machine.docker["arguments"] and "--privileged" not in machine.docker["arguments"]


def test_cameras_can_be_chosen_and_an_unplugged_one_stops_nothing(machine):
    machine.write("dev/video0")
    result = machine.run("containers/run", NANO_CAMERAS="/dev/null /dev/unplugged")
    assert values(machine, "--device") == ["/dev/null"] and "/dev/unplugged" in result.stderr
    machine.run("containers/run", NANO_CAMERAS="")
    assert not values(machine, "--device")


def test_sound_cards_are_shared_as_a_folder_unless_that_is_turned_off(machine):
    cards = machine.write("dev/snd/pcmC1D0c").parent
    machine.run("containers/run")
    assert mounts(machine)["/dev/snd"] == str(cards) and values(machine, "--group-add") == ["63"]
    assert values(machine, "--device-cgroup-rule") == ["c 116:* rw"]
    machine.run("containers/run", NANO_SOUND="0")
    assert "/dev/snd" not in mounts(machine)
    assert not values(machine, "--group-add") and not values(machine, "--device-cgroup-rule")


@pytest.mark.parametrize("path", ["Dockerfile", "jetson-containers/Dockerfile"])
def test_each_image_can_speak_and_listen(path):
    text = re.sub(r"(?m)^#.*", "", (ROOT / "containers" / path).read_text()).replace("\\\n", "")
    assert {"espeak-ng", "libportaudio2"} <= set(re.search("apt-get install (.*?)&&", text)[1].split())
    assert "voice" in re.findall(r"\w+", re.search(r"pip.? install .*\[(.*)\]", text)[1])


def test_tokens_are_passed_by_name_and_host_paths_not_at_all(machine):
    machine.run("containers/run", NANO_TOKEN="secret one", HF_TOKEN="secret two", HF_HOME="/cache", OTHER="3")
    assert "secret" not in str(machine.docker["arguments"])
    assert set(values(machine, "--env")) == {"NANO_TOKEN", "HF_TOKEN", "NANO_SYSROOT"}
    assert machine.docker["environment"]["NANO_TOKEN"] == "secret one"


@pytest.mark.parametrize(
    ("given", "expected"),
    [
        (["serve", "--graph", "front door.yaml"], ["nano-edge:cpu", "serve", "--graph", "front door.yaml"]),
        (["--volume", "/a b:/c", "--", "doctor"], ["--volume", "/a b:/c", "nano-edge:cpu", "doctor"]),
        (["chat", "--prompt", "a -- b"], ["nano-edge:cpu", "chat", "--prompt", "a -- b"]),
        (["--version"], ["nano-edge:cpu", "--version"]),
    ],
)
def test_arguments_reach_docker_and_nano_whole(machine, given, expected):
    machine.run("containers/run", *given)
    assert machine.docker["arguments"][-len(expected) :] == expected


def test_a_folder_is_used_as_its_owner(machine):
    home = machine.write('my "models", 2/note').parent
    if os.geteuid() == 0:
        assert "root" in machine.run("containers/run", NANO_HOME=home, status=2).stderr
        os.chown(home, 1234, 567)
    machine.run("containers/run", NANO_HOME=home)
    assert mounts(machine) == {"/var/lib/nano-edge": str(home)}
    assert values(machine, "--user") == [f"{home.stat().st_uid}:{home.stat().st_gid}"]
    assert "not a folder" in machine.run("containers/run", NANO_HOME=home / "absent", status=2).stderr


@pytest.mark.parametrize("service", ["cpu", "jetson"])
def test_compose_confines_the_server_as_the_script_does(machine, service):
    machine.write("dev/snd/timer")
    machine.run("containers/run")
    composed = yaml.safe_load((ROOT / "containers/compose.yaml").read_text())["services"][service]
    for key in ("cap_drop", "security_opt", "tmpfs"):
        assert composed[key] == values(machine, "--" + key.replace("_", "-"))
    assert composed["device_cgroup_rules"] == values(machine, "--device-cgroup-rule")
    assert "/dev/snd:/dev/snd:ro" in composed["volumes"]
    assert composed["read_only"] and "privileged" not in composed


def test_compose_gets_the_boards_own_groups_and_memory(machine):
    machine.become_jetson(39)

    def settings(**variables):
        machine.run("containers/compose", "up", "jetson", **variables)
        arguments, environment = machine.docker["arguments"], machine.docker["environment"]
        assert arguments[:2] + arguments[3:] == ["compose", "--file", "up", "jetson"]
        text = re.sub(r"\$\{(\w+):-(.*?)\}", lambda m: environment.get(m[1]) or m[2], Path(arguments[2]).read_text())
        service = yaml.safe_load(text)["services"]["jetson"]
        return service["image"], service["group_add"], service["mem_limit"]

    assert settings() == ("nano-edge:jetpack7", ["44", "993", "63"], "6800000k")
    assert settings(RENDER_GID="7", NANO_MEMORY="3g") == ("nano-edge:jetpack7", ["44", "7", "63"], "3g")


def test_the_build_context_has_every_package():
    folders = re.search(r"^where = (.*)", (ROOT / "pyproject.toml").read_text(), re.MULTILINE)[1]
    needed = {"nano" if folder == "." else folder for folder in yaml.safe_load(folders)}
    assert needed <= set(re.findall(r"^!(.*)", (ROOT / ".dockerignore").read_text(), re.MULTILINE))


def test_the_shell_scripts_pass_shellcheck(program):
    files = [path for folder in ("containers", "systemd") for path in (ROOT / folder).rglob("*") if path.is_file()]
    scripts = [path for path in files if path.read_bytes().startswith(b"#!/usr/bin/env bash")]
    result = subprocess.run([program("shellcheck", "shellcheck"), *scripts], capture_output=True, text=True)
    assert result.returncode == 0, result.stdout + result.stderr
