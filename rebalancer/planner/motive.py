"""What a goal declares about its moves. Shared code reads this, and names no goal."""

from dataclasses import dataclass
from datetime import timedelta


@dataclass(frozen=True, kw_only=True)
class Motive:
    """The defaults are those of a goal whose gain is small."""

    name: str  # in the policy, on the command line and in the output
    title: str

    # Which protections give way.
    must_leave: bool = False  # the pod cannot stay, even if its replacement differs from it
    urgent: bool = False  # its node is going: no cap, pause of a pool or pod's youth holds it
    moves_stateful: bool = False
    moves_stateful_under_budget: bool = False
    moves_system: bool = False
    parts_replicas: bool = False  # a system pod moves if it shares its node with a replica
    moves_singletons: bool = True
    moves_unready_after: timedelta | None = None
    moves_again: bool = False  # a pod that an earlier run moved need not rest first
    # Worth one replica fewer for a moment, even where the workload's own rollouts avoid that.
    pressing: bool = False

    # Where the pod may go.
    discretionary: bool = True  # not to an idle or soft-tainted node, nor back to one that it left
    in_place: bool = False  # its own node will do, so a DaemonSet's pod can be replaced too
    frees_node: bool = False  # its node is kept empty afterwards

    # How much may be spent on its landing, where the scheduler is hard to steer.
    worth_many_taints: bool = False
    wants_best_node: bool = False  # a good node is not enough, so it tries again sooner
