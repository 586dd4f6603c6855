"""Where the importer is in the old policy, so that notes and errors can name the field."""

from dataclasses import dataclass
from typing import Any

from rebalancer.policy.convert import Invalid, shown


@dataclass(frozen=True)
class Place:
    path: str
    notes: list[str]

    def __truediv__(self, key: str) -> "Place":
        return Place(".".join(filter(None, (self.path, key))), self.notes)

    def note(self, text: str) -> None:
        self.notes.append(f"{self.path}: {text}" if self.path else text)

    def fault(self, problem: str) -> Invalid:
        return Invalid(self.path, problem)

    def mapping(self, value: Any) -> dict[str, Any]:
        """The value that stands here, which must be a mapping or nothing."""
        if not isinstance(value, dict | None):
            raise self.fault(f"expected a mapping, not {shown(value)}")
        return value or {}
