"""An audit is plain data. Encoded as JSON, these are the documented output of `audit -o json`."""

from datetime import datetime
from enum import StrEnum

from rebalancer.planner.plan import Data


class Severity(StrEnum):
    """In rising order."""

    INFO = "info"
    WARNING = "warning"
    CRITICAL = "critical"

    @property
    def rank(self) -> int:
        return list(Severity).index(self)


class Remedy(Data, frozen=True):
    """One thing to do: its sentence, its risk and its commands."""

    summary: str
    commands: tuple[str, ...] = ()  # for a POSIX shell, one line each; none if it takes a decision
    risk: str = ""  # what following it may lose or interrupt
    restarts: int = 0  # how many pods it replaces


class Fix(Remedy, frozen=True):
    parts: tuple[Remedy, ...] = ()  # if it is several remedies, which its other fields sum up


class Finding(Data, frozen=True):
    id: str  # stable; docs/audit.md lists them
    severity: Severity
    subject: str  # namespace/Kind/name, or Kind/name; ID:SUBJECT silences just this finding
    summary: str
    evidence: tuple[str, ...]
    impact: str  # what it wastes or risks
    fix: Fix
    monthly_cost: float = 0.0  # what a plan saves by it, once the fix is applied
    cause: str = ""  # shared by the findings that are read together
    alternatives: tuple[Fix, ...] = ()  # to apply in place of `fix`


class Saving(Data, frozen=True):
    """What a plan to consolidate saves in a month."""

    today: float
    fixed: float  # with the fixes for idle nodes applied
    partial: bool = False  # the plans were cut short, and whole ones may save more


class Overhead(Data, frozen=True):
    """What DaemonSets reserve of a pool, in per cent of allocatable."""

    pool: str
    nodes: int
    daemon_sets: int
    cpu: float
    memory: float


class AuditResult(Data, frozen=True):
    created: datetime
    findings: list[Finding]  # the gravest first
    silenced: int
    overhead: list[Overhead]
    notes: list[str]  # such as what could not be checked
    api_version: str = "rebalancer/v1"
    kind: str = "Audit"
    saving: Saving | None = None  # None if no finding is about idle nodes
    currency: str = "USD"  # of every amount

    def reaches(self, severity: Severity) -> bool:
        """Whether some finding is at least this grave."""
        return any(finding.severity.rank >= severity.rank for finding in self.findings)
