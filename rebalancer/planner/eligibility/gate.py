"""Whether a pod may move for one goal of one profile, and by which methods."""

from collections.abc import Iterable, Sequence
from copy import copy
from itertools import chain
from typing import NamedTuple

from msgspec import Struct

from rebalancer.cluster.memory import Subject
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.eligibility.harms import harm
from rebalancer.planner.eligibility.limits import Limiter
from rebalancer.planner.eligibility.methods import Methods
from rebalancer.planner.eligibility.protections import OF_LIKE_REPLICAS, OF_ONE_POD, protection
from rebalancer.planner.handover import is_handed_over
from rebalancer.planner.motive import Motive
from rebalancer.planner.plan import Method
from rebalancer.planner.reasons import Blocked, Reason, Wait
from rebalancer.planner.simulation import Simulation
from rebalancer.policy.schema import Goal, GoalSettings, Profile, Protection
from rebalancer.policy.windows import is_open

Lifts = dict[Workload, frozenset[str]]
_UNSETTLED = (Reason.ROLLOUT, Reason.SHORT)
_NOT_AGREED = Blocked(Reason.NOT_AGREED, "the plan that was confirmed has no such move")


class Eligibility(Struct, eq=False):
    """Nothing stands in the way of a pod's going, if a good node is found."""

    candidate: Candidate
    methods: list[Method]


class _Shared(NamedTuple):
    """What holds for all like replicas."""

    exemplar: Candidate
    protection: Blocked | None


def settings_of(profile: Profile, motive: Motive) -> GoalSettings:
    """A goal with no section in the policy has the defaults."""
    return getattr(profile.goals, motive.name, None) or GoalSettings()


class Gate:
    def __init__(
        self, sim: Simulation, methods: Methods, limiter: Limiter, profile: Profile, motive: Motive
    ) -> None:
        self.sim, self.facts, self.methods, self.limiter = sim, sim.facts, methods, limiter
        self.profile, self.motive, self.settings = profile, motive, settings_of(profile, motive)
        self.reach = self.facts.reach(profile.scope, self.settings.scope)
        self._protections = profile.protections or self.facts.policy.protections
        self._lifts: Lifts = {}
        self._shared: dict[Pod, _Shared] = {}
        # Each answer holds while the pod's workload has that many Ready pods.
        self._passed: dict[Pod, tuple[int, Eligibility]] = {}
        self._doubts: dict[Pod, Blocked | None] = {}  # by exemplar
        self.closed: Blocked | None = None
        if self.facts.snapshot.paused:
            self.closed = Blocked(Reason.PAUSED, "the pause switch is set")
        elif not is_open(self.settings.windows, self.facts.now):
            self.closed = Blocked(Reason.WINDOW, f"no window of goals.{motive.name} is open")

    def lifting(self, lifts: Lifts) -> "Gate":
        """As it would be if these workloads allowed more."""
        gate = copy(self)
        gate._lifts, gate._shared, gate._passed = lifts, {}, {}
        return gate

    def candidate(self, pod: Pod) -> Candidate:
        return self._share(pod).exemplar.like(pod)

    def ever(self, pod: Pod) -> Eligibility | Blocked:
        """Whether it could go at all, leaving aside the caps and the moves under way."""
        known = self._passed.get(pod)
        if known and known[0] == known[1].candidate.workload.ready:
            return known[1]
        result = self._judge(pod)
        # In a plan every move ends well, so a pod that is cleared to free its node stays cleared.
        if self.sim.predicting and self.motive.frees_node and isinstance(result, Eligibility):
            self._passed[pod] = (result.candidate.workload.ready, result)
        return result

    def _judge(self, pod: Pod) -> Eligibility | Blocked:
        if not self.reach.covers(pod):
            return Blocked(Reason.OUT_OF_SCOPE, "it is outside the scope")
        exemplar, passing = self._share(pod)
        if passing and not passing.reason.passes:
            return passing
        candidate = exemplar.like(pod)
        if (own := protection(candidate, OF_ONE_POD)) and not own.reason.passes:
            return own
        passing = passing or own
        doubt = self._doubt(exemplar.pod) if pod.node in self.sim.table.index else None
        methods = doubt or self.methods.choose(candidate)
        # What lasts is named first. But a workload that is short of pods makes its PDB short too.
        if passing and (passing.reason in _UNSETTLED or not isinstance(methods, Blocked)):
            return passing
        if isinstance(methods, Blocked):
            return methods
        methods = self._agreed(candidate, methods) or (methods if self._is_for_later(pod) else [])
        if not methods:
            return _NOT_AGREED
        return self._not_now(candidate) or Eligibility(candidate, methods)

    def now(self, pod: Pod) -> Eligibility | Blocked | Wait:
        result = self.ever(pod)
        return result if isinstance(result, Blocked) else self.hindrance(result) or result

    def hindrance(self, eligible: Eligibility) -> Blocked | Wait | None:
        if blocked := self.over_limit([eligible.candidate.pod]):
            return blocked
        if not self._agreed(eligible.candidate, eligible.methods):
            return _NOT_AGREED
        return Wait() if self.methods.is_busy(eligible.candidate, eligible.methods[0]) else None

    def over_limit(self, pods: Iterable[Pod]) -> Blocked | None:
        if self.motive.urgent:
            return None
        return self.limiter.exceeded(pods, self.motive.name, self.settings.max_per_node)

    def cannot_begin(self, pods: Sequence[Pod], after: Sequence[Pod] = ()) -> Blocked | None:
        """Pods that must all go wait for a run whose caps cover them, if any run's would."""
        if not (blocked := self.over_limit(chain(after, pods))):
            return None
        return self.over_limit([*after, pods[0]]) if self.outlasts_a_run(pods) else blocked

    def outlasts_a_run(self, pods: Sequence[Pod]) -> bool:
        name, per_node = self.motive.name, self.settings.max_per_node
        return self.limiter.exceeded(pods, name, per_node, afresh=True) is not None

    def _share(self, pod: Pod) -> _Shared:
        if (shared := self._shared.get(pod := self.facts.exemplar(pod))) is None:
            exemplar = Candidate.of(self.sim, pod, self.motive, self._protections)
            exemplar.lifted |= self._lifts.get(exemplar.workload, frozenset())
            shared = self._shared[pod] = _Shared(exemplar, protection(exemplar, OF_LIKE_REPLICAS))
        return shared

    def _doubt(self, exemplar: Pod) -> Blocked | None:
        if exemplar not in self._doubts:
            self._doubts[exemplar] = self._unforeseeable(exemplar)
        return self._doubts[exemplar]

    def _unforeseeable(self, pod: Pod) -> Blocked | None:
        if pod.finished or pod.tied_to_node:
            return None
        if (new := self.sim.replacement(pod)).refused:
            return Blocked(Reason.ADMISSION, new.refused)
        doubt = self.sim.scheduler.doubt(new)
        accepted = self.motive.urgent and Protection.DOWNTIME in self.facts.request.lift
        return Blocked(Reason.UNPREDICTABLE, doubt) if doubt and not accepted else None

    def _agreed(self, candidate: Candidate, methods: list[Method]) -> list[Method]:
        agreed, pod = self.facts.request.agreed, candidate.pod
        if not agreed:
            return methods
        hops = self.sim.progress.arrivals.get(pod.uid, ())
        first = hops[0].uid if hops else pod.uid
        allowed = agreed.methods.get(first, [])[len(hops) :][:1]
        # A surge does less harm than an eviction that was agreed to.
        methods = [m for m in methods if m in allowed or (allowed and m is Method.SURGE)]
        return [m for m in methods if harm(candidate, m) in agreed.harms.get(first, "")]

    def _is_for_later(self, pod: Pod) -> bool:
        """It does not keep its node from being freed: the autoscaler or a later run moves it."""
        agreed = self.facts.request.agreed
        if not agreed or self.motive.name != Goal.CONSOLIDATE or pod.node not in agreed.nodes:
            return False
        return pod.node in agreed.unfinished or is_handed_over(self.sim, pod)

    def _not_now(self, candidate: Candidate) -> Blocked | None:
        facts, pod = self.facts, candidate.pod
        node = facts.table.index.get(pod.node)
        if node is not None and (pool := facts.pool_of[node]).paused and not self.motive.urgent:
            return Blocked(Reason.PAUSED, f"pool {pool.name} is paused: {pool.paused}")
        ignored = facts.backoffs[Subject.NAMESPACE].get(pod.namespace)
        if ignored and facts.admission.rules(pod.namespace).node_selector:
            return Blocked(Reason.SELECTOR_NOT_ENFORCED, ignored.why)
        skipped = self.sim.progress.skipped
        return self.closed or (skipped.get(candidate.workload.id) if skipped else None)
