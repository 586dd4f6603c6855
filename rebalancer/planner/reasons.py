"""Why a pod stays, or a node stays in use. Tables, JSON, Events and metrics all share it."""

from enum import StrEnum

from msgspec import Struct

from rebalancer.policy.schema import Protection


class Reason(StrEnum):
    summary: str
    lifted_by: Protection | None

    def __new__(
        cls, value: str, summary: str = "", lifted_by: Protection | None = None
    ) -> "Reason":
        member = str.__new__(cls, value)
        member._value_, member.summary, member.lifted_by = value, summary, lifted_by
        return member

    @property
    def passes(self) -> bool:
        """It ends by itself, in minutes or hours."""
        return self in _PASSING

    # The pod is protected.
    OUT_OF_SCOPE = "out-of-scope", "The policy or the command line leaves it out"
    NO_OWNER = "no-owner", "Nothing would replace it"
    DAEMON_SET = "daemon-set", "It belongs to its node"
    OWNER = "owner", "A Job or an operator owns it", Protection.OWNER
    ANNOTATED = "annotated", "An annotation asks that it is left alone", Protection.ANNOTATED
    BAD_ANNOTATION = "bad-annotation", "One of our annotations on it cannot be read"
    LOCAL_DATA = "local-data", "It keeps data on its node", Protection.LOCAL_DATA
    STATEFUL = "stateful", "It has state, and moves only when that matters", Protection.STATEFUL
    SINGLETON = "singleton", "A second copy may do harm; the gain is small", Protection.SINGLETON
    DRIFT = "drift", "A new pod would not run what this one runs", Protection.DRIFT
    SYSTEM = "system", "It is a system pod, and the gain is too small", Protection.SYSTEM
    ROLLOUT = "rollout", "Its workload is being rolled out or resized", Protection.ROLLOUT
    BACKOFF = "backoff", "An earlier move of its workload failed", Protection.BACKOFF
    RECENTLY_MOVED = "recently-moved", "Its workload was moved lately", Protection.BACKOFF
    SHORT = "short", "Its workload is short of Ready pods", Protection.SHORT
    YOUNG = "young", "It has only just started", Protection.YOUNG
    SELF = "self", "It is the rebalancer", Protection.SELF
    POLICY = "policy", "One of the policy's extra protections covers it"
    # It cannot go without harm.
    BUDGET = "budget", "Its PodDisruptionBudget does not allow it"
    BUDGET_OVERLAP = "budget-overlap", "Several PodDisruptionBudgets select it"
    DOWNTIME = "downtime", "It is the only replica, and cannot surge", Protection.DOWNTIME
    NO_SURGE = "no-surge", "Its workload can neither lose a pod nor start an extra one"
    # Its replacement would be no better off.
    UNPREDICTABLE = "unpredictable", "Where its replacement would go cannot be predicted"
    ADMISSION = "admission", "The API server would refuse its replacement"
    SELECTOR_NOT_ENFORCED = "selector-not-enforced", "Its namespace's selector is not enforced"
    NO_FIT = "no-fit", "No other node can take it"
    NO_GAIN = "no-gain", "No node that can take it is better"
    BAD_LANDING = "bad-landing", "The scheduler might put it somewhere no better"
    KEEPS_RETURNING = "keeps-returning", "Such pods keep coming back to these nodes"
    # Not now.
    NOT_AGREED = "not-agreed", "The plan that was confirmed does not move it"
    PAUSED = "paused", "Moves are paused"
    WINDOW = "window", "The goal is outside its time windows"
    LIMIT = "limit", "A limit on moves is reached"
    NOT_SUSTAINED = "not-sustained", "The node has not been hot for long enough"
    NO_READING = "no-reading", "Usage readings are missing or stale"
    # The pod stays Pending.
    AUTOSCALER_FIRST = "autoscaler-first", "An autoscaler has five minutes to add a node for it"
    NOT_FOR_ROOM = "not-for-room", "It is Pending for something other than room"
    # The node stays.
    POOL_MINIMUM = "pool-minimum", "Its pool is at its minimum size"
    POOL_MODE = "pool-mode", "Its pool is not being packed"
    AUTOSCALER = "autoscaler", "The autoscaler would not remove it"
    NO_ROOM = "no-room", "The other nodes would be too full"


_PASSING = {
    Reason.ROLLOUT,
    Reason.BACKOFF,
    Reason.RECENTLY_MOVED,
    Reason.SHORT,
    Reason.YOUNG,
    Reason.PAUSED,
    Reason.WINDOW,
    Reason.LIMIT,
    Reason.AUTOSCALER_FIRST,
}


class Blocked(Struct, frozen=True, gc=False):
    reason: Reason
    detail: str


class Wait(Struct, frozen=True, gc=False):
    """Not a refusal: the pod can go once some of the moves under way have ended."""
