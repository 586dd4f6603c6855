"""The views of an audit: all of it, and the short one that a terminal shows first."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace

from rebalancer.audit.findings import AuditResult, Finding, Fix, Remedy, Severity
from rebalancer.report.plan import grouped
from rebalancer.report.view import Block, Group, Tone, View, notes_section, section
from rebalancer.words import count, moment, money, some

_TONES = {Severity.CRITICAL: Tone.BAD, Severity.WARNING: Tone.WARN, Severity.INFO: Tone.PLAIN}
_FIRST = 3  # causes that the report opens with
_FIXES = 3  # of each of those, in the short view
_COMMANDS = 3  # a fix with more shows none in the short view, as a part of them could do harm
_OTHERS = 8  # causes that the short view lists after the first


@dataclass(frozen=True)
class _Cause:
    findings: list[Finding]
    currency: str

    @property
    def first(self) -> Finding:
        return self.findings[0]

    @property
    def saving(self) -> float:
        return sum(finding.monthly_cost for finding in self.findings)

    @property
    def title(self) -> str:
        many = len(self.findings) > 1
        text = (many and self.first.cause) or self.first.summary
        facts = [str(self.first.severity), *[f"{len(self.findings):,} times"] * many]
        facts += [f"saves {money(self.saving, self.currency)} a month"] if self.saving else []
        return f"{text} ({', '.join(facts)})"

    @property
    def subjects(self) -> list[str]:
        return list(dict.fromkeys(finding.subject for finding in self.findings))

    @property
    def fixes(self) -> list[Remedy]:
        return list(dict.fromkeys(part for f in self.findings for part in _parts(f.fix)))


def audit_view(result: AuditResult) -> View:
    causes = _causes(result)
    first = [
        f"{cause.title}. {cause.fixes[0].summary}" if len(cause.fixes) == 1 else f"{cause.title}."
        for cause in causes[:_FIRST]
    ]
    blocks = section("Do these first", [Group(lines=first)] if len(causes) > _FIRST else [])
    for cause in causes:
        blocks += section(cause.title, [*_in_full(cause)])
    if result.overhead:
        rows = [
            (o.pool, f"{o.nodes:,}", str(o.daemon_sets), f"{o.cpu:.0f}%", f"{o.memory:.0f}%")
            for o in result.overhead
        ]
        table = Group(columns=("Pool", "Nodes", "DaemonSets", "CPU", "Memory"), rows=rows)
        blocks += section("What DaemonSets reserve", [table])
    return _view(result, blocks)


def short_audit_view(result: AuditResult) -> View:
    causes = _causes(result)
    first, others = causes[:_FIRST], causes[_FIRST:]
    blocks = section("Do these first", [group for cause in first for group in _action(cause)])
    lines = [f"{cause.title} [{cause.first.id}]" + _naming(cause) for cause in others[:_OTHERS]]
    if rest := others[_OTHERS:]:
        lines.append("Also " + ", ".join(dict.fromkeys(cause.first.id for cause in rest)))
    blocks += section("Other findings", [Group(lines=lines)] if lines else [])
    return _view(
        result, blocks, " --all has every finding, its evidence and its fix." * bool(causes)
    )


def fix_group(fix: Remedy, label: str = "") -> Group:
    """A fix's sentence, its risk and its commands."""
    restarts = f" It restarts {count(fix.restarts, 'pod')}." if fix.restarts else ""
    risk = [f"Risk: {fix.risk}"] if fix.risk else []
    return Group(label + fix.summary + restarts, lines=risk, code=fix.commands)


def _view(result: AuditResult, blocks: list[Block], more: str = "") -> View:
    tone = _TONES[result.findings[0].severity] if result.findings else Tone.GOOD
    blocks = blocks + notes_section(result.notes)
    return View("Audit", _verdict(result), tone, blocks, f"As of {moment(result.created)}.{more}")


def _verdict(result: AuditResult) -> str:
    said = ["No findings"]
    if result.findings:
        tally = Counter(finding.severity for finding in result.findings)
        parts = ", ".join(f"{number:,} {severity}" for severity, number in tally.items())
        said = [f"{count(len(result.findings), 'finding')}: {parts}"]
    if result.silenced:
        said.append(f"{result.silenced:,} silenced")
    verdict = "; ".join(said) + "."
    about = "at least" if result.saving and result.saving.partial else "about"
    if (saving := result.saving) and saving.fixed > saving.today:
        verdict += (
            f" With the fixes, a plan saves {about} {money(saving.fixed, result.currency)} a month"
        )
        verdict += (
            f"; without them, {money(saving.today, result.currency)}." if saving.today else "."
        )
    elif saving and saving.today:
        verdict += f" A plan saves {about} {money(saving.today, result.currency)} a month."
    return verdict


def _causes(result: AuditResult) -> list[_Cause]:
    """What is critical comes first, and then what saves the most."""
    alike = grouped(result.findings, lambda f: (f.id, f.severity, f.cause)).values()
    causes = (_Cause(findings, result.currency) for findings in alike)
    return sorted(
        causes,
        key=lambda c: (
            c.first.severity is not Severity.CRITICAL,
            -c.saving,
            -c.first.severity.rank,
        ),
    )


def _parts(fix: Fix) -> Sequence[Remedy]:
    return fix.parts or (Remedy(fix.summary, fix.commands, fix.risk, fix.restarts),)


def _naming(cause: _Cause) -> str:
    """A lone finding's summary has named it already."""
    return f": {some(cause.subjects, 1)}" if cause.findings[1:] else ""


def _action(cause: _Cause) -> Iterator[Group]:
    shown, left_out = cause.fixes[:_FIXES], cause.fixes[_FIXES:]
    groups = [
        fix_group(fix)
        if len(fix.commands) <= _COMMANDS
        else replace(fix_group(fix), code=(), hint=f"--all has its {len(fix.commands):,} commands.")
        for fix in shown
    ]
    about = [some(cause.subjects, 1)] if cause.findings[1:] else cause.first.evidence[:1]
    lines, tone = [*about, groups[0].title, *groups[0].lines], _TONES[cause.first.severity]
    yield replace(groups[0], title=cause.title, tag=cause.first.id, tone=tone, lines=lines)
    yield from groups[1:]
    if left_out:
        yield Group(hint=f"… and {len(left_out):,} more like these; --all lists them")


def _in_full(cause: _Cause) -> Iterator[Group]:
    """Commands that several findings share stand once, under the first."""
    told: dict[Remedy, str] = {}

    def once(fix: Remedy, label: str, subject: str) -> Group:
        if fix.commands and (where := told.setdefault(fix, subject)) != subject:
            return replace(fix_group(fix, label), code=(), hint=f"The commands are under {where}.")
        return fix_group(fix, label)

    for finding in cause.findings:
        head, *rest = (once(part, "Fix: ", finding.subject) for part in _parts(finding.fix))
        lines = [*finding.evidence, *[f"Impact: {finding.impact}"] * (finding is cause.first)]
        lines += (
            [f"Saves {money(finding.monthly_cost, cause.currency)} a month"]
            if finding.monthly_cost
            else []
        )
        yield replace(
            head,
            title=f"{finding.subject}: {finding.summary}",
            tag=finding.id,
            tone=_TONES[finding.severity],
            lines=[*lines, head.title, *head.lines],
        )
        yield from rest
        for other in finding.alternatives:
            for at, part in enumerate(_parts(other)):
                yield once(part, "And with that: " if at else "Or instead: ", finding.subject)
