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


class Fix(Data, frozen=True):
    summary: str
    commands: tuple[str, ...] = ()  # for a POSIX shell, one line each; none if it takes a decision


class Finding(Data, frozen=True):
    id: str  # stable; docs/audit.md lists them
    severity: Severity
    subject: str  # namespace/Kind/name, or Kind/name; ID:SUBJECT silences just this finding
    summary: str
    evidence: tuple[str, ...]
    impact: str  # what it wastes or risks
    fix: Fix
    monthly_cost: float = 0.0  # an estimate of the waste, where there is one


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

    def reaches(self, severity: Severity) -> bool:
        """Whether some finding is at least this grave."""
        return any(finding.severity.rank >= severity.rank for finding in self.findings)
