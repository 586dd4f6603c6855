"""A move as the executor gets it: complete, frozen and serialisable."""

from bisect import bisect_left
from collections.abc import Iterator

import numpy as np

from rebalancer.cluster.objects import Node
from rebalancer.cluster.owners import Owner
from rebalancer.cluster.pods import Pod
from rebalancer.planner.plan import Data, MoveSummary
from rebalancer.scheduler.nodes import Mask


class NodeSet(Data, frozen=True):
    """Some of a cluster's nodes, at one bit a node. The sets of one plan share `names`."""

    names: tuple[str, ...] = ()  # every node that the planner knew, sorted
    bits: bytes = b""

    @classmethod
    def of(cls, names: tuple[str, ...], mask: Mask) -> "NodeSet":
        return cls(names, np.packbits(mask).tobytes())

    def knows(self, name: str) -> bool:
        """False of a node that has joined since the plan was made."""
        at = bisect_left(self.names, name)
        return self.names[at : at + 1] == (name,)

    def __contains__(self, name: str) -> bool:
        at = bisect_left(self.names, name)
        return self.knows(name) and bool(self.bits[at // 8] & 128 >> at % 8)

    def __iter__(self) -> Iterator[str]:
        members = np.unpackbits(np.frombuffer(self.bits, np.uint8)).nonzero()[0]
        return (self.names[at] for at in members.tolist())

    def __len__(self) -> int:
        return int.from_bytes(self.bits).bit_count()


class Placement(Data, frozen=True):
    """How the replacement is brought to an acceptable node."""

    steering: NodeSet = NodeSet()  # the nodes that must carry a steering taint meanwhile
    holds: NodeSet = NodeSet()  # and those that must carry a hold
    pin: tuple[str, ...] = ()  # the only nodes that it may be bound to, the best first
    awaits_pins: bool = True  # it starts only once the pinned pods under way are bound
    node_wait: float = 0  # seconds for which the replacement may be Pending, until a node joins
    tries: int = 1  # how many new pods a surge may make
    sought: NodeSet | None = None  # while tries are left, only a pod on one of these is kept

    def settles_for(self, node: str) -> bool:
        return self.sought is None or node in self.sought or not self.sought.knows(node)


class Preconditions(Data, frozen=True):
    """What the plan saw and relied on. If any of it no longer holds, the pod stays."""

    pod: Pod
    siblings: frozenset[str]  # uids of its workload's other Ready pods
    namespace_annotations: dict[str, str]
    target: Node | None  # the likeliest landing
    residents: frozenset[str]  # uids of the pods that stay on it
    # Uids of the pods that were waiting for room, where the move must yield to any other.
    waiting: frozenset[str] | None
    node_selector: dict[str, str]  # what its namespace should give the replacement


class Verdict(Data, frozen=True):
    """On a real landing."""

    predicted: bool  # it was one of the likely nodes
    good: bool  # it is an improvement, foreseen or not
    selector_missing: bool = False  # the new pod did not get its namespace's node selector


class Move(MoveSummary, frozen=True, kw_only=True):
    owner: Owner
    acceptable: NodeSet  # a landing on any of these is an improvement
    likely: NodeSet
    placement: Placement
    preconditions: Preconditions
    brief_overlap: bool  # the old pod goes before the soak, or an HPA would add a replica
    accepts_drift: bool  # its replacement may run another image than it does
    urgent: bool  # its node is going

    def summary(self) -> MoveSummary:
        return MoveSummary(*(getattr(self, name) for name in MoveSummary.__struct_fields__))

    def judge(self, new: Pod) -> Verdict:
        imposed = self.preconditions.node_selector
        return Verdict(
            predicted=new.node in self.likely,
            good=new.node in self.acceptable or not self.acceptable.knows(new.node),
            selector_missing=not imposed.items() <= (new.spec.node_selector or {}).items(),
        )


class Caution(Data, frozen=True):
    """What the executor will not risk just now. A move that needs it waits."""

    nodes: frozenset[str] = frozenset()  # no replacement may land on these
    surge_only: bool = False
    urgent_only: bool = False
    # Those of `nodes` where a new pod has failed. It is taken away, which makes them tempting.
    failing: frozenset[str] = frozenset()
