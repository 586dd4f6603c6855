"""Looks at what has become of earlier moves, and forgets what no longer matters."""

import dataclasses
from collections import Counter
from datetime import timedelta

from msgspec.structs import replace

from rebalancer.cluster.memory import Placed, Shortfall, Subject
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.cluster.workloads import Workloads
from rebalancer.executor.health import crash_of, restarts
from rebalancer.executor.holds import review_drains
from rebalancer.executor.ledger import Ledger
from rebalancer.planner.reasons import Blocked, Reason

WATCHED_FOR = timedelta(hours=1)


def reviewed(ledger: Ledger, snapshot: Snapshot) -> Snapshot:
    """With the memory as it is after the review."""
    review_drains(ledger, snapshot.nodes)
    _review_placed(ledger, snapshot)
    _review_shortfalls(ledger, snapshot)
    return dataclasses.replace(snapshot, memory=ledger.memory.current())


def forget_drifts(ledger: Ledger, snapshot: Snapshot) -> None:
    """A drift is over once its workload has no pod from before it was found."""
    if not (drifted := ledger.memory.current().drifted):
        return
    lasting = {
        workload.id
        for workload in Workloads(snapshot).all
        if (drift := drifted.get(workload.id))
        and any(pod.created <= drift.at for pod in workload.pods)
    }
    if over := drifted.keys() - lasting:
        ledger.memory.edit(
            lambda m: replace(m, drifted={k: v for k, v in m.drifted.items() if k not in over})
        )


def _review_placed(ledger: Ledger, snapshot: Snapshot) -> None:
    over: set[str] = set()
    for placed in ledger.memory.current().placed:
        pod = snapshot.pods.get((placed.workload.partition("/")[0], placed.pod))
        if pod and pod.uid == placed.uid and _crashed(pod, placed):
            _count_crash(ledger, snapshot, pod, placed)
        elif ledger.now() <= placed.at + WATCHED_FOR:
            continue
        over.add(placed.uid)
    if over:
        ledger.memory.edit(lambda m: replace(m, placed=[p for p in m.placed if p.uid not in over]))


def _crashed(pod: Pod, placed: Placed) -> bool:
    if pod.deleting or not pod.restarted or restarts(pod) <= placed.restarts:
        return False
    # Only the last restart is on record. A pod in a crash loop has been unready since the first.
    first = pod.restarted if pod.ready else min(pod.restarted, pod.ready_changed)
    return first <= placed.at + WATCHED_FOR


def _count_crash(ledger: Ledger, snapshot: Snapshot, pod: Pod, placed: Placed) -> None:
    why = f"pod {pod.name} crashed within an hour of its move to {pod.node}: {crash_of(pod)}"
    ledger.note(f"A move of {placed.workload} has failed: {why}")
    ledger.memory.back_off(Subject.WORKLOAD, placed.workload, why)
    ledger.skipped[placed.workload] = Blocked(Reason.BACKOFF, why)
    ledger.count_failure(placed.workload, why)
    if pod.owner and not pod.ready:
        ready = _ready_pods(snapshot)[pod.owner.uid]
        note_shortfall(ledger, Shortfall(placed.workload, pod.owner, ready + 1))


def note_shortfall(ledger: Ledger, shortfall: Shortfall) -> None:
    ledger.memory.edit(
        lambda m: (
            m if shortfall in m.shortfalls else replace(m, shortfalls=[*m.shortfalls, shortfall])
        )
    )


def _review_shortfalls(ledger: Ledger, snapshot: Snapshot) -> None:
    if not (shortfalls := ledger.memory.current().shortfalls):
        return
    ready = _ready_pods(snapshot)
    over = [s for s in shortfalls if ready[s.controller.uid] >= _wanted(snapshot, s)]
    if over:
        ledger.memory.edit(
            lambda m: replace(m, shortfalls=[s for s in m.shortfalls if s not in over])
        )


def _ready_pods(snapshot: Snapshot) -> Counter[str]:
    return Counter(pod.owner.uid for pod in snapshot.pods.values() if pod.ready and pod.owner)


def _wanted(snapshot: Snapshot, shortfall: Shortfall) -> int:
    """Its controller may have shrunk or gone since."""
    key = shortfall.workload.partition("/")[0], shortfall.controller.name
    for table in (snapshot.replica_sets, snapshot.stateful_sets, snapshot.replication_controllers):
        if (found := table.get(key)) and found.metadata.uid == shortfall.controller.uid:
            return min(found.spec.replicas, shortfall.ready)
    return 0
