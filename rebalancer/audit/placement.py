"""The scheduler's view of one pod: which filters turn down which nodes, and the best scores."""

import numpy as np

from rebalancer.audit.explanation import Candidate, Placement, Rejection
from rebalancer.cluster.pods import Pod
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler import filters
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.replacement import Replacement

_BEST, _EXAMPLES = 5, 3


def placement_of(sim: Simulation, pod: Pod) -> Placement:
    """Of a Pending pod itself, or of a running one's replacement if it were evicted now."""
    workload = sim.workloads.of(pod)
    if not pod.node:
        spreads = workload.controller if workload.kind != "DaemonSet" else None
        selector = spreads.selector if spreads else ()
        return _placement(sim, Replacement(pod.namespace, pod.labels, pod.spec, selector), None)
    node = sim.node_of(pod)
    # A StatefulSet's new pod has the old one's name, so it waits until that has gone.
    leaves = None if workload.controller_kind == "StatefulSet" else Presence.TERMINATING
    with sim.state.vacating(pod, node, leaves):
        return _placement(sim, sim.replacement(pod), node)


def fits_elsewhere(placement: Placement) -> bool:
    return any(not candidate.current for candidate in placement.best)


def _placement(sim: Simulation, pod: Replacement, current: int | None) -> Placement:
    table, left = sim.table, sim.table.everywhere
    verdicts, rejections = filters.verdicts(sim.state, pod), []
    for complaint, count in filters.tally(verdicts, left).items():
        examples = table.names_of(left & ~verdicts[complaint])[:_EXAMPLES]
        rejections.append(Rejection(complaint, count, (*examples,)))
        left = left & verdicts[complaint]

    prediction, avoided = sim.scheduler.predict(pod), sim.tainted
    nodes: list[int] = prediction.nodes.tolist()
    if not nodes:
        return Placement(table.count, 0, rejections, [])
    totals, scores = prediction.totals(avoided), prediction.scores(avoided)
    likely = prediction.likely(avoided)
    ranked: list[int] = np.argsort(-totals[nodes], kind="stable").tolist()
    best = [
        Candidate(
            table.names[nodes[at]],
            int(totals[nodes[at]]),
            {plugin: int(points[at]) for plugin, points in scores.items()},
            likely=bool(likely[nodes[at]]),
            current=nodes[at] == current,
        )
        for rank, at in enumerate(ranked)
        if rank < _BEST or nodes[at] == current
    ]
    return Placement(table.count, len(nodes), rejections, best)
