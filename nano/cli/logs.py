"""Sets up logging to stderr. Lines are plain, except that those for systemd's journal carry a priority."""

import logging
import os
import sys

LEVELS = ("debug", "info", "warning", "error", "critical")
_SYSLOG_PRIORITIES = {"debug": 7, "info": 6, "warning": 4, "error": 3, "critical": 2}


class _JournalFormatter(logging.Formatter):
    """Starts each line with its syslog priority, such as <4>, which the journal reads."""

    def format(self, record: logging.LogRecord) -> str:
        priority = _SYSLOG_PRIORITIES.get(record.levelname.lower(), _SYSLOG_PRIORITIES["info"])
        return "\n".join(f"<{priority}>{line}" for line in super().format(record).splitlines())


def _stderr_is_journal() -> bool:
    """Returns whether JOURNAL_STREAM names stderr. That it is set is not enough: a terminal may have inherited it."""
    try:
        status = os.fstat(sys.stderr.fileno())
    except (OSError, ValueError, AttributeError):
        return False
    return os.environ.get("JOURNAL_STREAM") == f"{status.st_dev}:{status.st_ino}"


def set_up_logs(level: str) -> None:
    handler = logging.StreamHandler()
    if _stderr_is_journal():
        handler.setFormatter(_JournalFormatter())
    thresholds = dict.fromkeys(("nano", "nano_plugins", "nano_vision"), level)
    # uvicorn's warnings are hidden, since any client can cause them and could fill the disk that way.
    thresholds["uvicorn"] = "debug" if level == "debug" else "error"
    thresholds["asyncio"] = "error"
    for name, threshold in thresholds.items():
        logger = logging.getLogger(name)
        logger.handlers = [handler]
        logger.propagate = False
        logger.setLevel(threshold.upper())
