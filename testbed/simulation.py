"""Plays a whole run on a snapshot: the executor's own loop, with a simulated cluster behind it.

Each replacement lands on any one of its likely nodes, and no write is refused. Unless a test says
how long pods take to start, each proves itself at once, and the moves in flight all end together.
"""

import dataclasses
import math
from collections.abc import Callable, Coroutine, Sequence
from datetime import datetime, timedelta
from random import Random
from typing import Any

import msgspec
from msgspec.structs import replace

from rebalancer.cluster import marks
from rebalancer.cluster.budgets import BudgetIndex, desired_healthy
from rebalancer.cluster.marks import TaintMark, taint_mark
from rebalancer.cluster.memory import Memory
from rebalancer.cluster.meta import Meta
from rebalancer.cluster.objects import Budget, Node
from rebalancer.cluster.pins import PINS_NAME, PinSet
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.executor import holds
from rebalancer.executor.flight import Flight, Phase
from rebalancer.executor.health import Symptom, Trouble
from rebalancer.executor.holds import HOLD_FOR, TaintWish
from rebalancer.executor.ledger import Ledger
from rebalancer.executor.memory import MemoryDraft
from rebalancer.executor.results import Ending, Observer, Outcome
from rebalancer.executor.review import forget_drifts
from rebalancer.executor.window import Window
from rebalancer.planner.duration import SETTLE
from rebalancer.planner.move import Move
from rebalancer.planner.plan import NEW_NODE, HandOver, Hold, Method, MoveSummary, Refusal
from rebalancer.planner.planner import Planner
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Policy
from rebalancer.scheduler.filters import feasible
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.state import ClusterState

WAVE = timedelta(seconds=20)
_MOST_WAITS = 20_000

# Stands for what the planner cannot see: changes a replacement before it is bound.
Meddler = Callable[[Pod], Pod]
# For a bound replacement: the seconds until it is Ready or, with a trouble, until it is given up.
Start = Callable[[Pod], tuple[float, Trouble | None]]
# For any pod: for how many seconds it stays Ready, before it crashes for good.
Lasts = Callable[[Pod], float]
_NO_NODE = Trouble(Symptom.STUCK, "no node joined for its replacement")
_CRASH = Trouble(Symptom.UNSTEADY, "its replacement was Ready, then crashed")


@dataclasses.dataclass(frozen=True)
class Delays:
    """The seconds that a real move takes, beside its new pod's start and its soak."""

    settle: float = SETTLE
    stop: float = 1  # for an evicted pod to go
    bind: float = 0.05  # for a new pod to be made and bound
    pin: float = 1.7  # for the scheduler to try a pod again that a pin has held back


@dataclasses.dataclass(frozen=True)
class Played:
    snapshot: Snapshot
    moves: list[MoveSummary]  # with the real landing as `target`
    misses: list[MoveSummary]  # those of the moves that landed badly
    refusals: list[Refusal]
    now: datetime  # when the run ended
    between: list[Snapshot]  # the cluster each time that no move was in flight
    ledger: Ledger
    # When each move, by its pod's uid, reached each phase: in seconds since the run began.
    times: dict[str, dict[Phase, float]]
    outages: set[str]  # the apps, by their label, whose last Ready pod a move took


def play(
    snapshot: Snapshot,
    policy: Policy,
    now: datetime,
    request: Request | None = None,
    *,
    seed: int = 0,
    meddle: Meddler | None = None,
    waves: int | None = None,
    start: Start | None = None,
    binds: Callable[[Pod], bool] = bool,
    most_surges: float = math.inf,
    lasts: Lasts | None = None,
    interrupted: float | None = None,
    cordoned: str = "",
    delays: Delays | None = None,
) -> Played:
    """With `waves`, the run meets its deadline once it has waited for its moves that many times.

    A run that is `interrupted` after that many seconds cuts its moves short. Someone begins to
    drain the node `cordoned` when the run first waits for its moves. `delays` count only with a
    `start`; without them, pods are bound at once and stop at once.
    """
    planner = Planner(policy, request or Request(), now)
    random = Random(f"{seed} {now}")
    cut = None if interrupted is None else now + timedelta(seconds=interrupted)
    faults = meddle, start, binds, lasts, cut, cordoned
    return _Cluster(snapshot, now, planner, random, *faults, waves, most_surges, delays).play()


def with_pins(snapshot: Snapshot) -> Snapshot:
    return dataclasses.replace(snapshot, pins=PinSet(Meta(PINS_NAME)))


def with_mark(node: Node, mark: TaintMark | None) -> Node:
    if taint_mark(node) == mark:
        return node
    taints = tuple(taint for taint in node.spec.taints if taint.key != marks.TAINT_KEY)
    return replace(node, spec=replace(node.spec, taints=taints + ((mark.taint(),) if mark else ())))


def recount_budgets(snapshot: Snapshot) -> Snapshot:
    """Brings PDBs' healthy counts up to date. Their owners' sizes are taken as unchanged."""
    index = BudgetIndex(snapshot.budgets.values())
    selected: dict[tuple[str, str], list[Pod]] = {key: [] for key in snapshot.budgets}
    for pod in snapshot.pods.values() if selected else ():
        for budget in index.selecting(pod.namespace, pod.labels):
            selected[budget.namespace, budget.name].append(pod)

    def recounted(budget: Budget, pods: list[Pod]) -> Budget:
        if any(condition.reason == "SyncFailed" for condition in budget.status.conditions):
            return budget
        expected = budget.status.expected_pods or len(pods)
        healthy, desired = sum(pod.ready for pod in pods), desired_healthy(budget, expected)
        status = replace(
            budget.status,
            expected_pods=expected,
            current_healthy=healthy,
            desired_healthy=desired,
            disruptions_allowed=max(0, healthy - desired),
        )
        return replace(budget, status=status)

    budgets = {key: recounted(budget, selected[key]) for key, budget in snapshot.budgets.items()}
    return dataclasses.replace(snapshot, budgets=budgets)


def _complete(work: Coroutine[Any, Any, None]) -> None:
    """Nothing in a simulation really waits, so it needs no event loop."""
    try:
        work.send(None)
    except StopIteration:
        return
    raise AssertionError("the loop waited for something other than its driver")


@dataclasses.dataclass
class _Cluster:
    """The window's `Driver`."""

    snapshot: Snapshot
    now: datetime
    planner: Planner
    random: Random
    meddle: Meddler | None
    start: Start | None
    binds: Callable[[Pod], bool]  # whether the scheduler takes a Pending pod that fits
    lasts: Lasts | None
    cut: datetime | None
    cordoned: str
    waves: int | None
    most_surges: Any
    delays: Delays | None

    def __post_init__(self) -> None:
        self.began, self.waits, stored = self.now, 0, self.snapshot.memory
        memory = MemoryDraft(lambda: stored, lambda: self.now)
        self.ledger = Ledger(self.planner.policy, Observer(), memory, lambda: self.now)
        self.pods = dict(self.snapshot.pods)
        self.taints = {n: mark for n, v in self.snapshot.nodes.items() if (mark := taint_mark(v))}
        self.due: list[tuple[datetime, Flight, Phase]] = []
        self.moves: list[MoveSummary] = []
        self.misses: list[MoveSummary] = []
        self.between: list[Snapshot] = []
        self.times: dict[str, dict[Phase, float]] = {}
        self.outages: set[str] = set()
        self.unbound: dict[Flight, Pod] = {}

    def play(self) -> Played:
        self._release(steering=False)
        forget_drifts(self.ledger, self.snapshot)
        _complete(Window(self.ledger, self, self.planner).run())
        self.taints = holds.lasting_taints(self.taints, self.ledger)
        saved = self.ledger.memory.current().dump(self.now)
        snapshot = dataclasses.replace(self._look(), memory=msgspec.json.decode(saved, type=Memory))
        found = self.moves, self.misses, self.planner.refusals
        return Played(
            snapshot, *found, self.now, self.between, self.ledger, self.times, self.outages
        )

    async def observe(self) -> Snapshot:
        self._release(steering=True)
        return self._look()

    def glance(self) -> Snapshot:
        return self._look()

    async def think(self, work: Callable[[], Any]) -> Any:
        return work()

    async def launch(self, flight: Flight) -> None:
        move, old = flight.move, flight.move.preconditions.pod
        times = self.times[move.uid] = {}
        flight.listeners.append(
            lambda _: times.update({flight.phase: (self.now - self.began).total_seconds()})
        )
        self._taint(TaintWish(list(move.placement.steering), list(move.placement.holds)))
        new = self._replacement(move) if move.target not in ("", NEW_NODE) else None
        if move.method is Method.SURGE:
            self.pods[old.namespace, old.name] = _detached(old, move.owner.detach_label)
        else:
            self._evict(old)
            flight.set(Outcome.UNWATCHED)
        if not (new and self.delays):
            self._bind(flight, new)
            return
        seconds = self.delays.bind + self.delays.pin * move.pinned
        seconds += self.delays.stop * (not move.owner.replaces_at_once)
        self.unbound[flight] = new
        self.due.append((self.now + timedelta(seconds=seconds), flight, Phase.STARTING))
        if move.pinned or move.method is Method.EVICT:
            flight.advance(Phase.BINDING)
        while flight.phase is Phase.LAUNCHING:
            await self.wait()

    def _bind(self, flight: Flight, new: Pod | None) -> None:
        move = flight.move
        if new:
            self.pods[new.namespace, new.name] = replace(new, ready=False, phase="Pending")
        flight.land(new)
        self.moves.append(replace(move.summary(), target=new.node if new else ""))
        self.misses += self.moves[-1:] * bool(flight.miss)
        self._schedule(flight)

    def _schedule(self, flight: Flight) -> None:
        """A surge that has landed badly is undone."""
        seconds, flight.trouble = self.start(flight.new) if self.start and flight.new else (0, None)
        if flight.move.target == NEW_NODE:
            seconds, flight.trouble = flight.move.placement.node_wait, _NO_NODE
        at = self.now + timedelta(seconds=seconds)
        if flight.new and not (flight.trouble or _is_undone(flight)):
            if self.start:
                self.due.append((at, flight, Phase.READY))
                flight.new = replace(flight.new, ready_changed=at)
                lasts = self.lasts(flight.new) if self.lasts else math.inf
                if lasts <= max(flight.move.soak, SETTLE):
                    at, flight.trouble = at + timedelta(seconds=lasts), _CRASH
                else:
                    delays = self.delays or Delays(settle=0, stop=0)
                    at += timedelta(seconds=max(flight.move.soak, delays.settle))
                    self.due.append((at, flight, Phase.PROVEN))
                    at += timedelta(seconds=delays.stop * (flight.move.method is Method.SURGE))
            else:
                self._advance(flight, Phase.PROVEN)
        self.due.append((at if self.start else at + WAVE, flight, Phase.ENDED))

    async def wait(self) -> None:
        if node := self.snapshot.nodes.get(self.cordoned):
            node = replace(node, spec=replace(node.spec, unschedulable=True))
            self._change(nodes=self.snapshot.nodes | {node.name: node})
            self.ledger.look_again()
            self.cordoned = ""
            return
        self.now = min(at for at, _, _ in self.due)
        if self.cut and self.now > self.cut:
            self._cut_short(self.cut)
        steps = [step for step in self.due if step[0] == self.now]
        self.due = [step for step in self.due if step[0] > self.now]
        for _, flight, phase in steps:
            self._advance(flight, phase)
        if not self.due:
            self.between.append(self._look())
        self.waits += 1
        if self.waits == self.waves:
            self.ledger.stop(Ending.DEADLINE, "its deadline has passed")
        assert self.waits < _MOST_WAITS, "the run does not end"

    def _cut_short(self, now: datetime) -> None:
        """Surges are undone. The replacement of an evicted pod is left to itself."""
        self.now, why = now, "it was told to stop"
        self.ledger.stop(Ending.INTERRUPTED, why)
        while self.unbound:
            self._bind(*self.unbound.popitem())
        for flight in [flight for _, flight, phase in self.due if phase is Phase.ENDED]:
            flight.trouble = None
            if flight.move.method is Method.SURGE:
                self._put_back(flight)
                flight.set(Outcome.UNDONE, why)
            else:
                flight.set(Outcome.UNWATCHED, why)
            flight.advance(Phase.ENDED)
        self.due = []

    def _put_back(self, flight: Flight) -> None:
        old, new = flight.move.preconditions.pod, flight.new
        if new:
            del self.pods[new.namespace, new.name]
        self.pods[old.namespace, old.name] = old

    def _evict(self, old: Pod) -> None:
        self._crash()
        gone, app = self.pods.pop((old.namespace, old.name)), old.labels.get("app")
        if gone.ready and not any(
            p.ready and p.labels.get("app") == app for p in self.pods.values()
        ):
            self.outages.add(app)

    def _crash(self) -> None:
        for key, pod in self.pods.items() if self.lasts else ():
            if pod.ready and (self.now - pod.ready_changed).total_seconds() >= self.lasts(pod):
                self.pods[key] = replace(
                    pod, ready=False, ready_changed=self.now, restarted=self.now
                )

    def _advance(self, flight: Flight, phase: Phase) -> None:
        old, new = flight.move.preconditions.pod, flight.new
        if phase is Phase.STARTING:
            self._bind(flight, self.unbound.pop(flight))
            return
        if phase is not Phase.ENDED:
            self.pods[new.namespace, new.name] = new
        elif _is_undone(flight):
            self._put_back(flight)
            why = flight.miss or flight.trouble.why
            flight.set(Outcome.UNDONE, why, failed=flight.miss_is_failure)
        elif flight.trouble:
            flight.set(Outcome.UNREADY, flight.trouble.why, failed=old.ready)
        else:
            if flight.move.method is Method.SURGE:
                self._evict(old)
            flight.set_replaced()
        flight.advance(phase)

    async def await_binding(self, pods: Sequence[Pod]) -> list[Pod]:
        """As the scheduler would: each goes to a node that passes every filter, if one does."""
        state, waiting = ClusterState(self._look()), []
        for pod in pods:
            nodes = feasible(state, Replacement(pod.namespace, pod.labels, pod.spec)).nonzero()[0]
            if not (len(nodes) and self.binds(pod)):
                waiting.append(pod)
                continue
            bound = replace(pod, node=state.table.names[nodes[0]], phase="Running", ready=True)
            state.add(bound, nodes[0])
            self.pods[pod.namespace, pod.name] = bound
        return waiting

    async def hand_over(
        self, taints: TaintWish, held: Sequence[Hold], budgets: Sequence[HandOver]
    ) -> None:
        self._taint(taints)
        self._set_budgets(budgets)
        if not self.snapshot.paused:
            holds.record_drains(self.ledger, held, {n: self._node(n) for n in self.snapshot.nodes})

    def _replacement(self, move: Move) -> Pod:
        old, sought = move.preconditions.pod, move.placement.sought
        # Where some nodes are sought, the executor has new pods made until one lands there.
        likely = [node for node in move.likely if sought is None or node in sought]
        new = self.planner.imagine(move, self.random.choice(likely or [move.target]))
        suffix = f"{self.random.getrandbits(40):010x}"
        name = old.name if move.owner.keeps_names else f"{old.name.rpartition('-')[0]}-{suffix}"
        new = replace(new, name=name, uid=suffix, created=self.now, ready_changed=self.now)
        return self.meddle(new) if self.meddle else new

    def _taint(self, wish: TaintWish) -> None:
        self.taints = holds.wanted_taints(self.taints, wish, self.now, paused=self.snapshot.paused)

    def _set_budgets(self, wanted: Sequence[HandOver]) -> None:
        present = self.snapshot.budgets
        budgets = {key: one for key, one in present.items() if not marks.is_temporary(one)}
        for one in wanted:
            metadata = {"name": one.name, "namespace": one.namespace}
            document = {
                "metadata": metadata
                | {
                    "labels": {marks.TEMPORARY: "true"},
                    "annotations": {marks.EXPIRES: marks.expiry_text(self.now + HOLD_FOR)},
                },
                "spec": {"maxUnavailable": 1, "selector": msgspec.to_builtins(one.selector)},
            }
            if (key := (one.namespace, one.name)) in present or not self.snapshot.paused:
                budgets[key] = present.get(key) or msgspec.convert(document, Budget)
        self._change(budgets=budgets)

    def _release(self, *, steering: bool) -> None:
        """Takes away the marks that have expired or served their purpose."""
        self.taints = holds.unexpired_taints(self.taints, self.now, steering=steering)
        self._change(
            budgets={
                key: one
                for key, one in self.snapshot.budgets.items()
                if not marks.is_temporary(one) or marks.expiry(one.metadata.annotations) > self.now
            },
        )

    def _node(self, name: str) -> Node | None:
        node = self.snapshot.nodes.get(name)
        return node and with_mark(node, self.taints.get(name))

    def _look(self) -> Snapshot:
        self._crash()
        nodes = {name: self._node(name) for name in self.snapshot.nodes}
        self._change(nodes=nodes, pods=dict(self.pods), memory=self.ledger.memory.current())
        self.snapshot = recount_budgets(self.snapshot)
        return self.snapshot

    def _change(self, **fields: object) -> None:
        self.snapshot = dataclasses.replace(self.snapshot, **fields)


def _is_undone(flight: Flight) -> bool:
    return flight.move.method is Method.SURGE and bool(flight.miss or flight.trouble)


def _detached(pod: Pod, label: str) -> Pod:
    labels = {key: value for key, value in pod.labels.items() if key != label}
    annotations = pod.annotations | {marks.DETACHED: pod.labels[label]}
    return replace(pod, labels=labels, annotations=annotations, owners=(), owner=None)
