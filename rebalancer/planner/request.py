"""What a run is asked for beyond its policy."""

from dataclasses import dataclass, field
from datetime import timedelta

from rebalancer.planner.plan import Method, Plan
from rebalancer.policy.schema import Goal, Protection, Scope


@dataclass(frozen=True)
class Agreement:
    """What someone said yes to. A run does no more, however the cluster has changed since."""

    methods: dict[str, list[Method]]  # by a pod's uid: how it moves, then its replacement
    nodes: frozenset[str]  # those that may be freed
    unfinished: frozenset[str]  # of those, the ones that only a later run empties
    harms: dict[str, str]  # by a pod's uid: the harm that was shown, if any was

    @classmethod
    def to(cls, plan: Plan) -> "Agreement":
        methods: dict[str, list[Method]] = {}
        for move in plan.moves:  # a replacement that moves again has its first pod's uid, and +
            methods.setdefault(move.uid.rstrip("+"), []).append(move.method)
        harms = {move.uid.rstrip("+"): move.harm for move in plan.moves if move.harm}
        freed = frozenset(hold.node for hold in plan.freed)
        begun = frozenset(move.source for move in plan.moves if move.goal == Goal.CONSOLIDATE)
        return cls(methods, freed | begun, begun - freed, harms)


@dataclass(frozen=True)
class Request:
    only: frozenset[str] = frozenset()  # none: every goal
    onto: str = ""  # "new", node names separated by commas, or a label selector
    max_moves: int | None = None
    scope: Scope = field(default_factory=Scope)  # within the policy's
    own_pod: tuple[str, str] | None = None  # namespace and name, when run in the cluster
    soak: timedelta | None = None  # in place of the policy's
    agreed: Agreement | None = None
    drain: frozenset[str] = frozenset()  # nodes to empty; they are planned as if cordoned
    lift: frozenset[Protection] = frozenset()  # beyond the policy's
