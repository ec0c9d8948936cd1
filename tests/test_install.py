"""The package as users get it: built, installed outside the checkout, and without torch."""

import json
import re
import shutil
import subprocess
import sys
from importlib.metadata import requires
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]


def run(*command, **options):
    result = subprocess.run(list(map(str, command)), capture_output=True, text=True, timeout=800, **options)
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.fixture(scope="module")
def repository(tmp_path_factory):
    """Gives the working tree as a repository, so that changes are tested before they are committed."""
    copy = tmp_path_factory.mktemp("install") / "repository"
    shutil.copytree(ROOT, copy, ignore=shutil.ignore_patterns(".*", "*.egg-info", "__pycache__", "build", "dist"))
    git = ["git", "-C", copy, "-c", "user.name=test", "-c", "user.email=test@example.invalid"]
    run(*git, "init")
    run(*git, "add", ".")
    run(*git, "commit", "--no-gpg-sign", "-m", "test")
    return copy


@pytest.fixture(scope="module")
def scripts(repository):
    run(sys.executable, "-m", "venv", repository.parent / "venv")
    return repository.parent / "venv" / "bin"


@pytest.mark.parametrize("source", ["wheel", "git"])
def test_the_installed_chat_runs(repository, scripts, source, tiny_vlm_folder, cat_file, empty_home, tmp_path):
    if source == "wheel":
        run(sys.executable, "-m", "build", "--outdir", tmp_path, repository)  # by way of the sdist
    run(scripts / "pip", "uninstall", "--yes", "nano-edge")
    run(scripts / "pip", "install", "--no-compile", next(tmp_path.glob("*.whl"), f"git+file://{repository}"))
    assert "torch" not in run(scripts / "pip", "list")
    arguments = ["--model", tiny_vlm_folder, "--prompt", cat_file, "What?", "--min-new-tokens", "20"]
    reply = run(scripts / "nano-edge", "chat", *arguments, cwd=tmp_path)
    assert reply.strip() and reply == run(scripts / "python", "-m", "nano.chat", *arguments, cwd=tmp_path)


@pytest.mark.parametrize(("python", "glibc"), [("3.10", 35), ("3.12", 39)], ids=["JetPack 6", "JetPack 7"])
def test_every_dependency_has_an_aarch64_wheel(python, glibc, tmp_path):
    wanted = [line for line in requires("nano-edge") if "extra ==" not in line or re.search("cuda|mqtt|voice", line)]
    needed = [line.partition(";")[0] for line in wanted if '"dev"' not in line]
    platforms = ["manylinux2014", *(f"manylinux_2_{minor}" for minor in range(17, glibc + 1))]
    options = [f"--platform={platform}_aarch64" for platform in platforms]
    options += ["--dry-run", "--only-binary=:all:", f"--python-version={python}", f"--target={tmp_path}", "--quiet"]
    report = json.loads(run(sys.executable, "-m", "pip", "install", *options, "--report=-", *needed))
    wheels = {entry["metadata"]["name"].lower(): entry["download_info"]["url"] for entry in report["install"]}
    assert "aarch64" in wheels["apache-tvm"] and "aarch64" in wheels["onnxruntime"] and "torch" not in wheels
