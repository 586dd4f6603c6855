"""Where kube-scheduler may put a pod: `Scheduler(ClusterState(snapshot)).predict(replacement)`."""

from collections.abc import Mapping
from functools import cached_property

import numpy as np

from rebalancer.cluster.marks import TAINT_KEY
from rebalancer.cluster.podspec import PodSpec, Taint
from rebalancer.policy.schema import Scoring
from rebalancer.scheduler import filters
from rebalancer.scheduler.devices import DEVICE_CLASS, backed_by_dra, is_extended
from rebalancer.scheduler.gangs import gang_of
from rebalancer.scheduler.load_scores import LoadScores
from rebalancer.scheduler.nodes import Ints, Mask, Points, remembered, tolerates
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.sampling import fewest_in_a_run, sample_size, search_orders, worst_best
from rebalancer.scheduler.scores import TAINT_WEIGHT, taint_score, weighted_scores
from rebalancer.scheduler.state import ClusterState

_BUILT_IN = {
    "default-scheduler": Scoring.LEAST_ALLOCATED,
    "gke.io/optimize-utilization-scheduler": Scoring.MOST_ALLOCATED,
}
_OUR_TAINT = Taint(TAINT_KEY, "PreferNoSchedule", "any")
# Scores are scaled over the sample, not the cluster, so on a large one they are a little off.
_SAMPLING_MARGIN = 2
_NO_RING: Ints = np.zeros((0, 1), np.int64)


def is_steerable(spec: PodSpec) -> bool:
    return not tolerates(spec.tolerations, _OUR_TAINT)


class Scheduler:
    def __init__(
        self, state: ClusterState, named: Mapping[str, Scoring] | None = None, percent: int = 0
    ) -> None:
        self.state, self.load = state, LoadScores(state)
        self.sample = sample_size(state.table.count, percent)
        self.samples = state.table.count > self.sample  # it may not score every node
        self._scoring = _BUILT_IN | dict(named or {})
        self._rings: dict[bytes, Ints] = {}
        if state.snapshot.openshift and state.snapshot.openshift.spec.profile.startswith("High"):
            self._scoring |= {"default-scheduler": Scoring.MOST_ALLOCATED, **(named or {})}

    @cached_property
    def _orders(self) -> list[Ints]:
        return search_orders(self.state.table)

    @cached_property
    def _backed_by_dra(self) -> set[str]:
        return backed_by_dra(self.state)

    def rings(self, nodes: Mask) -> Ints:
        """The nodes as it searches them, with one column for each order that it may use."""
        return remembered(
            self._rings,
            nodes,
            lambda: np.stack([order.compress(nodes.take(order)) for order in self._orders], axis=1),
        )

    def fewest_seen(self, nodes: Mask, feasible: Mask) -> int:
        """How many of `nodes` it scores at least, wherever its search starts."""
        if np.count_nonzero(feasible) <= self.sample:
            return int(np.count_nonzero(nodes & feasible))
        return fewest_in_a_run(nodes.take(self.rings(feasible)), self.sample)

    def sees_evenly(self, nodes: Mask) -> bool:
        """Whether any sample of the cluster holds at least half its share of these."""
        table = self.state.table
        share = int(np.count_nonzero(nodes)) * min(1, self.sample / table.count)
        return self.fewest_seen(nodes, table.everywhere) >= share // 2

    def doubt(self, pod: Replacement) -> str:
        """Why the model cannot judge this pod, or ""."""
        spec = pod.spec
        if gang := gang_of(pod):
            return f"it is scheduled together with the rest of pod group {gang}"
        if spec.scheduler_name not in self._scoring:
            return (
                f"scheduler {spec.scheduler_name} is unknown; "
                "give its scoring strategy under `schedulers` in the policy"
            )
        if spec.scheduling_gates:
            return f"it would wait at the scheduling gate {spec.scheduling_gates[0].name}"
        if spec.resource_claims:
            return f"it needs the dynamically allocated resource {spec.resource_claims[0].name}"
        for resource in filter(is_extended, spec.requests):
            dynamic = resource.startswith(DEVICE_CLASS) or resource in self._backed_by_dra
            if dynamic and spec.requests[resource]:
                return f"its {resource} is allocated dynamically, so nodes do not say what is free"
        for volume in spec.volumes:
            if volume.ephemeral:
                return f"its volume {volume.name} would have to be provisioned anew"
            if volume.inline_disk:
                return f"its volume {volume.name} is a disk with no claim, in an unknown zone"
        return ""

    def predict(self, pod: Replacement) -> "Prediction":
        scoring = self._scoring.get(pod.spec.scheduler_name, Scoring.LEAST_ALLOCATED)
        return Prediction(self, pod, scoring)


class Prediction:
    """Holds for the state as it was when made, under any choice of our own soft taints."""

    def __init__(self, scheduler: Scheduler, pod: Replacement, scoring: Scoring) -> None:
        self._scheduler, self._pod = scheduler, pod
        self._table = scheduler.state.table
        self.feasible = feasible = filters.feasible(scheduler.state, pod)
        count = np.count_nonzero(feasible)
        self.sampled = bool(count > scheduler.sample)
        self._rings = scheduler.rings(feasible) if self.sampled else _NO_RING
        self.steerable = is_steerable(pod.spec)
        self._scores = weighted_scores(scheduler.load, pod, feasible, scoring) if count else {}
        self._totals: dict[bytes, Points] = {}
        self._bars: dict[bytes, int] = {}
        self._base = among(feasible, sum(self._scores.values(), np.int16(0)))

    @property
    def nodes(self) -> Ints:
        return self.feasible.nonzero()[0]

    def scores(self, avoided: Mask) -> dict[str, Points]:
        """Each plugin's weighted score for each of `self.nodes`; plugins that tie are left out."""
        taints = self._taint_points(avoided)
        scores = ({} if taints is None else {"TaintToleration": taints}) | self._scores
        return {plugin: points[self.feasible] for plugin, points in scores.items()}

    def totals(self, avoided: Mask) -> Points:
        """By node, with our taint on `avoided`; -1 where it is not feasible."""

        def add_up() -> Points:
            taints = self._taint_points(avoided)
            return self._base if taints is None else self._base + taints

        return remembered(self._totals, avoided, add_up)

    def bar(self, totals: Points) -> int:
        """The lowest total that can win."""
        if not self.sampled:
            return int(totals.max(initial=-1))
        ring, size = self._rings, self._scheduler.sample
        lowest = remembered(self._bars, totals, lambda: worst_best(totals.take(ring), size))
        return lowest - _SAMPLING_MARGIN

    def likely(self, avoided: Mask, margin: int = 0) -> Mask:
        """The nodes that it may land on, were scores up to `margin` points off."""
        totals = self.totals(avoided)
        return totals >= max(self.bar(totals) - margin, 0)

    def draw(self, avoided: Mask, turn: int) -> int:
        """One likely node. Over many turns a large cluster is sampled as the scheduler would."""
        totals = self.totals(avoided)
        if not self.sampled:
            return int(totals.argmax())
        ring, size = self._rings[:, 0], self._scheduler.sample
        start = int(turn * 0.618034 % 1 * len(ring))
        seen = np.concatenate(
            [ring[start : start + size], ring[: max(0, start + size - len(ring))]]
        )
        return int(seen[totals.take(seen).argmax()])

    def _taint_points(self, avoided: Mask) -> Points | None:
        """By node; 0 where it is not feasible."""
        counts = self._table.soft_taints(self._pod.spec.tolerations)
        if self.steerable:
            counts = avoided if counts is None else counts + avoided  # type: ignore[assignment]
        if counts is None or not self._scores:
            return None
        score = taint_score((counts * self.feasible).astype(np.int16))
        return None if score is None else TAINT_WEIGHT * score * self.feasible


def among(nodes: Mask, totals: Points | np.int16) -> Points:
    """The totals of these nodes, and -1 for the rest. Many times quicker than `np.where`."""
    kept: Points = (totals + 1) * nodes - 1
    return kept
