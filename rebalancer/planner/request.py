"""What a run is asked for beyond its policy, and what it carries from one wave to the next."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import datetime, timedelta

from rebalancer.cluster.usage import Usage
from rebalancer.planner.plan import Method, Plan
from rebalancer.planner.reasons import Blocked
from rebalancer.policy.schema import Goal, Scope


@dataclass(frozen=True)
class Agreement:
    """What someone said yes to. A run does no more, however the cluster has changed since."""

    methods: dict[str, list[Method]]  # by a pod's uid: how it moves, then its replacement
    nodes: frozenset[str]  # those that may be freed

    @classmethod
    def to(cls, plan: Plan) -> "Agreement":
        methods: dict[str, list[Method]] = {}
        for move in plan.moves:  # a replacement that moves again has its first pod's uid, and +
            methods.setdefault(move.uid.rstrip("+"), []).append(move.method)
        return cls(methods, frozenset(hold.node for hold in plan.freed))


@dataclass(frozen=True)
class Request:
    only: frozenset[Goal] = frozenset()  # none: every goal
    onto: str = ""  # "new", node names separated by commas, or a label selector
    max_moves: int | None = None
    scope: Scope = field(default_factory=Scope)  # within the policy's
    own_pod: tuple[str, str] | None = None  # namespace and name, when run in the cluster
    soak: timedelta | None = None  # in place of the policy's
    agreed: Agreement | None = None


@dataclass
class Progress:
    """One for a whole run. The planner keeps it up to date, but for `skipped`."""

    started: datetime
    # Workloads, by id, that the executor has given up on for this run.
    skipped: dict[str, Blocked] = field(default_factory=dict)
    waves: int = 0
    moves: Counter[tuple[str, ...]] = field(default_factory=Counter)  # by what limits count
    # By the uid of each replacement: the goals of the moves that led to it.
    arrivals: dict[str, tuple[Goal, ...]] = field(default_factory=dict)
    proven: set[str] = field(default_factory=set)  # workloads whose first move has ended well
    origins: dict[str, str] = field(default_factory=dict)  # replacement to first pod, by uid
    departures: set[str] = field(default_factory=set)  # uids of the pods that were moved
    left: dict[str, set[str]] = field(default_factory=dict)  # by workload: nodes that it left
    reached: dict[str, set[str]] = field(default_factory=dict)  # by node: who landed there
    evening: set[str] = field(default_factory=set)  # groups of nodes being evened out
    foreseen: list[str] | None = None  # nodes likely to be freed, once higher goals are done
    doomed: list[str] = field(default_factory=list)  # nodes to free, in order
    bookings: dict[str, str] = field(default_factory=dict)  # their pods' room: uid to node
    # The run's first readings, and what has moved since: by node, then by resource. Later
    # readings would show some moves and not others.
    usage: Usage | None = None
    shifted: dict[str, Counter[str]] = field(default_factory=dict)


@dataclass(frozen=True, slots=True)
class Verdict:
    """On a real landing."""

    predicted: bool  # it was one of the likely nodes
    good: bool  # it is an improvement, foreseen or not
    selector_missing: bool = False  # the new pod did not get its namespace's node selector
