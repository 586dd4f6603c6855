"""PodDisruptionBudgets that cannot do their job."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from rebalancer.audit.catalogue import NEVER_ALLOWS, OVERLAP, SELECTS_NOTHING
from rebalancer.audit.commands import append, compact, delete, patch
from rebalancer.audit.findings import Severity
from rebalancer.audit.operators import operator_of, source_of
from rebalancer.audit.platforms import is_managed
from rebalancer.audit.proposals import Diagnosis, Edit, Proposal, Step, Target
from rebalancer.audit.survey import Survey
from rebalancer.cluster.budgets import BudgetIndex, desired_healthy, means_never, rule_text
from rebalancer.cluster.marks import is_temporary
from rebalancer.cluster.objects import Budget, Deployment, PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import Requirement, selector_text
from rebalancer.cluster.snapshot import Key
from rebalancer.words import count, some


def check_budgets(survey: Survey) -> Iterator[Diagnosis]:
    dormant = _of_dormant_workloads(survey)
    for key, budget in survey.snapshot.budgets.items():
        if is_temporary(budget) or is_managed(budget):
            continue
        subject, pods = "/".join(_target(budget)), survey.covered.get(key, [])
        if why := never_allows(survey, budget):
            evidence = [why, f"It selects {some([pod.name for pod in pods])}"]
            yield _never_allows(survey, budget, evidence)
        elif not pods and key not in dormant and not operator_of(budget):
            selector = budget.spec.selector
            text = f"No pod has {selector_text(selector.compiled())}" if selector else ""
            fix = Proposal(
                "Correct its selector or, if its workload is gone, delete it.",
                (delete(_target(budget)),),
            )
            summary = f"PDB {budget.name} selects no pod"
            yield SELECTS_NOTHING.found(subject, summary, [text or "It has no selector"], fix)
    yield from _overlaps(survey)


def never_allows(survey: Survey, budget: Budget) -> str:
    """Why it allows no eviction even when every pod is Ready, or ""."""
    pods = survey.covered.get((budget.namespace, budget.name))
    if not pods or (budget.spec.min_available is None and budget.spec.max_unavailable is None):
        return ""
    workloads = survey.workloads_of(pods)
    if not isinstance(budget.spec.min_available, int):
        for workload in workloads:
            if workload.controller_kind in ("Job", "DaemonSet"):
                return f"{rule_text(budget)} needs a replica count, and a {workload.kind} has none"
    sizes = {w.id: w.parent.spec.replicas if w.parent else w.replicas for w in workloads}
    # A budget may select only some of a workload's pods, such as a database's primary.
    expected = len(pods) + sum(max(0, w.replicas - len(w.pods)) for w in workloads)
    if not isinstance(budget.spec.min_available, int) or any(w.in_rollout for w in workloads):
        expected = max(1, sum(sizes.values()))
    if desired_healthy(budget, expected) < expected:
        return ""
    return f"It has {rule_text(budget)}, over {count(expected, 'replica')}"


def _never_allows(survey: Survey, budget: Budget, evidence: list[str]) -> Diagnosis:
    summary, cause, severity = f"PDB {budget.name} can never allow an eviction", "", None
    if operator_of(budget):
        cause = "An operator's PDB allows no eviction"
        severity = Severity.INFO if _guards_a_leader(survey, budget) else None
    elif _surge_satisfies(survey, budget):
        cause = "A PDB allows an eviction only after a surge"
        severity = Severity.INFO if _is_watched(survey) else None
    subject, fix = "/".join(_target(budget)), unblock(survey, budget)
    return NEVER_ALLOWS.found(subject, summary, evidence, fix, cause=cause, severity=severity)


def _guards_a_leader(survey: Survey, budget: Budget) -> bool:
    """It selects one of several pods, whose role its operator can hand to another."""
    pod, *others = survey.covered[budget.namespace, budget.name]
    return not others and len(survey.workloads.of(pod).pods) > 1


def _surge_satisfies(survey: Survey, budget: Budget) -> bool:
    """One extra pod would let one go, and the rebalancer can start it."""
    pods, least = survey.covered[budget.namespace, budget.name], budget.spec.min_available
    if least is None or means_never(budget) or desired_healthy(budget, len(pods)) > len(pods):
        return False
    return not any(survey.no_surge(pod) for pod in pods)


def _is_watched(survey: Survey) -> bool:
    """The chart runs `watch` as a Deployment, and single runs as Jobs."""
    return any(
        deployment.metadata.labels.get("app.kubernetes.io/name") == "rebalancer"
        and deployment.status.replicas
        for deployment in survey.snapshot.deployments.values()
    )


def unblock(survey: Survey, budget: Budget) -> Proposal:
    """For a budget that never allows an eviction. It is loosened only as the last resort."""
    pods = survey.covered[budget.namespace, budget.name]
    if source := source_of(survey, _target(budget)):
        advice = f"If drains hang on it, add a replica or change the budget in {source}."
        return Proposal(f"Leave PDB {budget.name} as it is, or it will be put back. {advice}")
    if _surge_satisfies(survey, budget):
        return Proposal(
            f"Keep PDB {budget.name}, and run `rebalancer watch`: in a drain it starts a new pod "
            "before the old one goes. See docs/drains.md."
        )
    if any(w.controller_kind in ("Job", "DaemonSet") for w in survey.workloads_of(pods)):
        rule = {"minAvailable": len(pods) - 1, "maxUnavailable": None}
    else:
        rule = {"minAvailable": None, "maxUnavailable": 1}
    return Proposal(
        f"Have PDB {budget.name} let one pod go at a time.",
        (patch(_target(budget), {"spec": rule}, compact(rule)),),
        "Its only pod is then down while it restarts."
        if len(pods) == 1
        else "It then runs one pod short during a drain.",
    )


def _overlaps(survey: Survey) -> Iterator[Diagnosis]:
    shared: dict[tuple[Key, Key], list[Pod]] = defaultdict(list)
    for pod in dict.fromkeys(pod for pods in survey.covered.values() for pod in pods):
        if len(budgets := survey.budgets_of(pod)) > 1:
            keys = [(b.namespace, b.name) for b in budgets if not is_temporary(b)]
            for pair in combinations(keys, 2):
                shared[pair].append(pod)
    for pair, pods in shared.items():
        # The one to change is the user's own, and then the one that selects more.
        kept, changed = sorted(
            (survey.snapshot.budgets[key] for key in pair),
            key=lambda b: (
                not is_managed(b),
                not operator_of(b),
                len(survey.covered[b.namespace, b.name]),
            ),
        )
        if not is_managed(changed):
            yield OVERLAP.found(
                "/".join(_target(changed)),
                f"PDBs {changed.name} and {kept.name} select the same {count(len(pods), 'pod')}",
                [f"Both select {some([pod.name for pod in pods])}"],
                _separate(changed, kept, survey.covered[changed.namespace, changed.name], pods),
            )


def _separate(changed: Budget, kept: Budget, selected: list[Pod], shared: list[Pod]) -> Proposal:
    rest = set(selected).difference(shared)
    if not rest:
        summary = f"Delete {changed.name}: {kept.name} covers all its pods, with {rule_text(kept)}."
        return Proposal(summary, (delete(_target(changed)),))
    assert changed.spec.selector and kept.spec.selector  # or they would select nothing
    for rule in kept.spec.selector.compiled():
        if rule.operator == "In" and not any(rule.accepts(p.labels.get(rule.key)) for p in rest):
            others = Requirement(rule.key, "NotIn", rule.values)
            target, present = _target(changed), changed.spec.selector.match_expressions
            adding = append(
                target, "/spec/selector/matchExpressions", [others], exists=bool(present)
            )
            selector = {"matchExpressions": (*present, others)}
            command = Step(adding, Edit(target, "the selector", {"spec": {"selector": selector}}))
            return Proposal(f"Leave those pods to {kept.name} alone.", (command,))
    return Proposal(f"Narrow the selector of {changed.name}, so that each pod has one budget.")


def _of_dormant_workloads(survey: Survey) -> set[Key]:
    """The budgets of workloads that have no pods just now."""
    snapshot, found = survey.snapshot, set()
    index = BudgetIndex(snapshot.budgets.values())
    owners: list[Deployment | PodOwner] = [*snapshot.deployments.values()]
    owners += snapshot.stateful_sets.values()
    for owner in owners:
        if owner.spec.selector and not owner.status.replicas:
            # The template of one that is scaled to zero is not kept; these labels stand in.
            labels = owner.metadata.labels | owner.spec.selector.match_labels
            selecting = index.selecting(owner.namespace, labels)
            found |= {(budget.namespace, budget.name) for budget in selecting}
    return found


def _target(budget: Budget) -> Target:
    return budget.namespace, "PodDisruptionBudget", budget.name
