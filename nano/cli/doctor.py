"""Check this machine, and name the fix for each problem.

The exit status is 1 if something stops nano from working as it should.
"""

import argparse
import json
import textwrap
from dataclasses import asdict, dataclass, field
from importlib.metadata import EntryPoint, entry_points
from typing import Any, Literal

_ORDER = ("board", "cpu", "cuda", "memory", "compilers", "kernels", "cameras", "video", "sound", "optional")
"""The checks that run first. Any others follow."""

Status = Literal["ok", "warning", "problem"]


@dataclass
class Finding:
    """The result of a check. A check is a function of the parsed arguments, in the entry point group `nano.doctor`."""

    summary: str
    details: dict[str, Any] = field(default_factory=dict)
    status: Status = "ok"
    fix: str | None = None


def add_arguments(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("--model", metavar="DIR", help="test with this bundle's kernels, on a machine with no compiler")
    parser.add_argument("--json", action="store_true", help="print one JSON object")


def _position(check: EntryPoint) -> int:
    return _ORDER.index(check.name) if check.name in _ORDER else len(_ORDER)


def _run_check(check: EntryPoint, args: argparse.Namespace) -> Finding:
    try:
        finding: Finding = check.load()(args)
    except Exception as error:  # This command is meant for broken machines, so the other checks must still run.
        return Finding(f"The check failed: {error}", status="problem", fix="Put that right, or report it.")
    return finding


def _print_finding(name: str, finding: Finding) -> None:
    """Prints three columns: the check's name, its status, and its summary with any fix."""
    text = f"{finding.summary}\nFix: {finding.fix}" if finding.fix else finding.summary
    indented = textwrap.indent(text, " " * 20).lstrip()
    print(f"{name:11}{finding.status:9}{indented}", flush=True)


def run(args: argparse.Namespace) -> int:
    findings = {}
    for check in sorted(entry_points(group="nano.doctor"), key=_position):
        findings[check.name] = _run_check(check, args)
        if not args.json:
            _print_finding(check.name, findings[check.name])
    healthy = all(finding.status != "problem" for finding in findings.values())
    if args.json:
        print(json.dumps({"ok": healthy, "checks": {name: asdict(finding) for name, finding in findings.items()}}))
    return 0 if healthy else 1
