"""Stores incidents for the tests that ask about them."""

from nano_plugins.incidents.record import Incident, new_id
from nano_plugins.nodes.alerts.rules import parse_rule

PERSON = "Is there a person in this picture?"


def stored(store, date, seconds=30, rule="visitor", written=PERSON, source="door", **fields):
    """`written` is the rule as in a graph file. With no `seconds` it is open, and with a direction a crossing."""
    if "direction" in fields:
        seconds, fields["kind"] = 0, "crossing"
    end = None if seconds is None else date + seconds
    settings = parse_rule(rule, written).as_json()
    return store.put(
        Incident(new_id(date), rule, source, date, date, end or date + 1, end, settings=settings, **fields)
    )
