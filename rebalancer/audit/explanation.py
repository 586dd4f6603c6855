"""An explanation is plain data. Encoded as JSON, it is the output of `explain -o json`."""

from datetime import datetime

from rebalancer.audit.findings import Fix
from rebalancer.planner.plan import Data, MoveSummary, Refusal
from rebalancer.planner.reasons import Reason


class Fact(Data, frozen=True):
    name: str
    value: str


class Rejection(Data, frozen=True):
    """The nodes that one of the scheduler's filters is the first to turn down."""

    filter: str
    nodes: int
    examples: tuple[str, ...]


class Candidate(Data, frozen=True):
    node: str
    score: int
    scores: dict[str, int]  # weighted, by the scheduler's plugin
    likely: bool  # the scheduler may well pick it
    current: bool  # the pod is on it now


class Placement(Data, frozen=True):
    """Where the scheduler would put the pod's replacement, or the pod itself if it is Pending."""

    nodes: int
    feasible: int
    rejections: list[Rejection]
    best: list[Candidate]


class PodExplanation(Data, frozen=True):
    namespace: str
    name: str
    node: str  # "" if it is Pending
    answer: str  # in one sentence
    reason: Reason | None = None  # what holds it, if anything does
    placement: Placement | None = None
    remedies: tuple[str, ...] = ()  # `fixes`, as lines of text
    fixes: tuple[Fix, ...] = ()  # what would change the answer


class Explanation(Data, frozen=True):
    created: datetime
    subject: str  # namespace/Kind/name, or Node/name
    answer: str  # in one sentence
    facts: list[Fact]
    pods: list[PodExplanation]  # the pod, the workload's pods, or those on the node
    moves: list[MoveSummary]  # of the plan, where they concern the subject
    refusals: list[Refusal]  # likewise
    remedies: list[str]  # `fixes`, as lines of text
    notes: list[str]
    api_version: str = "rebalancer/v1"
    kind: str = "Explanation"
    fixes: tuple[Fix, ...] = ()  # what would change the answer for the subject as a whole
