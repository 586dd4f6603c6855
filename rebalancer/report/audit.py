"""The view of an audit."""

from collections import Counter

from rebalancer.audit.findings import AuditResult, Finding, Severity
from rebalancer.report.plan import grouped
from rebalancer.report.view import Group, Tone, View, notes_section, section
from rebalancer.words import count, moment

_TONES = {Severity.CRITICAL: Tone.BAD, Severity.WARNING: Tone.WARN, Severity.INFO: Tone.PLAIN}


def audit_view(result: AuditResult) -> View:
    by_severity = grouped(result.findings, lambda finding: finding.severity)
    blocks = []
    for severity in reversed(Severity):
        blocks += section(severity.title(), [*map(_finding, by_severity.get(severity, ()))])
    if result.overhead:
        rows = [
            (o.pool, f"{o.nodes:,}", str(o.daemon_sets), f"{o.cpu:.0f}%", f"{o.memory:.0f}%")
            for o in result.overhead
        ]
        table = Group(columns=("Pool", "Nodes", "DaemonSets", "CPU", "Memory"), rows=rows)
        blocks += section("What DaemonSets reserve", [table])
    blocks += notes_section(result.notes)
    tone = _TONES[result.findings[0].severity] if result.findings else Tone.GOOD
    return View("Audit", _verdict(result), tone, blocks, f"As of {moment(result.created)}.")


def _verdict(result: AuditResult) -> str:
    said = ["No findings"]
    if result.findings:
        tally = Counter(finding.severity for finding in result.findings)
        parts = ", ".join(f"{number:,} {severity}" for severity, number in tally.items())
        said = [f"{count(len(result.findings), 'finding')}: {parts}"]
    if waste := round(sum(finding.monthly_cost for finding in result.findings)):
        said.append(f"about {waste:,} a month at stake")
    if result.silenced:
        said.append(f"{result.silenced:,} silenced")
    return "; ".join(said) + "."


def _finding(finding: Finding) -> Group:
    return Group(
        f"{finding.subject}: {finding.summary}",
        tag=finding.id,
        tone=_TONES[finding.severity],
        lines=[*finding.evidence, f"Impact: {finding.impact}", f"Fix: {finding.fix.summary}"],
        code=finding.fix.commands,
    )
