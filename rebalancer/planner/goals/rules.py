"""Level 1: pods that break a hard rule where they are."""

import shlex
from datetime import timedelta
from itertools import pairwise

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.planner import faults
from rebalancer.planner.faults import Fault
from rebalancer.planner.jobs import is_skewed_by_jobs
from rebalancer.planner.mover import Mover
from rebalancer.planner.pursuit import Complaint, Mending
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.standing import Standing
from rebalancer.policy.schema import Goal
from rebalancer.scheduler import affinity, spread
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.newcomer import Newcomer
from rebalancer.scheduler.nodes import Mask

_ONE_VISIT = timedelta(minutes=10)  # moves this close together count as one clearing-out
_MOST_VISITS = 2
_SYSTEM_TAINT = "CriticalAddonsOnly=true:NoSchedule"  # add-ons tolerate it as they are shipped


class HardRules(Mending):
    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        self._settings = mover.profile.goals.rules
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
            found += self._pods_on(self._at_odds(first), workload)
        return list(dict.fromkeys(found)) if found else found

    def complaint(self, standing: Standing) -> Complaint | None:
        fixed = list(faults.node_faults(self.board, standing.newcomer, self._settings))
        every = fixed + [fault for fault in standing.faults if not fault.pool_rule]
        broken = [
            fault for fault in every if self._is_on(fault) and fault.cost[standing.source] > 0
        ]
        whole = faults.total(every)
        if not broken or whole is None:
            return None
        mended = np.logical_or.reduce([standing.better(f.cost.astype(np.int64)) for f in broken])
        if not mended.any() and all(fault.setting == "spread" for fault in broken):
            return None  # another of its replicas is the one to move
        if is_skewed_by_jobs(standing, broken, lambda s: s.faults):
            return None
        # Nodes that it cannot use at all stay in, so that a refusal can say why.
        wanted = (mended & standing.better(whole)) | ~standing.eligible
        wanted &= self.mover.targets(standing)
        return Complaint(broken[0].text, wanted, self._keeps_returning(standing, broken))

    def _is_on(self, fault: Fault) -> bool:
        return bool(getattr(self._settings, fault.setting))

    def _barred_nodes(self, pod: Pod) -> frozenset[str]:
        spec, board = pod.spec, self.board
        key = (
            pod.namespace,
            spec.tolerations,
            tuple(spec.node_selector.items()) if spec.node_selector else (),
            spec.affinity and spec.affinity.node_affinity,
            tuple([rule.pod_selector.matches(pod.labels) for rule in board.policy.pools.rules]),
        )
        if (barred := self._barred.get(key)) is None:
            live = Newcomer(pod.namespace, pod.labels, spec)
            cost = faults.total(list(faults.node_faults(board, live, self._settings)), self._is_on)
            barred = frozenset(() if cost is None else board.table.names_of(cost > 0))
            barred = self._barred[key] = self._barred.setdefault(barred, barred)
        return barred

    def _at_odds(self, pod: Pod) -> Mask:
        """Where its replicas' rules about other pods look broken."""
        state, nodes = self.board.state, self.board.table.nowhere
        for term in state.census.terms(pod.namespace, pod.spec):
            if not term.weight:
                nodes = nodes | ((affinity.company(state, term, pod) > 0) != term.attracts)
        live = Newcomer(pod.namespace, pod.labels, pod.spec)
        for rule in spread.declared(state, live, Presence.STAYING, hard=True):
            nodes = nodes | rule.overfull() | ~rule.topology.labelled
        return nodes

    def _keeps_returning(self, standing: Standing, broken: list[Fault]) -> Blocked | None:
        """The scheduler knows nothing of pool rules, so only a taint or a selector ends this."""
        if not (rule := broken[0].pool_rule) or len(broken) > 1:
            return None
        index, wrong = self.board.table.index, broken[0].cost
        times = sorted(
            landing.at
            for landing in self.board.earlier_landings(standing.workload)
            if landing.goal == Goal.RULES
            and landing.at <= standing.pod.created
            and (landing.source not in index or wrong[index[landing.source]])
        )
        visits = len(times[:1]) + sum(b - a > _ONE_VISIT for a, b in pairwise(times))
        if visits < _MOST_VISITS:
            return None
        nodes = shlex.quote(rule.nodes.text)
        if rule.nodes.matches(self.board.table.nodes[standing.source].labels):
            cure = f"keep them off with: kubectl taint nodes -l {nodes} {_SYSTEM_TAINT}"
        else:
            cure = f"give it a node selector for {nodes}, or taint the other pools"
        return Blocked(Reason.KEEPS_RETURNING, f"it was moved {visits} times in a day; {cure}")
