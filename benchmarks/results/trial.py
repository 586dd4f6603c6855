"""Runs one program twice on one scenario, and counts what it did from the pods' changes."""

import time
from dataclasses import dataclass

from benchmarks.results.census import Census, node_of
from benchmarks.results.contenders import Contender
from benchmarks.results.least_time import least_for
from benchmarks.results.scenario import Scenario
from benchmarks.results.staging import staged
from testbed.api import Obj
from testbed.cluster import Cluster
from testbed.record import Record
from testbed.shapes import is_ready


@dataclass(frozen=True)
class Score:
    """All of it is of the first run, but for `moved_again` and `faults`."""

    before: float
    after: float
    disruptions: int  # Ready pods taken down
    wasted: int  # those of them that made no difference to where a workload's pods are
    outages: int  # workloads that had no Ready pod at some moment
    dips: int  # workloads that had fewer Ready pods than at the start
    discarded: int  # new pods that got a node, and were gone before they were Ready
    seconds: float
    least_seconds: float  # for the moves that it made; 0 if it does not list them
    estimate: int | None
    moved_again: int  # disruptions in the second run
    faults: list[str]


class _Tally(Record):
    """Also counts the pods that were discarded."""

    def __init__(self) -> None:
        super().__init__()
        self.discarded = 0
        self._served: set[str] = set()

    def note(self, before: Obj | None, after: Obj | None) -> None:
        super().note(before, after)
        if before and is_ready(before):
            self._served.add(before["metadata"]["uid"])
        if before and not after and node_of(before):
            self.discarded += before["metadata"]["uid"] not in self._served


def score(cluster: Cluster, scenario: Scenario, contender: Contender) -> Score:
    with staged(cluster, scenario):
        contender.prepare(cluster)
        before, seen = Census.of_cluster(cluster), _Tally()
        seen.begin(before.pods)
        cluster.kubelets.record, had = seen, seen.ready.copy()

        began = time.monotonic()
        first = contender.run(cluster, scenario)
        seconds = time.monotonic() - began
        after = _once_settled(cluster)
        disruptions, outages = seen.disruptions.total(), len(seen.outages)
        dips = sum(seen.lowest_ready[app] < ready for app, ready in had.items())
        discarded = seen.discarded

        second = contender.run(cluster, scenario)
        last = _once_settled(cluster)

    faults = {
        "exit code": max(first.exit_code, second.exit_code),
        "workloads wrongly moved": len(scenario.must_stay & seen.disruptions.keys()),
        "pods deleted without eviction": len(seen.not_by_eviction),
        "new pods unschedulable for a time": len(seen.unschedulable),
        "pods left unready": sum(bool(node_of(pod)) and not is_ready(pod) for pod in last.pods),
    }
    return Score(
        before=scenario.measure(before),
        after=scenario.measure(after),
        disruptions=disruptions,
        wasted=disruptions - (before.placed() - after.placed()).total(),
        outages=outages,
        dips=dips,
        discarded=discarded,
        seconds=seconds,
        least_seconds=least_for(scenario, first.moves),
        estimate=first.estimate,
        moved_again=seen.disruptions.total() - disruptions,
        faults=[f"{what}: {number}" for what, number in faults.items() if number],
    )


def _once_settled(cluster: Cluster) -> Census:
    cluster.settle(quiet=1.5, timeout=600)
    return Census.of_cluster(cluster)
