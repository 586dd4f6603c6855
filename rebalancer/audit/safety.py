"""Chooses fixes that are safe together, whichever of them are applied and in whatever order."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from functools import cached_property, reduce
from itertools import combinations

from rebalancer.audit.applied import edited_spec
from rebalancer.audit.proposals import Deletion, Diagnosis, Edit, NewTaint, Proposal, Target
from rebalancer.audit.survey import Survey
from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.workloads import Workload
from rebalancer.scheduler import filters
from rebalancer.scheduler.nodes import Mask, tolerates
from rebalancer.scheduler.state import ClusterState
from rebalancer.words import some

_NARROWING = ("nodeSelector", "affinity")
_MOST_EDITS = 8  # fixes of one workload; every subset of them is tried


class _Offer:
    """What a proposal does to where pods may run."""

    def __init__(self, diagnosis: Diagnosis, proposal: Proposal) -> None:
        self.diagnosis, self.proposal = diagnosis, proposal
        effects = proposal.effects
        self.taints = [effect for effect in effects if isinstance(effect, NewTaint)]
        self.deleted = {effect.target for effect in effects if isinstance(effect, Deletion)}
        self.edited: set[Target] = set()
        self.edits: dict[str, list[Edit]] = {}  # by workload
        for edit in (effect for effect in effects if isinstance(effect, Edit)):
            self.edited.add(edit.target)
            if edit.tolerations or edit.template.get("spec", {}).keys() & _NARROWING:
                self.edits.setdefault("/".join(edit.target), []).append(edit)

    def spec(self, workload: str, spec: PodSpec) -> PodSpec:
        return reduce(edited_spec, self.edits.get(workload, ()), spec)


@dataclass(frozen=True)
class _Harm:
    what: str
    rivals: list[_Offer]


def reconcile(survey: Survey, diagnoses: list[Diagnosis]) -> None:
    """Puts each finding's fix first among its options, and says what the others rule out.

    The gravest finding chooses first, and among equals the fix that restarts the fewest pods.
    """
    judge = _Judge(survey)
    offers = [_Offer(found, option) for found in diagnoses for option in found.options]
    offers.sort(
        key=lambda o: (
            -o.diagnosis.finding.severity.rank,
            not o.deleted,  # an object that is to go needs no other fix
            o.proposal.restarts,
            o.diagnosis.finding.id,
            o.diagnosis.finding.subject,
        )
    )
    chosen: dict[Diagnosis, Proposal] = {}
    refused: dict[Diagnosis, Proposal] = {}
    offered: list[_Offer] = []
    spare = []
    for offer in offers:
        found = offer.diagnosis
        if harm := judge.harm(offer, []):
            summary = f"{offer.proposal.summary} No command is given, as today {harm.what}."
            refused.setdefault(found, Proposal(summary))
        elif found in chosen or judge.harm(offer, offered):
            spare.append(offer)
        else:
            chosen[found] = offer.proposal
            if offer.taints or offer.edited or offer.deleted:
                offered.append(offer)
    others: dict[Diagnosis, list[Proposal]] = {}
    for offer in spare:
        found, proposal = offer.diagnosis, offer.proposal
        if harm := judge.harm(offer, [o for o in offered if o.diagnosis is not found]):
            names = (
                f"{o.diagnosis.finding.id} of {o.diagnosis.finding.subject}" for o in harm.rivals
            )
            rivals = some(list(dict.fromkeys(names)))
            warning = f"Never apply it with the fix for {rivals}: {harm.what}."
            proposal = replace(proposal, risk=f"{proposal.risk} {warning}".strip())
            choice = (
                f"Choose between the fix for {rivals}, which is preferred, and the alternative."
            )
            chosen.setdefault(found, Proposal(choice))
        others.setdefault(found, []).append(proposal)
        offered.append(offer)
    for found in diagnoses:
        found.options = [chosen.get(found) or refused[found], *others.get(found, ())]


class _Judge:
    def __init__(self, survey: Survey) -> None:
        self._survey, self._table = survey, survey.table

    def harm(self, offer: _Offer, others: list[_Offer]) -> _Harm | None:
        """What could go wrong if it were applied with any of the others, which are safe."""
        for other in others:
            if clash := (offer.deleted & other.edited) | (offer.edited & other.deleted):
                return _Harm(f"one deletes {min(clash)[2]}, which the other changes", [other])
        if not (offer.taints or offer.edits):
            return None
        together = [other for other in (*others, offer) if other.taints or other.edits]
        tainting = [other for other in others if other.taints]
        by_id = self._survey.by_id
        touched = self._workloads if offer.taints else [by_id[name] for name in offer.edits]
        # A DaemonSet may be meant to run nowhere, and the taint's own fix keeps it on its nodes.
        touched = [w for w in touched if w.kind != "DaemonSet" and self._homes(w, []).any()]
        stranded = [w for w in touched if not all(m.any() for m in self._outcomes(w, together))]
        if stranded:
            rivals = [o for o in others if o.taints or any(w.id in o.edits for w in stranded)]
            names = some([workload.name for workload in stranded], 3)
            return _Harm(f"new pods of {names} would have no node", rivals)
        open_to_all = self._survey.eligible_mask(PodSpec())
        if open_to_all.any() and not self._untainted(open_to_all, PodSpec(), together).any():
            return _Harm("no node would be left for a pod without tolerations", tainting)
        if any(self._displaced(touched, together)) and (name := self._without_room(together)):
            return _Harm(f"no node that {name} could use has room for it", together[:-1])
        return None

    @cached_property
    def _workloads(self) -> list[Workload]:
        """Those that would get a new pod if one went."""
        found = (workload for _, workload in sorted(self._survey.by_id.items()))
        return [
            w for w in found if w.kind not in ("DaemonSet", "Node") and (w.pods or w.controller)
        ]

    def _spec(self, workload: Workload, offers: list[_Offer]) -> PodSpec:
        spec = self._survey.new_pod(workload).spec
        for offer in offers:
            spec = offer.spec(workload.id, spec)
        return spec

    def _homes(self, workload: Workload, offers: list[_Offer]) -> Mask:
        spec = self._spec(workload, offers)
        return self._untainted(self._survey.homes(workload, spec), spec, offers)

    def _untainted(self, nodes: Mask, spec: PodSpec, offers: list[_Offer]) -> Mask:
        for new in (new for offer in offers for new in offer.taints):
            if not tolerates(spec.tolerations, new.taint):
                nodes = nodes & ~self._table.cached(new, lambda: self._table.named(new.nodes))  # noqa: B023
        return nodes

    def _outcomes(self, workload: Workload, offers: list[_Offer]) -> Iterator[Mask]:
        """Its nodes after each choice of its own fixes. Other fixes can only take nodes away."""
        own = [offer for offer in offers if workload.id in offer.edits]
        rest = [offer for offer in offers if offer.taints and workload.id not in offer.edits]
        if len(own) > _MOST_EDITS:
            yield self._table.nowhere
            return
        for size in range(len(own) + 1):
            for subset in combinations(own, size):
                yield self._homes(workload, [*subset, *rest])

    def _displaced(self, workloads: list[Workload], offers: list[_Offer]) -> Iterator[Workload]:
        for workload in workloads:
            homes = self._table.homes(workload.pods)
            if (self._homes(workload, []) & ~self._homes(workload, offers))[homes].any():
                yield workload

    def _without_room(self, offers: list[_Offer]) -> str:
        """A workload with a pod that would have to leave its node, and would then fit no other."""
        survey = self._survey
        state = ClusterState(survey.snapshot, survey.workloads.pods)
        displaced = list(self._displaced(self._workloads, offers))
        displaced.sort(key=lambda w: -sum(survey.new_pod(w).spec.requests.values()))
        for workload in displaced:
            homes = self._homes(workload, offers)
            replacement = replace(survey.new_pod(workload), spec=self._spec(workload, offers))
            for pod in workload.pods:
                if (node := self._table.index.get(pod.node)) is None or homes[node]:
                    continue
                # Its room stays taken, as the fix that frees it may be applied last or never.
                fitting = (filters.feasible(state, replacement) & homes).nonzero()[0]
                if not len(fitting):
                    return workload.name
                state.add(pod, int(fitting[state.requested[0, fitting].argmin()]))
        return ""
