"""A move as a goal proposes it, in the simulation's terms."""

from msgspec import Struct

from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.plan import Method
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Mask


class Landing(Struct, frozen=True, eq=False, gc=False):
    """Where a replacement will go, and what it takes to get it there."""

    target: int  # the likeliest node
    likely: Mask
    tainted: Mask  # every node that carries our soft taint meanwhile
    tries: int = 1  # how many new pods may be made, until one lands on a node of `sought`
    sought: Mask | None = None
    pinned: bool = False
    awaits_pins: bool = True  # it holds only once the pinned pods under way are bound


class Proposal(Struct, eq=False):
    candidate: Candidate
    why: str
    method: Method = Method.EVICT
    landing: Landing | None = None  # None: no replacement is expected
    acceptable: Mask | None = None
    awaits_node: bool = False  # with no landing: its replacement may be Pending for a while
    holds: bool = False  # its node is to carry our hold


def presence_of(candidate: Candidate, method: Method) -> Presence | None:
    """The old pod, while the new one is scheduled. None: the new one waits until it has gone."""
    if method is Method.SURGE:
        return Presence.DETACHED
    return None if candidate.workload.owner.keeps_names else Presence.TERMINATING
