"""The goal `rules`: pods that break a hard rule where they are."""

import shlex
from datetime import timedelta
from itertools import pairwise

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.cost import violations
from rebalancer.planner.cost.jobs import is_skewed_by_jobs
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.cost.violations import Rule, Violation
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.per_pod import Complaint, PerPodGoal
from rebalancer.planner.motive import Motive
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.scheduler import affinity, spread
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.replacement import Replacement

_ONE_VISIT = timedelta(minutes=10)  # moves this close together count as one clearing-out
_MOST_VISITS = 2
_SYSTEM_TAINT = "CriticalAddonsOnly=true:NoSchedule"  # add-ons tolerate it as they are shipped


class HardRules(PerPodGoal):
    motive = Motive(
        name="rules",
        title="Obey hard rules",
        must_leave=True,
        moves_stateful=True,
        moves_system=True,
        moves_unready_after=timedelta(minutes=15),
        moves_again=True,
        pressing=True,
        discretionary=False,
        worth_many_taints=True,
    )

    @staticmethod
    def guard(cost: PlacementCost) -> Mask | None:
        return None if cost.broken is None else cost.no_worse(cost.broken)

    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self._settings = mover.gate.profile.goals.rules
        self._barred: dict[object, frozenset[str]] = {}

    def suspects(self, workload: Workload) -> list[Pod]:
        spec, barred, found = None, frozenset[str](), []
        for pod in workload.pods:
            if pod.spec is not spec:
                spec, barred = pod.spec, self._barred_nodes(pod)
            if pod.node in barred:
                found.append(pod)
        first = workload.pods[0]
        if first.spec.affinity or first.spec.topology_spread_constraints:
            found += self.pods_on(self._at_odds(first), workload)
        return list(dict.fromkeys(found)) if found else found

    def complaint(self, cost: PlacementCost) -> Complaint | None:
        fixed = list(violations.node_violations(self.sim, cost.replacement, self._settings))
        every = fixed + [violation for violation in cost.violations if not violation.pool_rule]
        broken = [
            violation
            for violation in every
            if self._is_on(violation) and violation.cost[cost.source] > 0
        ]
        whole = violations.total(every)
        if not broken or whole is None:
            return None
        mended = np.logical_or.reduce([cost.better(f.cost.astype(np.int64)) for f in broken])
        if not mended.any() and all(violation.rule is Rule.SPREAD for violation in broken):
            return None  # another of its replicas is the one to move
        if is_skewed_by_jobs(cost, broken, lambda s: s.violations):
            return None
        # Nodes that it cannot use at all stay in, so that a refusal can say why.
        wanted = (mended & cost.better(whole)) | ~cost.eligible
        wanted &= self.mover.targets(cost)
        return Complaint(broken[0].text, wanted, self._keeps_returning(cost, broken))

    def _is_on(self, violation: Violation) -> bool:
        return bool(getattr(self._settings, violation.rule))

    def _barred_nodes(self, pod: Pod) -> frozenset[str]:
        spec, sim = pod.spec, self.sim
        key = (
            pod.namespace,
            spec.tolerations,
            tuple(spec.node_selector.items()) if spec.node_selector else (),
            spec.affinity and spec.affinity.node_affinity,
            tuple([rule.pod_selector.matches(pod.labels) for rule in sim.facts.policy.pools.rules]),
        )
        if (barred := self._barred.get(key)) is None:
            live = Replacement(pod.namespace, pod.labels, spec)
            points = violations.total(
                list(violations.node_violations(sim, live, self._settings)), self._is_on
            )
            barred = frozenset(() if points is None else sim.table.names_of(points > 0))
            barred = self._barred[key] = self._barred.setdefault(barred, barred)
        return barred

    def _at_odds(self, pod: Pod) -> Mask:
        """Where its replicas' rules about other pods look broken."""
        state, nodes = self.sim.state, self.sim.table.nowhere
        for term in state.census.terms(pod.namespace, pod.spec):
            if not term.weight:
                nodes = nodes | ((affinity.company(state, term, pod) > 0) != term.attracts)
        live = Replacement(pod.namespace, pod.labels, pod.spec)
        for rule in spread.declared(state, live, Presence.STAYING, hard=True):
            nodes = nodes | rule.overfull() | ~rule.topology.labelled
        return nodes

    def _keeps_returning(self, cost: PlacementCost, broken: list[Violation]) -> Blocked | None:
        """The scheduler knows nothing of pool rules, so only a taint or a selector ends this."""
        if not (rule := broken[0].pool_rule) or len(broken) > 1:
            return None
        index, wrong = self.sim.table.index, broken[0].cost
        times = sorted(
            landing.at
            for landing in self.facts.earlier_landings(cost.workload)
            if landing.goal == self.motive.name
            and landing.at <= cost.pod.created
            and (landing.source not in index or wrong[index[landing.source]])
        )
        visits = len(times[:1]) + sum(b - a > _ONE_VISIT for a, b in pairwise(times))
        if visits < _MOST_VISITS:
            return None
        nodes = shlex.quote(rule.nodes.text)
        if rule.nodes.matches(self.sim.table.nodes[cost.source].labels):
            cure = f"keep them off with: kubectl taint nodes -l {nodes} {_SYSTEM_TAINT}"
        else:
            cure = f"give it a node selector for {nodes}, or taint the other pools"
        return Blocked(Reason.KEEPS_RETURNING, f"it was moved {visits} times in a day; {cure}")
