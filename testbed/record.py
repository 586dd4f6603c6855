"""What happened to a cluster's pods, as an outside observer saw it."""

from collections import Counter
from typing import NamedTuple

from testbed.api import Obj
from testbed.shapes import app_of, condition, is_ready, is_terminating


class Landing(NamedTuple):
    app: str
    pod: str
    node: str


class Record:
    """Apps are told apart by their pods' `app` label."""

    def __init__(self) -> None:
        self.disruptions: Counter[str] = Counter()  # Ready pods taken down, by app
        self.outages: set[str] = set()  # apps that lost their last Ready pod at some moment
        self.lowest_ready: dict[str, int] = {}  # by app, since the start or its first Ready pod
        self.evicted: list[str] = []  # pod names, in order
        self.not_by_eviction: list[str] = []  # Ready pods that were deleted instead
        self.unschedulable: set[str] = set()  # pods that the scheduler turned away at some moment
        self.landings: list[Landing] = []  # every binding, in order
        self.ready: Counter[str] = Counter()  # Ready pods now, by app

    def begin(self, pods: list[Obj]) -> None:
        self.ready = Counter(app_of(pod) for pod in pods if is_ready(pod))
        self.lowest_ready = dict(self.ready)

    def note(self, before: Obj | None, after: Obj | None) -> None:
        """Takes in one pod's change; None is a pod that does not exist."""
        pod = after or before
        assert pod is not None
        app, name, node = app_of(pod), pod["metadata"]["name"], pod["spec"].get("nodeName")
        if node and not (before and before["spec"].get("nodeName")):
            self.landings.append(Landing(app, name, node))
        if _turned_away(pod) and not (before and _turned_away(before)):
            self.unschedulable.add(name)
        if _evicted(pod) and not (before and _evicted(before)):
            self.evicted.append(name)

        was_ready, now_ready = bool(before and is_ready(before)), bool(after and is_ready(after))
        self.ready[app] += now_ready - was_ready
        if was_ready or now_ready:
            self.lowest_ready[app] = min(self.ready[app], self.lowest_ready.get(app, 1))
        if was_ready and not now_ready:
            if not self.ready[app]:
                self.outages.add(app)
            if after is None or is_terminating(after):
                self.disruptions[app] += 1
                if not _evicted(pod):
                    self.not_by_eviction.append(name)


def _turned_away(pod: Obj) -> bool:
    return condition(pod, "PodScheduled").get("reason") == "Unschedulable"


def _evicted(pod: Obj) -> bool:
    return condition(pod, "DisruptionTarget").get("reason") == "EvictionByEvictionAPI"
