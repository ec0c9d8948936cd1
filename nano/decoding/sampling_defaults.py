"""Reads the sampling values that a checkpoint recommends in its generation_config.json."""

import logging
from pathlib import Path

from nano.decoding.options import SAMPLING_OPTIONS, Options
from nano.errors import InputError
from nano.files import read_json_object

logger = logging.getLogger(__name__)


def read_sampling_defaults(folder: Path) -> dict[str, float]:
    """Returns the file's valid sampling values by option name, and warns of any that is not valid."""
    path = folder / "generation_config.json"
    if not path.exists():
        return {}
    try:
        config = read_json_object(path)
    except InputError as error:
        logger.warning("The checkpoint's sampling values are not used. %s", error)
        return {}
    defaults = {}
    for name in SAMPLING_OPTIONS:
        if config.get(name) is None:
            continue
        try:
            Options(**{name: config[name]})
        except InputError as error:
            logger.warning("A value in %s is not used: %s", path, error)
        else:
            defaults[name] = config[name]
    return defaults
