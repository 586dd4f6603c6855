"""How long a run will take. A plan is made in waves, but the run lets its moves flow."""

from collections import Counter
from collections.abc import Collection
from math import log2
from statistics import fmean, median

from rebalancer.planner.flight import UnderWay
from rebalancer.policy.schema import Limits

SETTLE = 5.0  # seconds for which every new pod is Ready before it is relied on
SOAKING_FACTOR = 3  # times `inFlight` moves may be under way, with those that only soak
_USUAL_START, _LONGEST_START = 30, 600  # a pod that took longer has been unready since
_CONTROLLERS, _PIN = 1.5, 2.0  # seconds that each move waits for the control plane
_LAUNCH = 0.2  # seconds from one move's start to the next one's


class Duration:
    def __init__(self, limits: Limits, in_flight: int) -> None:
        self._in_flight, self._at_first = in_flight, max(1, limits.failures)
        self._waves = self._slow_start = 0.0
        self._by_workload: Counter[str] = Counter()

    @property
    def seconds(self) -> int:
        """A slow workload holds up only itself, but the run lasts until it is done."""
        slowest = max(self._by_workload.values(), default=0)
        return round(max(self._waves + self._slow_start, slowest))

    def add_wave(self, wave: Collection[UnderWay]) -> None:
        busy = [_until_ready(one) for one in wave]
        lives = [
            start + (max(one.move.soak, SETTLE) if one.new else 0)
            for one, start in zip(wave, busy, strict=True)
        ]
        if not self._waves:  # a run doubles its pace each time that its new pods prove themselves
            self._slow_start = median(lives) * max(0, log2(len(wave) / self._at_first))
        flowing = max(fmean(busy), fmean(lives) / SOAKING_FACTOR)
        self._waves += max(
            flowing if len(wave) >= self._in_flight else median(lives), _LAUNCH * len(wave)
        )
        longest: dict[str, float] = {}
        for one, life in zip(wave, lives, strict=True):
            longest[one.move.workload] = max(life, longest.get(one.move.workload, 0))
        self._by_workload.update(longest)


def _until_ready(one: UnderWay) -> float:
    """Its replacement is taken to start as quickly as it did."""
    took = (one.old.ready_changed - one.old.created).total_seconds() if one.new else 0
    start = took if 0 <= took <= _LONGEST_START else _USUAL_START
    return start + _CONTROLLERS + _PIN * one.move.pinned
