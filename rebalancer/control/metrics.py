"""What runs did and what plans found, as Prometheus metrics. docs/metrics.md is made from this."""

import time
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import product

from prometheus_client.core import CounterMetricFamily, GaugeMetricFamily, Metric
from prometheus_client.registry import Collector

from rebalancer import __version__
from rebalancer.executor.results import Ending, MoveResult, Observer, Outcome, RunResult
from rebalancer.planner.goals.ranking import GOALS
from rebalancer.planner.plan import Mark, Method, Plan
from rebalancer.planner.reasons import Reason
from rebalancer.policy.schema import Goal, Mode
from rebalancer.report.run import room_made

Series = tuple[str, ...]

# Every value that a label can take. All series exist from the start, so rates miss nothing.
LABELS: dict[str, tuple[str, ...]] = {
    "goal": tuple(goal.motive.name for goal in GOALS),
    "method": tuple(Method),
    "result": tuple(Outcome),
    "reason": tuple(Reason),
    "ending": tuple(Ending),
    "predicted": ("true", "false"),
    "kind": ("taint", "pdb", "pin", "detached-pod"),
    "version": (__version__,),
}


@dataclass(frozen=True)
class Family:
    name: str
    help: str
    labels: tuple[str, ...] = ()
    watch_only: bool = False

    @property
    def is_counter(self) -> bool:
        return self.name.endswith("_total")


FAMILIES: list[Family] = []


def _family(name: str, help: str, *labels: str, watch_only: bool = False) -> Family:
    FAMILIES.append(Family(f"rebalancer_{name}", help, labels, watch_only))
    return FAMILIES[-1]


_MOVE = ("goal", "method", "result")
MOVES = _family("moves_total", "Moves that have ended.", *_MOVE, watch_only=True)
LANDINGS = _family(
    "landings_total", "Replacements that were bound to a node.", "predicted", watch_only=True
)
RUNS = _family("runs_total", "Runs that have ended.", "ending", watch_only=True)
LAST_MOVES = _family("last_run_moves", "Moves of the last run.", *_MOVE)
LAST_LANDINGS = _family("last_run_landings", "Landings of the last run.", "predicted")
LAST_DURATION = _family("last_run_duration_seconds", "How long the last run took.")
LAST_RUN = _family("last_run_timestamp_seconds", "When the last run ended.")
LAST_SUCCESS = _family("last_success_timestamp_seconds", "When a run last ended without failing.")
PLANNED = _family("planned_moves", "Moves that are still to be made.", "goal")
REFUSALS = _family(
    "refusals", "Pods and nodes that stay although a goal wants otherwise.", "goal", "reason"
)
VIOLATIONS = _family("violations", "Pods that a goal wants elsewhere, movable or not.", "goal")
IMBALANCE = _family(
    "imbalance_ratio", "Standard deviation of node load in the most uneven pool that is spread."
)
FREEABLE = _family("freeable_nodes", "Nodes that can be, or have been, emptied for the autoscaler.")
FREEABLE_COST = _family("freeable_monthly_cost", "Their estimated cost, in the prices' currency.")
SAVED = _family("saved_cost", "Estimated saving so far from nodes that went, in that currency.")
SAVED_MONTHLY = _family("saved_monthly_cost", "What those that still save would cost in a month.")
SAVED_NODES = _family("saved_nodes", "Emptied nodes that went, and whose pool has not grown back.")
PENDING = _family("pending_pods", "Pending pods that no room can be made for now.", "reason")
ADMISSIBLE = _family("admissible_pods", "Pending pods that the moves still to be made would place.")
LAST_ADMITTED = _family("last_run_admitted_pods", "Pending pods that the last run made room for.")
MARKS = _family("marks", "Temporary objects that the last run left in the cluster.", "kind")
MARK_EXPIRY = _family(
    "mark_expiry_timestamp_seconds", "When the first of them expires; 0 if there is none.", "kind"
)
PAUSED = _family("paused", "1 if the last run found the pause switch set.")
DRY_RUN = _family("dry_run", "1 if it only reports.")
POLICY_VALID = _family("policy_valid", "0 while the policy file cannot be used.", watch_only=True)
CONNECTED = _family("connected", "0 while the cluster cannot be followed.", watch_only=True)
BUILD = _family("build_info", "Always 1.", "version")


class Metrics(Observer, Collector):
    """A gauge is absent until it is known. Another thread may collect at any time."""

    def __init__(self, *, dry_run: bool, watching: bool = False) -> None:
        self._watching = watching
        self._values: dict[Family, Mapping[Series, float]] = {
            family: {} for family in FAMILIES if family.is_counter
        }
        self._values[BUILD] = {(__version__,): 1}
        self.set(DRY_RUN, dry_run)

    @property
    def runs(self) -> float:
        return sum(self._values[RUNS].values())

    def set(self, family: Family, value: float) -> None:
        self._values[family] = {(): value}

    def collect(self) -> Iterator[Metric]:
        for family in FAMILIES:
            values = self._values.get(family)
            if values is None or (family.watch_only and not self._watching):
                continue
            kind = CounterMetricFamily if family.is_counter else GaugeMetricFamily
            metric = kind(family.name, family.help, labels=family.labels)
            for series in product(*(LABELS[label] for label in family.labels)):
                metric.add_metric(series, values.get(series, 0))
            yield metric

    def move_ended(self, result: MoveResult) -> None:
        self._add(MOVES, _moves([result]))
        self._add(LANDINGS, _landings([result]))

    def run_ended(self, result: RunResult) -> None:
        self._values[LAST_MOVES] = _moves(result.moves)
        self._values[LAST_LANDINGS] = _landings(result.moves)
        self.set(LAST_ADMITTED, len(room_made(result)))
        if result.savings:
            self.set(SAVED, result.savings.saved)
            self.set(SAVED_MONTHLY, result.savings.monthly_saving)
            self.set(SAVED_NODES, result.savings.nodes)
        if result.remaining:
            self._describe(result.remaining)
        # After an error, an empty list may only mean that the cluster could not be read.
        if result.marks or result.ending is not Ending.ERROR:
            self._count_marks(result.marks)
            self.set(PAUSED, result.ending is Ending.PAUSED)
        succeeded = result.exit_code == 0 and result.ending is not Ending.INTERRUPTED
        self._ended(result.ending, (result.finished - result.started).total_seconds(), succeeded)

    def dry_run_ended(self, plan: Plan, *, paused: bool, seconds: float) -> None:
        self._describe(plan)
        self._count_marks(plan.marks)
        self.set(PAUSED, paused)
        self._ended(Ending.PAUSED if paused else Ending.FINISHED, seconds, succeeded=True)

    def failed(self, seconds: float) -> None:
        """For a run that ended before it had anything to report."""
        self._values[LAST_MOVES] = self._values[LAST_LANDINGS] = self._values[LAST_ADMITTED] = {}
        self._ended(Ending.ERROR, seconds, succeeded=False)

    def _ended(self, ending: Ending, seconds: float, succeeded: bool) -> None:
        self.set(LAST_DURATION, seconds)
        self.set(LAST_RUN, time.time())
        if succeeded:
            self.set(LAST_SUCCESS, time.time())
        self._add(RUNS, Counter([(ending,)]))

    def _describe(self, plan: Plan) -> None:
        planned: Counter[Series] = Counter((move.goal,) for move in plan.moves)
        stuck: Counter[Series] = Counter((r.goal,) for r in plan.refusals if r.pod)
        self._values[PLANNED] = planned
        self._values[VIOLATIONS] = planned + stuck
        self._values[REFUSALS] = Counter((r.goal, r.reason) for r in plan.refusals)
        self._values[PENDING] = Counter(
            (r.reason,) for r in plan.refusals if r.goal == Goal.PENDING
        )
        self.set(ADMISSIBLE, len(plan.admitted))
        spread = (pool.stdev_before for pool in plan.pools if pool.mode is Mode.SPREAD)
        self.set(IMBALANCE, max(spread, default=0) / 100)
        self.set(FREEABLE, len(plan.freed))
        self.set(FREEABLE_COST, plan.monthly_saving)

    def _count_marks(self, marks: list[Mark]) -> None:
        self._values[MARKS] = Counter((mark.kind,) for mark in marks)
        latest_first = sorted(marks, key=lambda mark: mark.expires, reverse=True)
        # An expiry that cannot be read is at the epoch, which must not pass for "none".
        self._values[MARK_EXPIRY] = {(m.kind,): max(m.expires.timestamp(), 1) for m in latest_first}

    def _add(self, family: Family, more: Counter[Series]) -> None:
        self._values[family] = Counter(self._values[family]) + more


def _moves(results: Iterable[MoveResult]) -> Counter[Series]:
    return Counter((r.move.goal, r.move.method, r.outcome) for r in results)


def _landings(results: Iterable[MoveResult]) -> Counter[Series]:
    return Counter((str(r.predicted).lower(),) for r in results if r.predicted is not None)
