"""A plan is plain data. Encoded as JSON, these are the documented output of `plan -o json`."""

from datetime import datetime
from enum import StrEnum

from msgspec import Struct

from rebalancer.cluster.selectors import LabelSelector
from rebalancer.planner.reasons import Reason
from rebalancer.policy.schema import Mode


class Data(Struct, rename="camel", frozen=True):
    pass


NEW_NODE = "(a new node)"  # the target of a replacement that has to wait for one


class Method(StrEnum):
    EVICT = "evict"
    SURGE = "surge"


class MoveSummary(Data, frozen=True):
    namespace: str
    pod: str
    uid: str
    workload: str  # namespace/Kind/name
    goal: str
    why: str
    method: Method
    source: str
    target: str  # the likeliest landing; "" when no replacement is expected
    landings: int  # how many nodes it may land on, all of them good
    steer: tuple[str, ...]  # the nodes that get a steering taint for it
    wave: int
    tries: int = 1  # how many new pods a surge may make, until one lands well
    soak: float = 0  # seconds for its replacement to stay Ready; 0 once its workload is proven
    pinned: bool = False  # a pin sends it to its target
    harm: str = ""  # what a lifted protection lets it cost, such as data


class Refusal(Data, frozen=True):
    """A pod that stays in a bad place, or a node that stays hot or underused."""

    goal: str
    reason: Reason
    problem: str  # what is wrong with where it is
    detail: str  # why it stays all the same
    node: str
    namespace: str = ""
    pod: str = ""  # "" when no single pod is the cause
    workload: str = ""


class Hold(Data, frozen=True):
    """A node that is soft-tainted for the autoscaler to remove."""

    node: str
    pool: str
    emptied: bool  # all that is left on it, the autoscaler can drain
    hourly_cost: float


class HandOver(Data, frozen=True):
    """A temporary PDB, which lets the autoscaler drain a kube-system workload's pods."""

    namespace: str
    name: str  # of the PDB
    workload: str
    selector: LabelSelector
    nodes: tuple[str, ...]


class Admitted(Data, frozen=True):
    """A Pending pod that the plan's moves make room for."""

    namespace: str
    pod: str
    node: str


class Advice(Data, frozen=True):
    """A change that would let more nodes be freed. Its figures come from simulating it."""

    change: str
    nodes: tuple[str, ...]
    monthly_saving: float
    risk: str
    commands: tuple[str, ...]


class Mark(Data, frozen=True):
    """Something temporary of ours that is in the cluster."""

    kind: str  # taint, pdb, pin or detached-pod
    namespace: str
    name: str
    expires: datetime


class NodeLoad(Data, frozen=True):
    """Load is the fullest of CPU, memory, pod slots and GPUs, in per cent of allocatable."""

    name: str
    pool: str
    before: float
    after: float
    pods_before: int
    pods_after: int


class PoolSummary(Data, frozen=True):
    name: str
    mode: Mode
    why: str
    paused: str  # why, or ""
    nodes: int
    stdev_before: float
    stdev_after: float


class PlanOptions(Data, frozen=True):
    """What the command line asked for, so that `run --plan` can ask for the same."""

    only: tuple[str, ...] = ()
    namespaces: tuple[str, ...] = ()
    selector: str = ""
    node_selector: str = ""
    onto: str = ""
    onto_nodes: tuple[str, ...] = ()  # those that `onto` stood for
    max_moves: int | None = None
    soak: str = ""
    policy: str = ""  # a digest of it; "" for the defaults


class Plan(Data, frozen=True):
    created: datetime
    moves: list[MoveSummary]
    refusals: list[Refusal]
    freed: list[Hold]
    hand_overs: list[HandOver]
    monthly_saving: float  # an estimate, in the currency of the prices
    estimated_seconds: int
    pools: list[PoolSummary]
    nodes: list[NodeLoad]
    marks: list[Mark]
    notes: list[str]
    advice: list[Advice] = []
    admitted: list[Admitted] = []
    currency: str = "USD"
    cluster: str = ""  # the uid of its kube-system namespace; "" if that is not known
    options: PlanOptions | None = None
    api_version: str = "rebalancer/v1"
    kind: str = "Plan"
