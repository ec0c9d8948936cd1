"""The tables of an incident store. docs/incidents.md describes them."""

VERSION = 1
PERIOD_BITS = (6, 10, 14, 18, 22)
"""Dates are indexed in periods of 2 ** bits seconds, from about a minute to about seven weeks."""

_LENGTHS = " UNION ALL ".join(f"SELECT {bits} AS bits" for bits in PERIOD_BITS)
_OLD_SERIES = "rule = old.rule AND source = old.source AND kind = old.kind AND mark = old.mark"

_JOIN_SERIES = """
    INSERT INTO series VALUES (new.rule, new.source, new.kind, new.mark, 1, new.bytes, new.seconds)
    ON CONFLICT (rule, source, kind, mark) DO UPDATE
    SET incidents = incidents + 1, bytes = bytes + new.bytes, longest = max(longest, new.seconds);
"""
_LEAVE_SERIES = f"""
    UPDATE series SET incidents = incidents - 1, bytes = bytes - old.bytes WHERE {_OLD_SERIES};
    DELETE FROM series WHERE {_OLD_SERIES} AND incidents = 0;
"""
_JOIN_PERIODS = f"""
    INSERT INTO periods SELECT bits, max(CAST(new.date AS INTEGER), 0) >> bits, 1, new.sequence, new.sequence
    FROM ({_LENGTHS}) WHERE true
    ON CONFLICT (bits, number) DO UPDATE
    SET incidents = incidents + 1, oldest = min(oldest, new.sequence), newest = max(newest, new.sequence);
"""
_LEAVE_PERIODS = "".join(
    f"""
    UPDATE periods SET incidents = incidents - 1 WHERE {period};
    DELETE FROM periods WHERE {period} AND incidents = 0;
    """
    for period in (f"bits = {bits} AND number = max(CAST(old.date AS INTEGER), 0) >> {bits}" for bits in PERIOD_BITS)
)

STATEMENTS = (
    """CREATE TABLE incidents (
        sequence INTEGER PRIMARY KEY AUTOINCREMENT, id TEXT NOT NULL UNIQUE,
        rule TEXT NOT NULL, source TEXT NOT NULL, kind TEXT NOT NULL, mark TEXT NOT NULL,
        date REAL NOT NULL, seconds REAL NOT NULL, is_open INTEGER NOT NULL, direction TEXT, label TEXT,
        has_snapshot INTEGER NOT NULL, has_clip INTEGER NOT NULL, clip_folder BLOB, bytes INTEGER NOT NULL,
        details TEXT NOT NULL
    )""",
    "CREATE INDEX by_series ON incidents (rule, source, kind, mark)",
    "CREATE INDEX by_state ON incidents (is_open, mark != '')",
    """CREATE TABLE series (
        rule TEXT, source TEXT, kind TEXT, mark TEXT, incidents INTEGER, bytes INTEGER, longest REAL,
        PRIMARY KEY (rule, source, kind, mark)
    ) WITHOUT ROWID""",
    """CREATE TABLE periods (
        bits INTEGER, number INTEGER, incidents INTEGER, oldest INTEGER, newest INTEGER, PRIMARY KEY (bits, number)
    ) WITHOUT ROWID""",
    "CREATE TABLE deleted (turn INTEGER PRIMARY KEY, id TEXT UNIQUE, sequence INTEGER, is_open INTEGER)",
    "CREATE TABLE disarmed (rule TEXT PRIMARY KEY) WITHOUT ROWID",
    f"CREATE TRIGGER added AFTER INSERT ON incidents BEGIN {_JOIN_SERIES} {_JOIN_PERIODS} END",
    f"CREATE TRIGGER changed AFTER UPDATE ON incidents BEGIN {_JOIN_SERIES} {_LEAVE_SERIES} END",
    f"CREATE TRIGGER removed AFTER DELETE ON incidents BEGIN {_LEAVE_SERIES} {_LEAVE_PERIODS} END",
    f"PRAGMA user_version = {VERSION}",
)
