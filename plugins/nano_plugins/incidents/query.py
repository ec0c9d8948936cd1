"""Selects incidents, at a cost that depends on how many are wanted and not on how many are stored.

They are ordered by sequence, since a board's clock can be wrong. Two small tables make that quick. `periods` turns a
span of dates into a range of sequence numbers, and `series` lists each combination of rule, camera, kind and mark.
"""

import json
import math
import sqlite3
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import Any

from nano.errors import InputError
from nano_plugins.incidents.record import Kind, Mark
from nano_plugins.incidents.rows import read_details, storable
from nano_plugins.incidents.schema import PERIOD_BITS

LAST_SEQUENCE = 2**62
_LAST_DATE = 2**62
_SERIES = ("rule", "source", "kind", "mark")
_IN_SERIES = " AND ".join(f"{name} = :{name}" for name in _SERIES)


@dataclass(frozen=True)
class Query:
    """A filter on stored incidents. A field that is None matches every incident."""

    since: float | None = None
    """The earliest `date`."""
    until: float | None = None
    """The first `date` that is too late."""
    source: str | None = None
    rule: str | None = None
    kind: Kind | None = None
    mark: Mark | None = None
    overlapping: bool = False
    """Whether to take those too that began before `since` and lasted into the span, or are still open."""

    def __post_init__(self) -> None:
        if any(date is not None and math.isnan(date) for date in (self.since, self.until)):
            raise InputError("since and until must be numbers of seconds since 1970.")


@dataclass(frozen=True)
class Total:
    """The sum of the incidents that have the same rule, camera, kind, direction and label."""

    rule: str
    source: str
    kind: Kind
    direction: str | None
    label: str | None
    incidents: int
    seconds: float
    """Their whole durations together. An open one counts until it was last seen."""
    wrong: int
    """How many of them are marked wrong."""
    settings: dict[str, Any]
    """The rule as it was for the newest of them."""


def _covering_periods(since: float, until: float) -> Iterator[tuple[int, int, int]]:
    """Yields a few runs of periods that cover a span: short periods at its ends, and long ones in its middle."""
    first, last = (int(min(max(date, 0), _LAST_DATE)) >> PERIOD_BITS[0] for date in (since, until))
    for bits, longer in pairwise(PERIOD_BITS):
        step = longer - bits
        inner_first = (first >> step) + 1
        inner_last = (last >> step) - 1
        if inner_first > inner_last:
            yield bits, first, last
            return
        yield bits, first, (inner_first << step) - 1
        yield bits, (inner_last + 1) << step, last
        first, last = inner_first, inner_last
    yield PERIOD_BITS[-1], first, last


class Selection:
    """The incidents that match a query, within one transaction."""

    def __init__(self, connection: sqlite3.Connection, query: Query) -> None:
        self._connection = connection
        self._query = query
        self._since = -math.inf if query.since is None else float(query.since)
        self._until = math.inf if query.until is None else float(query.until)

    def _sequence_range(self) -> tuple[int, int]:
        """Returns the sequence numbers between which the incidents of the span lie, apart from earlier open ones."""
        if self._query.since is None and self._query.until is None:
            return 0, LAST_SEQUENCE
        execute = self._connection.execute
        since = self._since
        if self._query.overlapping:
            since -= max(execute("SELECT max(longest) FROM series").fetchone()[0] or 0, 0)
        ends = "SELECT min(oldest), max(newest) FROM periods WHERE bits = ? AND number BETWEEN ? AND ?"
        numbers = [end for run in _covering_periods(since, self._until) for end in execute(ends, run).fetchone() if end]
        return min(numbers, default=0), max(numbers, default=0)

    def _parts(self, after: int, before: int) -> Iterator[tuple[str, dict[str, Any]]]:
        """Yields the SQL and the parameters of the parts that make up the selection. No two share an incident."""
        wanted = {name: storable(value) for name in _SERIES if (value := getattr(self._query, name)) is not None}
        is_wanted = " AND ".join(f"{name} = :{name}" for name in wanted) or "true"
        parameters = {"oldest": after + 1, "newest": before - 1, "since": self._since, "until": self._until} | wanted
        in_range = "sequence BETWEEN :oldest AND :newest AND date < :until"
        in_span = f"{in_range} AND date >= :since"
        if self._query.overlapping:
            still_open = f"is_open = 1 AND date < :since AND {in_range} AND {is_wanted}"
            yield f"FROM incidents INDEXED BY by_state WHERE {still_open}", parameters
            in_span = f"{in_range} AND (date >= :since OR NOT is_open AND date + seconds > :since)"
        oldest, newest = self._sequence_range()
        parameters = parameters | {"oldest": max(oldest, after + 1), "newest": min(newest, before - 1)}
        if not wanted:
            yield f"FROM incidents NOT INDEXED WHERE {in_span}", parameters
            return
        for series in self._connection.execute(f"SELECT * FROM series WHERE {is_wanted}", wanted).fetchall():
            yield f"FROM incidents INDEXED BY by_series WHERE {_IN_SERIES} AND {in_span}", parameters | dict(series)

    def rows(self, after: int, before: int, limit: int, newest_first: bool) -> list[sqlite3.Row]:
        """Returns the newest or the oldest rows between two sequence numbers."""
        execute = self._connection.execute
        order = f"ORDER BY sequence {'DESC' if newest_first else 'ASC'} LIMIT {limit:d}"
        found: list[int] = []
        for part, parameters in self._parts(after, before):
            found += (sequence for (sequence,) in execute(f"SELECT sequence {part} {order}", parameters))
        chosen = sorted(found, reverse=newest_first)[:limit]
        return [self._row(sequence) for sequence in chosen]

    def _row(self, sequence: int) -> sqlite3.Row:
        row: sqlite3.Row = self._connection.execute("SELECT * FROM incidents WHERE sequence = ?", [sequence]).fetchone()
        return row

    def summary(self, after: int, before: int, listed: int) -> Iterator[tuple[sqlite3.Row, int]]:
        """Yields the rows of `IncidentStore.summary` between two sequence numbers."""
        execute = self._connection.execute
        alike = "rule, source, kind, mark, direction, label, json_extract(details, '$.settings')"
        apart = "CASE WHEN is_open OR date < :since THEN sequence END"
        for part, parameters in self._parts(after, before):
            sets = f"SELECT json_group_array(json_array(date, sequence)) {part} GROUP BY {alike}, {apart}"
            for (members,) in execute(sets, parameters).fetchall():
                dated = sorted(json.loads(members))
                for index, (_, sequence) in enumerate(dated[-listed:]):
                    yield self._row(sequence), 1 if index else max(len(dated) - listed, 0) + 1

    def totals(self) -> list[Total]:
        execute = self._connection.execute
        key = "rule, source, kind, direction, label"
        groups: dict[tuple[Any, ...], list[sqlite3.Row]] = {}
        for part, parameters in self._parts(0, LAST_SEQUENCE):
            sums = "count(*) AS n, total(seconds) AS seconds, sum(mark = 'wrong') AS wrong, max(sequence) AS newest"
            for row in execute(f"SELECT {key}, {sums} {part} GROUP BY {key}", parameters):
                groups.setdefault(row[:5], []).append(row)
        totals = []
        for (rule, source, kind, direction, label), rows in groups.items():
            incidents, seconds, wrong = (sum(row[name] for row in rows) for name in ("n", "seconds", "wrong"))
            newest = max(row["newest"] for row in rows)
            settings = read_details(self._row(newest)["details"])["settings"]
            totals.append(Total(rule, source, kind, direction, label, incidents, seconds, wrong, settings))
        return sorted(totals, key=lambda t: (t.rule, t.source, t.kind, t.label or "", t.direction or ""))
