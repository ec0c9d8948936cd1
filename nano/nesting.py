"""The limit on nesting, in all JSON and YAML from outside."""

from typing import Any

MAX_DEPTH = 32


def is_too_deep(value: Any) -> bool:
    """Returns whether lists and dicts are nested over MAX_DEPTH levels. It goes level by level, without recursion."""
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(MAX_DEPTH):
        next_level = []
        for container in level:
            members = container.values() if isinstance(container, dict) else container
            next_level += [member for member in members if isinstance(member, dict | list)]
        level = next_level
    return bool(level)
