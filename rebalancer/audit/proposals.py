"""What the checks hand in: fixes whose effects are known, so that they can be tried out first."""

from dataclasses import dataclass
from typing import Any

from rebalancer.audit.findings import Finding, Fix, Remedy
from rebalancer.cluster.objects import Budget
from rebalancer.cluster.podspec import Taint, Toleration
from rebalancer.policy.schema import Goal

# Namespace, kind and name.
Target = tuple[str, str, str]


@dataclass(frozen=True)
class Edit:
    """A change to one object."""

    target: Target
    setting: str  # what it changes, for a person who has to do that in an operator's resource
    patch: dict[str, Any]  # a JSON merge patch with the same effect
    tolerations: tuple[Toleration, ...] = ()  # these are appended to its pod template's

    @property
    def template(self) -> dict[str, Any]:
        """The part of the patch that changes a pod template."""
        part: dict[str, Any] = self.patch.get("spec", {}).get("template", {})
        return part

    @property
    def rolls_out(self) -> bool:
        return bool(self.template or self.tolerations)


@dataclass(frozen=True)
class Deletion:
    target: Target


@dataclass(frozen=True)
class NewBudget:
    budget: Budget
    workload: str  # whose pods it selects


@dataclass(frozen=True)
class NewTaint:
    taint: Taint
    nodes: frozenset[str]


@dataclass(frozen=True)
class LowerMinimum:
    pool: str
    nodes: frozenset[str]  # of the group
    by: int


@dataclass(frozen=True)
class Run:
    """A run of the rebalancer, which is of use only if it moves a pod of these workloads."""

    goal: Goal
    workloads: frozenset[str]


Effect = Edit | Deletion | NewBudget | NewTaint | LowerMinimum | Run


@dataclass(frozen=True)
class Step:
    command: str  # "" if a person has to take the step some other way
    effect: Effect | None = None  # None if it changes nothing that is planned with


@dataclass(frozen=True, eq=False)
class Proposal:
    summary: str
    steps: tuple[Step, ...] = ()
    risk: str = ""
    restarts: int = 0
    parts: tuple["Proposal", ...] = ()

    @classmethod
    def of_parts(cls, proposals: list["Proposal"]) -> "Proposal":
        """One that takes all of these. Each keeps its own sentence, risk and commands."""
        parts = list({part.as_fix(): part for part in proposals}.values())
        if len(parts) == 1:
            return parts[0]
        return cls(
            " ".join(dict.fromkeys(part.summary for part in parts)),
            (*{step.command: step for part in parts for step in part.steps}.values(),),
            " ".join(dict.fromkeys(part.risk for part in parts if part.risk)),
            sum(part.restarts for part in parts),
            (*parts,),
        )

    @property
    def effects(self) -> list[Effect]:
        return [step.effect for step in self.steps if step.effect]

    @property
    def commands(self) -> tuple[str, ...]:
        return tuple(step.command for step in self.steps if step.command)

    def as_fix(self) -> Fix:
        parts = (Remedy(p.summary, p.commands, p.risk, p.restarts) for p in self.parts)
        return Fix(self.summary, self.commands, self.risk, self.restarts, (*parts,))


@dataclass(eq=False)
class Diagnosis:
    """A finding whose fix has yet to be chosen. Once it is, it is the first of the options."""

    finding: Finding
    options: list[Proposal]
