"""Decides, from changes in the cluster, when a run is due ahead of the interval."""

from typing import Any

from rebalancer.cluster.kinds import PAUSE_NAME
from rebalancer.cluster.marks import TAINT_KEY, Purpose, is_detached, taint_mark
from rebalancer.cluster.objects import Node
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Key

# Seconds.
QUIET = 5.0  # nodes come in bursts, and a new one's DaemonSet pods need a moment to appear
LONGEST_BURST = 20.0
LONGEST_START = 120.0  # a DaemonSet pod that never gets Ready must not hide its node for ever
ABANDONED_AFTER = 20.0  # longer than a dead holder keeps the Lease

_STARTUP_TAINTS = (
    "node.kubernetes.io/not-ready",
    "node.kubernetes.io/network-unavailable",
    "node.cloudprovider.kubernetes.io/uninitialized",
    "karpenter.sh/unregistered",
    "startup-taint.cluster-autoscaler.kubernetes.io/",
    "ignore-taint.cluster-autoscaler.kubernetes.io/",
)
# These come and go by themselves, and give no pod a reason to move.
_PASSING_TAINTS = (TAINT_KEY, "DeletionCandidateOfClusterAutoscaler")


class Triggers:
    """Times are seconds on a monotonic clock."""

    def __init__(self) -> None:
        self._changed: dict[str, float] = {}  # with the end of the wait for their DaemonSets
        self._starting: dict[str, float] = {}  # new nodes that take no pods yet, and since when
        self._unready_daemons: dict[Key, str] = {}  # with their nodes
        self._move_marks: dict[Key, float] = {}  # those that last for one move, and since when
        self._last_change = 0.0
        self._burst_began: float | None = None
        self._resumed = False

    def notice(self, kind: str, old: Any, new: Any, now: float) -> None:
        if kind == "Pod":
            self._notice_pod(old, new, now)
        elif kind == "Node":
            self._notice_node(old, new, now)
        elif kind == PAUSE_NAME and new is None:
            self._resumed = True

    def due(self, now: float) -> str:
        """Why a run should start now, or "". Ask about once a second."""
        if self._resumed:
            return "resumed"
        waiting = self._waiting_for_daemons(now)
        if len(waiting) == len(self._changed):
            self._burst_began = None
            return ""
        if self._burst_began is None:
            self._burst_began = now
        more_coming = waiting or any(now - at < LONGEST_START for at in self._starting.values())
        settled = not more_coming and now - self._last_change >= QUIET
        return "nodes changed" if settled or now - self._burst_began >= LONGEST_BURST else ""

    def abandoned(self, now: float) -> bool:
        """A move that another process began has been under way for long: it may have died."""
        return any(now - since >= ABANDONED_AFTER for since in self._move_marks.values())

    def run_starts(self, now: float) -> None:
        """It sees all that has happened so far, but can make no use of nodes that are starting."""
        self._changed = {name: self._changed[name] for name in self._waiting_for_daemons(now)}
        self._burst_began, self._resumed = None, False
        self._move_marks = dict.fromkeys(self._move_marks, now)

    def run_ended(self) -> None:
        """What it left, it could not remove; trying again at once would not help."""
        self._move_marks.clear()

    def _waiting_for_daemons(self, now: float) -> set[str]:
        nodes = self._changed.keys() & self._unready_daemons.values()
        return {name for name in nodes if now < self._changed[name]}

    def _notice_pod(self, old: Pod | None, new: Pod | None, now: float) -> None:
        pod = new or old
        assert pod is not None
        key = pod.namespace, pod.name
        if new and new.tied_to_node and not (new.ready or new.deleting or new.finished):
            self._unready_daemons[key] = new.node
        elif self._unready_daemons.pop(key, None) in self._changed:
            self._last_change = now
        self._track_mark(key, bool(new and is_detached(new) and not new.deleting), now)

    def _notice_node(self, old: Node | None, new: Node | None, now: float) -> None:
        node = new or old
        assert node is not None
        mark = taint_mark(new) if new else None
        self._track_mark(("", node.name), bool(mark and mark.purpose is Purpose.STEER), now)
        if old and new and _outline(old) == _outline(new):
            return
        if new and _takes_pods(new):
            self._starting.pop(new.name, None)
            patience = 0 if old and _takes_pods(old) else LONGEST_START
            self._changed.setdefault(new.name, now + patience)
            self._last_change = now
            return
        self._changed.pop(node.name, None)
        if new is None:
            self._starting.pop(node.name, None)
        elif old is None:
            self._starting[new.name] = now

    def _track_mark(self, key: Key, present: bool, now: float) -> None:
        if present:
            self._move_marks.setdefault(key, now)
        else:
            self._move_marks.pop(key, None)


def _outline(node: Node) -> object:
    taints = {(t.key, t.value, t.effect) for t in node.spec.taints if t.key not in _PASSING_TAINTS}
    return node.ready, node.spec.unschedulable, node.labels, taints


def _takes_pods(node: Node) -> bool:
    starting = any(
        taint.key.startswith(_STARTUP_TAINTS) or taint.key.endswith("/agent-not-ready")
        for taint in node.spec.taints
    )
    return node.ready and not node.spec.unschedulable and not starting
