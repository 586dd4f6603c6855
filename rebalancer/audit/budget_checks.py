"""PodDisruptionBudgets that cannot do their job."""

from collections import defaultdict
from collections.abc import Iterator
from itertools import combinations

from rebalancer.audit.catalogue import NEVER_ALLOWS, OVERLAP, SELECTS_NOTHING
from rebalancer.audit.commands import Target, kubectl, patch, target_of
from rebalancer.audit.findings import Finding, Fix
from rebalancer.audit.platforms import is_managed
from rebalancer.audit.survey import Survey
from rebalancer.cluster.budgets import BudgetIndex, desired_healthy, rule_text
from rebalancer.cluster.marks import is_temporary
from rebalancer.cluster.objects import Budget, Deployment, PodOwner
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.selectors import Requirement, selector_text
from rebalancer.cluster.snapshot import Key
from rebalancer.words import count, some


def check_budgets(survey: Survey) -> Iterator[Finding]:
    dormant = _of_dormant_workloads(survey)
    for key, budget in survey.snapshot.budgets.items():
        if is_temporary(budget) or is_managed(budget):
            continue
        subject, pods = "/".join(_target(budget)), survey.covered.get(key, [])
        if why := never_allows(survey, budget):
            evidence = [why, f"It selects {some([pod.name for pod in pods])}"]
            summary = f"PDB {budget.name} can never allow an eviction"
            yield NEVER_ALLOWS.found(subject, summary, evidence, loosen(survey, budget))
        elif not pods and key not in dormant:
            selector = budget.spec.selector
            text = f"No pod has {selector_text(selector.compiled())}" if selector else ""
            fix = Fix(
                "Correct its selector or, if its workload is gone, delete it.",
                (kubectl("delete", _target(budget)),),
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
    sizes = {w.id: w.deployment.spec.replicas if w.deployment else w.replicas for w in workloads}
    # A budget may select only some of a workload's pods, such as a database's primary.
    expected = len(pods) + sum(max(0, w.replicas - len(w.pods)) for w in workloads)
    if not isinstance(budget.spec.min_available, int) or any(w.in_rollout for w in workloads):
        expected = max(1, sum(sizes.values()))
    if desired_healthy(budget, expected) < expected:
        return ""
    return f"It has {rule_text(budget)}, over {count(expected, 'replica')}"


def loosen(survey: Survey, budget: Budget) -> Fix:
    """More replicas where that is known to be safe, and else a budget of one."""
    least = budget.spec.min_available
    workload, *others = survey.workloads_of(survey.covered[budget.namespace, budget.name])
    whole = len(workload.pods) == len(survey.covered[budget.namespace, budget.name])
    stateless = workload.owner.max_surge and not any(pod.spec.claims for pod in workload.pods)
    if isinstance(least, int) and stateless and whole and not others:
        commands = [kubectl("scale", target_of(workload), f"--replicas={least + 1}")]
        if hpa := survey.hpas.get(workload.id):
            bounds = {
                "minReplicas": least + 1,
                "maxReplicas": max(least + 1, hpa.spec.max_replicas),
            }
            commands.insert(0, patch((hpa.namespace, "hpa", hpa.name), {"spec": bounds}))
        return Fix(f"Run at least {least + 1} replicas, so that one can go.", (*commands,))
    if any(w.controller_kind in ("Job", "DaemonSet") for w in (workload, *others)):
        pods = len(survey.covered[budget.namespace, budget.name])
        rule = {"minAvailable": pods - 1, "maxUnavailable": None}
    else:
        rule = {"minAvailable": None, "maxUnavailable": 1}
    return Fix(
        "Let one pod go at a time. A lone replica is then down while it restarts.",
        (patch(_target(budget), {"spec": rule}),),
    )


def _overlaps(survey: Survey) -> Iterator[Finding]:
    shared: dict[tuple[Key, Key], list[Pod]] = defaultdict(list)
    for pod in dict.fromkeys(pod for pods in survey.covered.values() for pod in pods):
        if len(budgets := survey.budgets_of(pod)) > 1:
            keys = [(b.namespace, b.name) for b in budgets if not is_temporary(b)]
            for pair in combinations(keys, 2):
                shared[pair].append(pod)
    for pair, pods in shared.items():
        # The one to change: not the provider's, and then the one that selects more.
        kept, changed = sorted(
            (survey.snapshot.budgets[key] for key in pair),
            key=lambda b: (not is_managed(b), len(survey.covered[b.namespace, b.name])),
        )
        if not is_managed(changed):
            yield OVERLAP.found(
                "/".join(_target(changed)),
                f"PDBs {changed.name} and {kept.name} select the same {count(len(pods), 'pod')}",
                [f"Both select {some([pod.name for pod in pods])}"],
                _separate(changed, kept, survey.covered[changed.namespace, changed.name], pods),
            )


def _separate(changed: Budget, kept: Budget, selected: list[Pod], shared: list[Pod]) -> Fix:
    rest = set(selected).difference(shared)
    if not rest:
        summary = f"Delete {changed.name}: {kept.name} covers all its pods, with {rule_text(kept)}."
        return Fix(summary, (kubectl("delete", _target(changed)),))
    assert changed.spec.selector and kept.spec.selector  # or they would select nothing
    for rule in kept.spec.selector.compiled():
        if rule.operator == "In" and not any(rule.accepts(p.labels.get(rule.key)) for p in rest):
            others = Requirement(rule.key, "NotIn", rule.values)
            selector = {"matchExpressions": (*changed.spec.selector.match_expressions, others)}
            command = patch(_target(changed), {"spec": {"selector": selector}})
            return Fix(f"Leave those pods to {kept.name} alone.", (command,))
    return Fix(
        f"Narrow the selector of {changed.name}, so that each pod has one budget.",
        (kubectl("edit", _target(changed)),),
    )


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
