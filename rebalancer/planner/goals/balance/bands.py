"""When load is uneven, and what a move buys: around a group's mean, or between set thresholds."""

from abc import ABC, abstractmethod

import numpy as np

from rebalancer.policy.schema import Balance, Thresholds
from rebalancer.scheduler.nodes import Floats, Mask

# In squared points. One point of load must go to a node about six points cooler.
_LEAST_GAIN = 10.0
# Of `stop`: a standard deviation at which the last few nodes are not worth their moves.
_EVEN_ENOUGH = 2 / 3
_NEGLIGIBLE = 0.1  # of what the average pod on a node would relieve it by


class Band(ABC):
    """A group of nodes at one moment. `shares` are per cent, with resources on the first axis."""

    level: Floats  # by node; moves take pods from high to low
    uneven: bool  # enough so to start
    sources: Mask  # the nodes to take pods from, once started
    hot: Mask  # those of them that are worth a refusal
    cold: Mask  # the nodes that stay too empty, if nothing moves

    @abstractmethod
    def measure(self, shares: Floats) -> Floats:
        """The level that such shares make."""

    @abstractmethod
    def gain(self, source: int, relieved: Floats, before: Floats, after: Floats) -> Floats:
        """What it buys that the source falls to `relieved` as a target rises; 0 if too little."""

    def relieves(self, source: int, relieved: Floats) -> Mask:
        """Which of the source's pods take enough off it."""
        lower: Mask = relieved < self.level[source]
        return lower

    @abstractmethod
    def problem(self, source: int) -> str: ...


class AroundMean(Band):
    def __init__(self, settings: Balance, shares: Floats, nodes: Mask) -> None:
        self._stop = settings.stop
        self.level = self.measure(shares)
        own = self.level[nodes]
        self._mean = mean = float(own.mean())
        coolest = mean - float(own.min())
        widest = max(float(own.max()) - mean, coolest)
        self.uneven = widest > settings.start
        self.sources = nodes & (self.level > mean + (0 if coolest > self._stop else self._stop))
        if widest <= (settings.start + self._stop) / 2 and own.std() <= self._stop * _EVEN_ENOUGH:
            self.sources = np.zeros_like(nodes)
        self.hot = nodes & (
            self.level > mean + (self._stop if coolest > settings.start else settings.start)
        )
        self.cold = nodes & (self.level < mean - settings.start)

    def measure(self, shares: Floats) -> Floats:
        level: Floats = np.maximum.reduce(shares)
        return level

    def gain(self, source: int, relieved: Floats, before: Floats, after: Floats) -> Floats:
        mean, level = self._mean, self.level[source]
        gain = (
            (level - mean) ** 2
            - (relieved - mean) ** 2
            + (before - mean) ** 2
            - (after - mean) ** 2
        )
        helps = (gain >= _LEAST_GAIN) & (after < level) & (relieved < level)
        if level <= mean + self._stop:
            helps &= before < mean - self._stop
        result: Floats = gain * helps
        return result

    def problem(self, source: int) -> str:
        level = self.level[source]
        return f"the node would be at {level:.0f}%, against a mean of {self._mean:.0f}%"


class BetweenThresholds(Band):
    """A level is how many points a node is over the high thresholds, less than 0 if under all."""

    def __init__(
        self, settings: Thresholds, resources: list[str], shares: Floats, nodes: Mask
    ) -> None:
        low = np.array([settings.low.get(resource, 100) for resource in resources])
        high = np.array([settings.high.get(resource, 100) for resource in resources])
        if settings.relative:
            mean = shares[:, nodes].mean(axis=1)
            low, high = np.maximum(mean - low, 0), mean + high
        self._resources, self._shares, self._high = resources, shares, high
        self.level = self.measure(shares)
        self.sources = self.hot = nodes & (self.level > 0)
        cold = nodes & (shares <= low[:, None]).all(axis=0)
        self.cold = np.zeros_like(nodes)  # with no hot node, a cold one is no fault
        self.uneven = bool(np.count_nonzero(cold) > settings.more_than_nodes)

    def measure(self, shares: Floats) -> Floats:
        over = (shares.T - self._high).T
        level: Floats = np.maximum(over, 0).sum(axis=0) + np.minimum(over.max(axis=0), 0)
        return level

    def gain(self, source: int, relieved: Floats, before: Floats, after: Floats) -> Floats:
        result: Floats = (self.level[source] - np.maximum(relieved, 0)) * (after <= 1e-9)
        return result

    def relieves(self, source: int, relieved: Floats) -> Mask:
        """Beside a pod that cannot move, an idle one buys nothing."""
        relief = self.level[source] - relieved
        enough: Mask = (relief >= min(1, relief.mean() * _NEGLIGIBLE)) | (relieved <= 0)
        return enough

    def problem(self, source: int) -> str:
        row = int((self._shares[:, source] - self._high).argmax())
        name, share = self._resources[row], self._shares[row, source]
        return f"the node's {name} is at {share:.0f}%, over the threshold of {self._high[row]:.0f}%"
