"""What a run has done so far. It outlasts each look at the cluster."""

from collections import Counter, defaultdict
from dataclasses import dataclass, field

from rebalancer.cluster.memory import HotSpell
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.usage import Usage
from rebalancer.planner.plan import MoveSummary
from rebalancer.planner.reasons import Blocked

Tally = tuple[str, ...]


def tallies_of(pod: Pod, goal: str) -> list[Tally]:
    """The entries of `Progress.moves` that a move adds to."""
    return [(), ("node", pod.node), ("namespace", pod.namespace), (goal, pod.node), (goal,)]


@dataclass
class Progress:
    skipped: dict[str, Blocked] = field(default_factory=dict)  # workloads left alone, by id
    proven: set[str] = field(default_factory=set)  # workloads whose first move has ended well
    rooms: dict[str, str] = field(default_factory=dict)  # begun, by the Pending pod's uid
    waves: int = 0
    moves: dict[Tally, int] = field(default_factory=lambda: defaultdict(int))
    # By the uid of each replacement: the moves that led to it.
    arrivals: dict[str, tuple[MoveSummary, ...]] = field(default_factory=dict)
    departures: set[str] = field(default_factory=set)  # uids of the pods that were moved
    left: dict[str, list[str]] = field(default_factory=dict)  # by workload: nodes that it left
    reached: dict[str, set[str]] = field(default_factory=dict)  # by node: who landed there
    evening: set[str] = field(default_factory=set)  # groups of nodes being evened out
    to_free: list[str] = field(default_factory=list)  # the nodes that it has settled on, in order
    reservations: dict[str, str] = field(default_factory=dict)  # their pods' room: uid to node
    # Nodes that the simulation has turned down, and may accept once other pods have moved.
    may_yet_go: set[str] = field(default_factory=set)
    hot: dict[str, HotSpell] | None = None  # the nodes that read hot; None if no goal has looked
    # The run's first readings, and what has moved since: by node, then by resource. Later
    # readings would show some moves and not others.
    usage: Usage | None = None
    shifted: dict[str, Counter[str]] = field(default_factory=dict)

    def record(self, move: MoveSummary, old: Pod, new: Pod | None) -> None:
        for tally in tallies_of(old, move.goal):
            self.moves[tally] += 1
        self.departures.add(old.uid)
        if new:
            self.arrivals[new.uid] = (*self.arrivals.get(old.uid, ()), move)
            self.left.setdefault(move.workload, []).append(old.node)
            self.reached.setdefault(new.node, set()).add(move.workload)
