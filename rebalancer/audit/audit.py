"""Runs every check, leaves out what has been silenced, and tries the fixes out."""

from collections.abc import Iterator
from datetime import datetime
from fnmatch import fnmatchcase

from msgspec.structs import replace

from rebalancer.audit.budget_checks import check_budgets
from rebalancer.audit.catalogue import CHECKS, CONFLICT, MALFORMED, SELECTS_NO_NODE, UNTOLERATED
from rebalancer.audit.commands import under_policy
from rebalancer.audit.daemonset_checks import check_daemon_sets, overhead
from rebalancer.audit.findings import AuditResult, Finding
from rebalancer.audit.karpenter_checks import check_karpenter
from rebalancer.audit.mark_checks import check_marks
from rebalancer.audit.namespace_checks import check_namespaces
from rebalancer.audit.operators import lasting
from rebalancer.audit.pending import check_pending
from rebalancer.audit.pool_checks import check_pools
from rebalancer.audit.proposals import Diagnosis
from rebalancer.audit.replica_checks import check_replicas
from rebalancer.audit.safety import reconcile
from rebalancer.audit.scale_down_checks import check_scale_down
from rebalancer.audit.survey import Survey
from rebalancer.audit.trials import MOST_MOVES, drop_idle_runs, price
from rebalancer.audit.workload_checks import check_workloads
from rebalancer.autoscaler.trust import notes_on_ignored
from rebalancer.cluster.marks import SILENCE
from rebalancer.cluster.meta import Object
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.errors import InputError
from rebalancer.policy.schema import Policy
from rebalancer.words import some

_GROUPS = (
    check_daemon_sets,
    check_namespaces,
    check_pools,
    check_scale_down,
    check_karpenter,
    check_budgets,
    check_replicas,
    check_marks,
)


def audit(
    snapshot: Snapshot, policy: Policy, now: datetime, namespace: str = "", policy_file: str = ""
) -> AuditResult:
    """An advised run is planned under `policy`, so its command names `policy_file`."""
    if namespace and namespace not in {*snapshot.namespaces, *(key[0] for key in snapshot.pods)}:
        raise InputError(f"there is no namespace {namespace!r}; kubectl get namespaces lists them")
    survey = Survey(snapshot, policy, now)
    unknown = _unknown_kinds(survey)
    lacks = {c.id: unknown & {"Pod", "Node", *c.needs} for c in CHECKS.values()}
    found = [one for one in _diagnose(survey) if not lacks[one.finding.id]]
    heard = [one for one in found if not _is_silenced(survey, one.finding)]
    for one in heard:
        one.options = [lasting(survey, option) for option in one.options]
    # Over all namespaces, so that the fixes of two namespaces' audits are safe together too.
    reconcile(survey, heard)
    if namespace:
        found = [one for one in found if _is_in(one.finding, namespace)]
        heard = [one for one in heard if _is_in(one.finding, namespace)]
    drop_idle_runs(survey, heard)
    saving = price(survey, heard)
    shown = [_with_fixes(one, policy_file) for one in heard]
    shown.sort(key=lambda f: (-f.severity.rank, -f.monthly_cost, f.id, f.subject, f.summary))

    notes = [pool.note for pool in survey.pools if pool.note]
    notes += notes_on_ignored(survey.snapshot)
    if saving and saving.partial:
        notes.append(
            f"Savings are those of a plan's first {MOST_MOVES:,} moves, so a fix with no figure "
            "may still save something. Audit again after a run has freed what it can."
        )
    if skipped := [check for check, kinds in lacks.items() if kinds]:
        kinds = sorted({kind for kinds in lacks.values() for kind in kinds})
        notes.append(f"Without {some(kinds, 20)}, these were not checked: {some(skipped, 20)}.")
    for pattern in policy.audit.silence:
        if not any(fnmatchcase(check, pattern.partition(":")[0]) for check in CHECKS):
            notes.append(f"audit.silence has {pattern!r}, which is the id of no finding.")
    if unread := sorted(filter(survey.facts.karpenter.unknown, survey.facts.karpenter.nodes)):
        notes.append(
            f"No NodePool or NodeClaim was read for Karpenter's {some(unread)}, so drift and "
            "disruption settings were not checked there; see docs/karpenter.md."
        )
    silenced, currency = len(found) - len(shown), policy.pools.currency
    return AuditResult(
        now, shown, silenced, overhead(survey), notes, saving=saving, currency=currency
    )


def _diagnose(survey: Survey) -> list[Diagnosis]:
    found = [one for group in _GROUPS for one in group(survey)]
    causes = {check.id for check in (CONFLICT, MALFORMED, SELECTS_NO_NODE, UNTOLERATED)}
    explaining = [one for one in found if one.finding.id in causes]
    homeless = list(check_workloads(survey, {one.finding.subject for one in explaining}))
    return [*found, *homeless, *check_pending(survey, explaining + homeless)]


def _with_fixes(found: Diagnosis, policy_file: str) -> Finding:
    fix, *alternatives = (under_policy(option, policy_file).as_fix() for option in found.options)
    return replace(found.finding, fix=fix, alternatives=(*alternatives,))


def _unknown_kinds(survey: Survey) -> frozenset[str]:
    """A dump also lacks the kinds that its cluster has none of: those that no pod refers to."""
    if not (missing := survey.snapshot.missing):
        return missing
    workloads = survey.workloads.all
    used = {kind for workload in workloads for kind in (workload.kind, workload.controller_kind)}
    absent = {"Deployment", "ReplicaSet", "StatefulSet"} - used
    if not any(pod.spec.claims for workload in workloads for pod in workload.pods):
        absent |= {"PersistentVolume", "PersistentVolumeClaim", "StorageClass"}
    return missing - absent


def _is_in(finding: Finding, namespace: str) -> bool:
    return (
        finding.subject.startswith(f"{namespace}/") or finding.subject == f"Namespace/{namespace}"
    )


def _is_silenced(survey: Survey, finding: Finding) -> bool:
    annotated = (
        pattern.strip()
        for annotations in _annotations(survey, finding.subject)
        for pattern in annotations.get(SILENCE, "").split(",")
    )
    for pattern in (*survey.policy.audit.silence, *annotated):
        check, _, subject = pattern.partition(":")
        if fnmatchcase(finding.id, check) and fnmatchcase(finding.subject, subject or "*"):
            return True
    return False


def _annotations(survey: Survey, subject: str) -> Iterator[dict[str, str]]:
    """Of the subject, its pod template and its namespace; for a pool, of its nodes."""
    snapshot = survey.snapshot
    first, _, rest = subject.partition("/")
    objects: list[Object | None]
    if first == "Pool":
        pool = next(pool for pool in survey.pools if pool.name == rest)
        objects = [snapshot.nodes[name] for name in pool.nodes]
    elif first == "Node":
        objects = [snapshot.nodes[rest]]
    elif first == "Namespace":
        objects = [snapshot.namespaces[rest]]
    else:
        kind, _, name = rest.partition("/")
        objects = [snapshot.namespaces.get(first)]
        if kind == "PodDisruptionBudget":
            objects.append(snapshot.budgets[first, name])
        elif kind == "Pod" and (pod := snapshot.pods.get((first, name))):
            yield pod.annotations
        elif workload := survey.by_id.get(subject):
            objects.append(workload.top)
            if workload.controller:
                yield workload.controller.spec.template.metadata.annotations
    yield from (obj.metadata.annotations for obj in objects if obj)
