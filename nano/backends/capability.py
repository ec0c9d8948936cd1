"""A feature that only some backends have."""

from dataclasses import dataclass
from typing import Generic, TypeVar

from nano.errors import InputError

T = TypeVar("T")


@dataclass(frozen=True)
class Capability(Generic[T]):
    """Holds the object that provides a feature, or the reason why there is none. It is true if there is one."""

    provider: T | None = None
    why_missing: str = ""
    """The rest of a sentence that starts with the name of what the user asked for."""

    def __bool__(self) -> bool:
        return self.provider is not None

    def require(self, feature: str) -> T:
        """Returns the provider, or raises an error that names the `feature` for which it was needed."""
        if self.provider is None:
            raise InputError(f"{feature} {self.why_missing}")
        return self.provider
