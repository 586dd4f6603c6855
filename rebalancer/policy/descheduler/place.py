"""Where the importer is in the old policy, so that notes and errors can name the field."""

from dataclasses import dataclass

from rebalancer.policy.convert import Invalid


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
