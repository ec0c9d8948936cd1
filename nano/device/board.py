"""Finds out which Jetson this is, if any, from files that need no privileges."""

import re
from dataclasses import dataclass
from pathlib import Path

ROOT = Path("/")

# The JetPack version of each release of L4T, which is NVIDIA's Linux for Jetson.
_JETPACKS = {
    "36.3": "6.0",
    "36.4.0": "6.1",
    "36.4.3": "6.2",
    "36.4.4": "6.2.1",
    "36.4.7": "6.2.1",
    "36.5": "6.2.2",
    "38.2": "7.0",
    "38.4": "7.1",
    "39.2": "7.2",
}
_MAJOR_JETPACKS = {"32": "4", "34": "5", "35": "5", "36": "6", "38": "7", "39": "7"}


def system_text(*paths: str) -> str:
    """Returns the text of the first of these files under ROOT that can be read, or "" if none can."""
    for path in paths:
        try:
            return (ROOT / path).read_text(errors="replace").replace("\0", " ").strip()
        except (OSError, TypeError):  # Python raises TypeError when a sensor answers EAGAIN.
            continue
    return ""


def system_number(*paths: str) -> int | None:
    """Returns the integer in the first of these files under ROOT that can be read, or None if there is none."""
    text = system_text(*paths)
    return int(text) if re.fullmatch(r"-?\d+", text) else None


def find_files(pattern: str) -> list[str]:
    """Returns the paths under ROOT that match a glob pattern, in the form that `system_text` takes."""
    return sorted(str(path.relative_to(ROOT)) for path in ROOT.glob(pattern))


@dataclass(frozen=True)
class Board:
    """A Jetson module, with its software versions and power mode. What cannot be read is None."""

    model: str
    l4t: str | None
    jetpack: str | None
    power_mode: str | None
    power_modes: dict[int, str]
    """The name of each mode, by the number that nvpmodel takes."""


def _l4t() -> str | None:
    release = re.match(r"# R(\d+) \(release\), REVISION: ([\d.]+)", system_text("etc/nv_tegra_release"))
    return f"{release[1]}.{release[2]}" if release else None


def _jetpack(l4t: str) -> str | None:
    """Returns the JetPack version of an L4T release, or such as "6.x" if only its major version is known."""
    parts = l4t.split(".")
    exact = _JETPACKS.get(l4t) or _JETPACKS.get(".".join(parts[:2]))
    if exact:
        return exact
    major = _MAJOR_JETPACKS.get(parts[0])
    return f"{major}.x" if major else None


def find_board() -> Board | None:
    """Returns the Jetson that this runs on, or None on any other machine."""
    # Docker hides the device tree, so jetson-containers mounts a copy of the name.
    model = system_text("proc/device-tree/model", "sys/firmware/devicetree/base/model", "tmp/nv_jetson_model")
    l4t = _l4t()
    if not (l4t or "jetson" in model.lower() or "nvidia,tegra" in system_text("proc/device-tree/compatible")):
        return None
    modes = re.findall(r"^< POWER_MODEL ID=(\d+) NAME=(\S+) >", system_text("etc/nvpmodel.conf"), re.MULTILINE)
    names = {int(number): name for number, name in modes}
    current = re.search(r"pmode:(\d+)", system_text("var/lib/nvpmodel/status"))
    return Board(
        model=model or "Jetson",
        l4t=l4t,
        jetpack=_jetpack(l4t) if l4t else None,
        power_mode=names.get(int(current[1])) if current else None,
        power_modes=names,
    )
