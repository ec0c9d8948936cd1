"""The flags of `nano-edge events`, and what it does with them."""

import argparse
import heapq
import logging
import os
import sys
import time
from collections import deque
from collections.abc import Iterable
from pathlib import Path

from nano.arguments import check_integer
from nano.errors import InputError, choose
from nano.files import user_path
from nano_plugins.commands.evaluation.text import listed
from nano_plugins.commands.events import output
from nano_plugins.commands.events.archives import Archive, StoredIncidents, find_archives, incident_entry
from nano_plugins.commands.events.entry import Entry
from nano_plugins.history.asking import ask
from nano_plugins.incidents.periods import parse_moment
from nano_plugins.incidents.record import Mark, default_folder
from nano_plugins.incidents.store import IncidentStore, Query

logger = logging.getLogger(__name__)

_MARKS: dict[str, Mark | None] = {"right": "right", "wrong": "wrong", "none": None}
_FILTERS = ("since", "until", "camera", "rule", "limit")


def add_arguments(parser: argparse.ArgumentParser) -> None:
    text = "a folder of incidents, or an EventLog's (default: $NANO_HOME/incidents)"
    parser.add_argument("folder", nargs="?", metavar="FOLDER", help=text)
    group = parser.add_argument_group("which")
    text = "only those that began then or later: today, yesterday, 14:30, 2h (ago), 2026-03-01 or '2026-03-01 14:30'"
    group.add_argument("--since", metavar="TIME", help=text)
    group.add_argument("--until", metavar="TIME", help="only those that began before then; a day means its start")
    group.add_argument("--camera", metavar="SOURCE", help="only this camera's, by the name in the list")
    group.add_argument("--rule", metavar="NAME", help="only this rule's")
    group.add_argument("--limit", type=int, metavar="N", help="only the newest N")
    form = parser.add_argument_group("instead of a table").add_mutually_exclusive_group()
    form.add_argument("--json", action="store_true", help="print a line of JSON for each")
    form.add_argument("--csv", action="store_true", help="print CSV, for a spreadsheet")
    form.add_argument("--ask", metavar="QUESTION", help="answer a question, such as 'Who came last night?'")
    form.add_argument("--export", metavar="DIR", help="copy the records, snapshots and clips into a new folder")
    text = "mark an incident right or wrong for `nano-edge eval`, or take that back with none"
    parser.add_argument("--mark", nargs=2, metavar=("ID", "right|wrong|none"), help=text)


def _query(args: argparse.Namespace) -> Query:
    now = time.time()
    since, until = (None if text is None else parse_moment(text, now) for text in (args.since, args.until))
    if since is not None and until is not None and since >= until:
        raise InputError(
            f"--since {args.since} is not before --until {args.until}. A day means its start, and 14:30 means today."
        )
    return Query(since, until, args.camera, args.rule)


def _open_folder(name: str | None) -> tuple[Path, list[Archive]]:
    folder = default_folder() if name is None else user_path(name).absolute()
    if os.path.isdir(folder):
        return folder, find_archives(folder)
    if name is None:
        return folder, []
    problem = f"{name} is a file, and not a folder" if os.path.exists(folder) else f"There is no folder {name}"
    raise InputError(f"{problem}. Leave it out for the default one, {default_folder()}.")


def _check_names(archives: list[Archive], query: Query, folder: Path) -> None:
    for noun, field, wanted in (("camera", "source", query.source), ("rule", "rule", query.rule)):
        if wanted is None or not archives:
            continue
        known = sorted({name for archive in archives for name in archive.names(field)})
        if wanted not in known:
            there = f"Its {noun}s are: {listed(known)}." if known else f"Nothing there names a {noun}."
            raise InputError(f"{folder} has nothing of the {noun} {wanted!r}. {there}")


def _mark(args: argparse.Namespace, folder: Path, archives: list[Archive]) -> Entry:
    id, word = args.mark
    mark = _MARKS[choose("mark", word, _MARKS)]
    for name in _FILTERS:
        if getattr(args, name) is not None:
            raise InputError(f"--mark is for one incident, so it does not go with --{name}.")
    if archives and not any(isinstance(archive, StoredIncidents) for archive in archives):
        raise InputError(f"{folder} is an event log. Only incidents can be marked.")
    return incident_entry(IncidentStore(folder).mark(id, mark))


def _write(args: argparse.Namespace, entries: Iterable[Entry], archives: list[Archive]) -> int:
    if args.export is not None:
        return output.export(entries, user_path(args.export))
    if args.csv:
        columns = [
            output.INCIDENT_COLUMNS if isinstance(archive, StoredIncidents) else output.EVENT_COLUMNS
            for archive in archives
        ]
        names = [name for each in columns or [output.INCIDENT_COLUMNS] for name in each]
        return output.print_csv(entries, list(dict.fromkeys(names)))
    return output.print_json(entries) if args.json else output.print_table(entries)


def run(args: argparse.Namespace) -> None:
    limit = None if args.limit is None else min(check_integer("--limit", args.limit, 1), sys.maxsize)
    query = _query(args)
    folder, archives = _open_folder(args.folder)
    if args.ask is not None:
        if args.mark or any(getattr(args, name) is not None for name in _FILTERS):
            raise InputError("--ask goes with no other flag. Name the time, camera or rule in the question.")
        print(ask(IncidentStore(folder), args.ask), flush=True)
        return
    entries: Iterable[Entry]
    if args.mark:
        entries = [_mark(args, folder, archives)]
    else:
        _check_names(archives, query, folder)
        entries = heapq.merge(*(archive.entries(query, limit) for archive in archives), key=lambda entry: entry.date)
    count = _write(args, entries if limit is None else deque(entries, limit), archives)
    sys.stdout.flush()  # A closed pipe shows here, where it is handled, and not at the exit.
    if not count:
        logger.info("Nothing in %s matches." if archives and query != Query() else "Nothing is stored in %s.", folder)
