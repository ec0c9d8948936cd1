"""The built-in checks of `nano-edge doctor`. Each public function is one, and returns a Finding."""

import os
import platform
import sys
import tempfile
from argparse import Namespace
from contextlib import closing, suppress
from dataclasses import asdict, replace
from importlib.util import find_spec
from pathlib import Path

from nano.architectures.families import read_spec
from nano.builder import nvrtc
from nano.builder.generated import llama_config, write_generated_bundle
from nano.builder.job import check_compilers
from nano.builder.recipe import Recipe
from nano.builder.store import export_bundle
from nano.cli.doctor import Finding, Status
from nano.device import board as boards
from nano.device import clocks
from nano.device.cpu import allowed_targets, cpu_features, cpu_name, default_threads
from nano.device.cuda import Gpu, NoDriver, find_gpu
from nano.device.memory import available_bytes, cgroup_available_bytes, megabytes, total_bytes
from nano.device.reclaim import DROP_CACHES
from nano.device.targets import Target
from nano.engines import self_test
from nano.engines.opening import open_on_cpu, open_on_gpu
from nano.errors import DeviceError, MissingCompiler, NanoError
from nano.files import read_json_object
from nano.model import NanoLLM
from nano.weights.bundle import SELF_TEST
from nano.weights.source import CheckpointSource

_LITTLE_MEMORY = 1_000_000_000
_CPU_TOLERANCE = 0.1  # the CPU rounds activations to 8 bits
_OPTIONAL_PARTS = {"torch": "api='hf'", "transformers": "api='hf' and model.tokenizer", "open_clip": "OpenCLIP models"}


def _board_problem(found: boards.Board) -> tuple[Status, list[str]]:
    """Returns the status of a board's software and power mode, with the fix for what is worst."""
    if found.jetpack and found.jetpack < "6":
        return "problem", ["Upgrade to JetPack 6 or later."]
    if found.l4t == "36.4.7":
        return "warning", ["L4T 36.4.7 can refuse GPU allocations. Upgrade to JetPack 6.2.2."]
    unlimited = [number for number, name in found.power_modes.items() if name.startswith("MAXN")]
    if unlimited and found.power_mode and not found.power_mode.startswith("MAXN"):
        return "warning", [f"For full speed, if the supply and cooling allow: sudo nvpmodel -m {unlimited[-1]}"]
    return "ok", []


def board(args: Namespace) -> Finding:
    found = boards.find_board()
    if found is None:
        return Finding(f"Not a Jetson: {platform.machine()}, Python {platform.python_version()}", {"model": None})
    summary = f"{found.model}, JetPack {found.jetpack or 'unknown'} (L4T {found.l4t or 'unknown'})"
    summary += f", power mode {found.power_mode or 'unknown'}"
    readings = clocks.read_clocks()
    if readings:
        summary += "\n" + clocks.describe(readings)
    details = asdict(found) | {"clocks": {name: asdict(clock) for name, clock in readings.items()}}
    status, fixes = _board_problem(found)
    if clocks.can_fall(readings):  # This is no warning, since it is the right setting on a battery.
        fixes.append(clocks.ADVICE)
    return Finding(summary, details, status, "\n".join(fixes) or None)


def cpu(args: Namespace) -> Finding:
    target = allowed_targets()[0]
    threads = default_threads()
    features = sorted(cpu_features())
    details = {"name": cpu_name(), "features": features, "target": target, "threads": threads}
    summary = f"{cpu_name()}, {threads} threads, {target} kernels ({' '.join(features) or 'no vector extensions'})"
    if target.endswith("portable"):
        return Finding(summary, details, "warning", "These kernels are slow. Unset NANO_CPU, or use a newer processor.")
    return Finding(summary, details)


def cuda(args: Namespace) -> Finding:
    try:
        gpu = find_gpu()
    except DeviceError as reason:
        summary = f"No usable GPU: {reason}"
        details = {"gpu": None}
        if boards.find_board():
            fix = (
                "Install nvidia-jetpack, and join the video and render groups. Start a container with --runtime nvidia."
            )
            return Finding(summary, details, "problem", fix)
        if isinstance(reason, NoDriver):
            return Finding(summary, details)
        return Finding(summary, details, "warning", "Check nvidia-smi and CUDA_VISIBLE_DEVICES, or update the driver.")
    version = "{}.{}".format(*gpu.driver_version)
    return Finding(str(gpu), {"gpu": gpu.name, "target": gpu.target, "version": version, "integrated": gpu.integrated})


def memory(args: Namespace) -> Finding:
    available = available_bytes()
    in_cgroup = cgroup_available_bytes()
    details = {"total": total_bytes(), "available": available, "available_in_cgroup": in_cgroup}
    summary = f"{megabytes(available)} of {megabytes(total_bytes())} available"
    if in_cgroup is not None and in_cgroup < available:
        summary += f", but {megabytes(in_cgroup)} under this container's or service's limit"
        if in_cgroup <= _LITTLE_MEMORY:
            return Finding(summary, details, "warning", "Raise that limit.")
    elif available < _LITTLE_MEMORY:
        fix = "Stop other programs. To stop the desktop: sudo init 3"
        if boards.find_board():
            fix += f"\nThat figure omits memory that the GPU's driver has kept for reuse. To free it: {DROP_CACHES}"
        return Finding(summary, details, "warning", fix)
    return Finding(summary, details)


def _gpu() -> Gpu | None:
    with suppress(DeviceError):  # The cuda check reports the reason.
        return find_gpu()
    return None


def _targets() -> tuple[list[Target], list[str]]:
    """Returns those of this machine's targets that it can compile for, and a message for each missing compiler."""
    targets = [Target(allowed_targets()[0])]
    if gpu := _gpu():
        targets.append(Target(gpu.target, gpu.driver_version[0]))
    ready = []
    lacking = []
    for target in targets:
        try:
            check_compilers([target])
            ready.append(target)
        except MissingCompiler as missing:
            lacking.append(str(missing))
    return ready, list(dict.fromkeys(lacking))


def compilers(args: Namespace) -> Finding:
    ready, lacking = _targets()
    versions = [str(found) for found in nvrtc.installed()]
    details = {"targets": [target.name for target in ready], "nvrtc": versions}
    summary = f"Can build for: {', '.join(details['targets']) or 'nothing'}. NVRTC: {', '.join(versions) or 'none'}"
    if lacking:
        return Finding(summary, details, "warning", "\n".join([*lacking, "Or use bundles that were built elsewhere."]))
    return Finding(summary, details)


def _try_generated_model(targets: list[Target]) -> None:
    """Builds a tiny model with random weights, and compares its results on each target with numpy's."""
    config = llama_config(width=128, layers=2, heads=4, kv_heads=2, mlp_width=256, vocab_size=512)
    gpu = _gpu()
    with tempfile.TemporaryDirectory() as scratch:
        folder = Path(scratch) / "test-model"
        write_generated_bundle(folder, config, "q4")
        bundle = export_bundle(CheckpointSource.parse(folder), Recipe(), targets, folder, self_test=True)
        spec = read_spec(config)
        for target in targets:
            if gpu and target.is_gpu:
                open_on_gpu(bundle, spec, 64, gpu).close()  # Opening on a GPU runs the self-test.
                continue
            with closing(open_on_cpu(bundle, spec, 64, target.name, default_threads())) as engine:
                self_test.check(engine, spec, read_json_object(folder / SELF_TEST), _CPU_TOLERANCE)


def kernels(args: Namespace) -> Finding:
    """Runs a model's kernels. Finding a GPU proves little: software for another GPU fails only at its first kernel."""
    try:
        if args.model:
            with NanoLLM(args.model, device="cuda" if _gpu() else "cpu", max_context_len=64) as model:
                model.generate([0], max_new_tokens=2).wait()
                return Finding(f"{model.config.name} runs on {model.config.target}", {"ran": [model.config.target]})
        targets, _ = _targets()
        if not targets:
            fix = "Test with a bundle's: nano-edge doctor --model DIR"
            return Finding("None was run, since none can be built here", {"ran": []}, "warning", fix)
        _try_generated_model(targets)
    except NanoError as error:
        return Finding(str(error), {"ran": []}, "problem", "Follow that message, or report it with this output.")
    names = [target.name for target in targets]
    return Finding(f"A small model matches numpy on {' and '.join(names)}", {"ran": names})


def cameras(args: Namespace) -> Finding:
    devices = sorted((boards.ROOT / "dev").glob("video[0-9]*"))
    names = {f"/dev/{path.name}": boards.system_text(f"sys/class/video4linux/{path.name}/name") for path in devices}
    details = {"v4l2": names, "argus": (boards.ROOT / "tmp/argus_socket").exists()}
    summary = ", ".join(f"{path} ({name or 'unnamed'})" for path, name in names.items()) or "No V4L2 camera"
    if details["argus"]:
        summary += "; the CSI service is running"
    if not all(os.access(path, os.R_OK | os.W_OK) for path in devices):
        fix = "You may not open them. Run `sudo usermod -aG video $USER`, and log in again."
        return Finding(summary, details, "warning", fix)
    return Finding(summary, details)


def _is_original(package: Path) -> bool:
    """Returns whether a `nano_llm` package holds the original NanoLLM.

    pip may have mixed its files with nano's. Only the original has nano_llm.py, and only nano's has uncovered.py.
    """
    return os.path.isfile(package / "nano_llm.py") or not os.path.isfile(package / "uncovered.py")


def _original_nanollm() -> Finding | None:
    """Returns a finding if the original NanoLLM is installed too.

    It searches the whole path, since NanoLLM's container has it on PYTHONPATH, where pip does not list it.
    """
    spec = find_spec("nano_llm")
    imported = [Path(spec.origin).parent.resolve()] if spec and spec.origin else []
    places = [Path(entry, "nano_llm").resolve() for entry in sys.path]
    packages = dict.fromkeys(imported + [place for place in places if os.path.isfile(place / "__init__.py")])
    originals = [package for package in packages if _is_original(package)]
    if not originals:
        return None
    hides = originals[0] in imported
    effect = "`import nano_llm` gets it, not nano's" if hides else "it would hide nano's if it came first on the path"
    return Finding(
        f"The original NanoLLM is in {originals[0]}, and {effect}",
        {"original_nanollm": list(map(str, originals))},
        "problem" if hides else "warning",
        "Take it off PYTHONPATH, or run `pip uninstall nano_llm` and install nano-edge again.",
    )


def optional_parts(args: Namespace) -> Finding:
    """Lists the optional libraries, and looks for an original NanoLLM that would hide nano's `nano_llm`."""
    present = {name: find_spec(name) is not None for name in _OPTIONAL_PARTS}
    lines = [
        f"{name}: {'installed' if present[name] else 'not installed'} (for {use})"
        for name, use in _OPTIONAL_PARTS.items()
    ]
    if clash := _original_nanollm():
        return replace(clash, summary="\n".join([*lines, clash.summary]), details=present | clash.details)
    fix = None if all(present.values()) else "If you need them: pip install '.[hf,clip]'"
    return Finding("\n".join(lines), present, fix=fix)
