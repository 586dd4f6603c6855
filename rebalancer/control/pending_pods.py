"""Decides when a pod that fits no node calls for a run ahead of the interval."""

import math
from typing import Any

from rebalancer.cluster.pods import Pod
from rebalancer.planner.goals.pending.waiting import AUTOSCALERS_TURN

# Seconds.
# A pod calls for two looks. Most find room by themselves before the first. By the second, the
# planner no longer leaves it to an autoscaler.
_LOOKS = (10.0, AUTOSCALERS_TURN.total_seconds() + 5)
_FIRST_GAP, _LONGEST_GAP = 15.0, 300.0


class PendingPods:
    """Times are seconds on a monotonic clock.

    In a busy cluster some pod is always new. So each run that could make no room for them doubles
    the gap before the next one.
    """

    def __init__(self) -> None:
        self._since: dict[str, float] = {}  # by uid
        self._looked = self._not_before = -math.inf
        self._gap = _FIRST_GAP
        self._called = False  # the run that is under way, or owed, has a pod to look at

    def notice(self, kind: str, old: Any, new: Any, now: float) -> None:
        if kind != "Pod":
            return
        if old and not (new and new.uid == old.uid and _waits_for_room(new)):
            self._since.pop(old.uid, None)
        if new and _waits_for_room(new):
            self._since.setdefault(new.uid, now)

    def due(self, now: float) -> bool:
        return now >= self._not_before and self._calls(now)

    def run_starts(self, now: float) -> None:
        self._called |= self._calls(now)
        self._looked = now

    def run_ended(self, now: float, *, made_room: bool) -> None:
        in_vain = self._called and not made_room
        self._gap = min(2 * self._gap, _LONGEST_GAP) if in_vain else _FIRST_GAP
        self._not_before = now + (self._gap if self._called else 0)
        self._called = False

    def _calls(self, now: float) -> bool:
        looks = (since + wait for since in self._since.values() for wait in _LOOKS)
        return any(self._looked < at <= now for at in looks)


def _waits_for_room(pod: Pod) -> bool:
    """One with a negative priority is a placeholder, and one with a nomination is preempting."""
    if pod.deleting or not pod.unschedulable:
        return False
    return pod.spec.priority >= 0 and not pod.status.nominated_node_name
