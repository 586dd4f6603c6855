"""Ranks a node's pods by what moving each would buy."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np

from rebalancer.cluster.pods import Pod
from rebalancer.planner.cost.load import Gauge
from rebalancer.planner.goals.balance.bands import Band
from rebalancer.planner.goals.goal import disruption
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.nodes import Floats, Mask


class Relief:
    """For one group of nodes. `targets` are those of them that may take pods."""

    def __init__(self, sim: Simulation, gauge: Gauge, targets: Mask, *, measured: bool) -> None:
        self._sim, self._gauge, self._measured = sim, gauge, measured
        self._targets = targets.nonzero()[0]
        self._alike = len(np.unique(gauge.scale[:, targets], axis=1).T) < 2
        self._cargo: dict[int, tuple[list[Pod], list[Pod], Floats]] = {}
        self._band: Band | None = None
        self._coolest = 0

    def ranked(self, source: int, band: Band, shares: Floats) -> Iterator[tuple[Pod, float]]:
        """The pods that would help on the coolest or the roomiest node, the best first."""
        sim, scale, targets = self._sim, self._gauge.scale, self._targets
        pods, weights = self._weigh(source)
        if not pods or not len(targets):
            return
        if band is not self._band:
            self._band, self._coolest = band, int(targets[band.level[targets].argmin()])
        relieved = band.measure(shares[:, source, None] - weights * scale[:, source, None])

        def gains_on(target: int) -> Floats:
            after = band.measure(shares[:, target, None] + weights * scale[:, target, None])
            return band.gain(source, relieved, band.level[target], after)

        gains = gains_on(self._coolest)
        if not self._alike:
            room = (band.level[source] - band.level[targets]) / (scale[0, targets] + 1e-12)
            gains = np.maximum(gains, gains_on(int(targets[room.argmax()])))
        gains *= band.relieves(source, relieved)
        helping = (gains > 0).nonzero()[0]
        rounded = np.maximum(gains.take(helping).round(1), 0.1)
        order = (-rounded).argsort(kind="stable")
        ranked = zip(rounded.take(order).tolist(), helping.take(order).tolist(), strict=True)
        for gain, equals in groupby(ranked, itemgetter(0)):
            alike = [pods[at] for _, at in equals]
            if len(alike) > 1:
                alike.sort(key=lambda pod: disruption(pod, sim.workloads.of(pod)))
            for pod in alike:
                yield pod, gain

    def _weigh(self, source: int) -> tuple[list[Pod], Floats]:
        residents, readings = list(self._sim.state.residents[source]), self._sim.readings
        if (known := self._cargo.get(source)) is None or known[0] != residents:
            pods = [pod for pod in residents if not pod.tied_to_node]
            if self._measured and readings:
                pods = [pod for pod in pods if readings.measured(pod)]
            weights = self._gauge.weights(pods) if pods else np.zeros(0)
            known = self._cargo[source] = (residents, pods, weights)
        return known[1], known[2]
