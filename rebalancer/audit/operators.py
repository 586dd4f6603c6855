"""Objects that an operator or the provider would put back, and what to change instead."""

from collections.abc import Iterator

from rebalancer.audit.platforms import is_managed
from rebalancer.audit.proposals import Deletion, Edit, Proposal, Step, Target
from rebalancer.audit.survey import Survey
from rebalancer.cluster.meta import Object
from rebalancer.cluster.workloads import Workload
from rebalancer.words import some

_BUILT_IN = ("", "v1", "apps/v1", "batch/v1")
_MANAGED_BY = "app.kubernetes.io/managed-by"


def operator_of(obj: Object) -> str:
    """What an operator made it from, or "". Some mark no owner as the controller; any counts."""
    labels = obj.metadata.labels
    for owner in obj.metadata.owner_references:
        if owner.api_version not in _BUILT_IN:
            return f"{owner.kind} {owner.name}"
    if labels.get("application") == "spilo" and "cluster-name" in labels:
        return f"postgresql {labels['cluster-name']}"  # Zalando's operator sets no owner
    manager = labels.get(_MANAGED_BY, "")
    return f"its resource of {manager}" if "operator" in manager.lower() else ""


def source_of(survey: Survey, target: Target) -> str:
    """Where a lasting change to the object is made, or "" if that is the object itself."""
    namespace, kind, name = target
    found: Object | None = None
    if kind == "Pod":
        found = survey.snapshot.pods[namespace, name].as_wire()
    elif kind == "PodDisruptionBudget":
        found = survey.snapshot.budgets[namespace, name]
    elif kind == "DaemonSet":
        found = survey.snapshot.daemon_sets[namespace, name]
    elif workload := survey.by_id.get("/".join(target)):
        found = workload.top
    if found and is_managed(found):
        return "the provider's add-on settings"
    return operator_of(found) if found else ""


def lasting(survey: Survey, proposal: Proposal) -> Proposal:
    """Replaces each command that would be undone by a sentence, and adds what rollouts cost."""
    if proposal.parts:
        return Proposal.of_parts([lasting(survey, part) for part in proposal.parts])
    elsewhere: dict[str, None] = {}
    direct: list[Step] = []
    for step in proposal.steps:
        effect = step.effect
        if isinstance(effect, Edit | Deletion) and (source := source_of(survey, effect.target)):
            _, kind, name = effect.target
            what = f"set {effect.setting} for" if isinstance(effect, Edit) else "remove"
            elsewhere[f"{what} {'its pods' if kind == 'Pod' else name} in {source}"] = None
        else:
            direct.append(step)
    summary = proposal.summary
    if elsewhere:
        summary += f" A direct change would be put back, so {'; '.join(elsewhere)}."
        # Any other step, such as a taint, is safe only once every workload is ready for it.
        if not all(isinstance(step.effect, Edit) and step.effect.rolls_out for step in direct):
            summary, direct = f"{summary} Then audit again for the commands.", []
    edits = [e for e in proposal.effects if isinstance(e, Edit) and e.rolls_out]
    names = sorted({"/".join(edit.target) for edit in edits} & survey.by_id.keys())
    rolled = [survey.by_id[name] for name in names]
    risk = " ".join(filter(None, [proposal.risk, *_rollout_risks(rolled)]))
    restarts = proposal.restarts + sum(len(workload.pods) for workload in rolled)
    return Proposal(summary, (*direct,), risk, restarts)


def _rollout_risks(workloads: list[Workload]) -> Iterator[str]:
    running = [w for w in workloads if w.pods and w.kind != "DaemonSet"]
    if lone := [w.name for w in running if w.replicas == 1 and w.owner.no_surge]:
        yield f"The rollout takes down the only pod of {some(lone)}."
    with_files = [
        w.name
        for w in running
        if any(
            volume.empty_dir and not volume.empty_dir.medium for volume in w.pods[0].spec.volumes
        )
    ]
    if with_files:
        yield f"The rollout empties the emptyDir volumes of {some(with_files)}."
