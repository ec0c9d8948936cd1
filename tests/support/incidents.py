"""Made-up incidents, one at a time or by the hundred thousand."""

import sqlite3
from contextlib import closing

from nano_plugins.incidents.record import Incident

FIRST_DATE = 1_790_000_000
QUESTION = {"question": "Anyone?", "threshold": 0.5}


def incident(number, **fields):
    """An incident of three seconds, which begins a minute after the one before it."""
    date = fields.pop("date", FIRST_DATE + 60 * number)
    usual = {"rule": "visitor", "source": "door", "start": date, "last_seen": date + 2, "end": date + 3}
    return Incident(f"i{number}", date=date, **usual | {"score": 0.9, "settings": QUESTION} | fields)


def add_many(store, first, last, seconds_apart=60):
    """Stores the incidents i`first` to i`last` in one commit, without snapshots. The database's triggers index them.

    They take turns among three rules and two cameras. Only the first 200 have the rule "rare", the camera "attic", a
    mark or the kind "crossing", so that a scan from the newest would have to pass all the others.
    """
    store.put(incident(first, date=FIRST_DATE + seconds_apart * first))
    with closing(sqlite3.connect(store.folder / "incidents.sqlite")) as database, database:
        (details,) = database.execute("SELECT details FROM incidents WHERE id = ?", [f"i{first}"]).fetchone()
        database.execute(
            """WITH RECURSIVE numbers (n) AS (SELECT :first + 1 UNION ALL SELECT n + 1 FROM numbers WHERE n < :last)
            INSERT INTO incidents (id, rule, source, kind, mark, date, seconds, is_open, has_snapshot, has_clip, bytes,
                details)
            SELECT 'i' || n, iif(n < 50, 'rare', 'rule' || (n % 3)), iif(n / 50 = 1, 'attic', 'camera' || (n % 2)),
                iif(n / 50 = 2, 'crossing', 'incident'), iif(n / 50 = 3, 'wrong', ''), :date + :apart * n,
                3, 0, 0, 0, 0, :details
            FROM numbers""",
            {"first": first, "last": last, "date": FIRST_DATE, "apart": seconds_apart, "details": details},
        )
