"""Plays a whole run on a snapshot, as control/run.py does on a cluster.

Each wave gets a new planner and the changed snapshot, and each replacement lands on any one of
its likely nodes. Every pod starts at once, and no write is refused.
"""

import dataclasses
from collections.abc import Callable
from datetime import datetime, timedelta
from random import Random
from types import SimpleNamespace

import msgspec
from msgspec.structs import replace

from rebalancer.cluster import marks
from rebalancer.cluster.budgets import BudgetIndex, desired_healthy
from rebalancer.cluster.marks import Purpose, TaintMark, taint_mark
from rebalancer.cluster.memory import Landing, Memory, Subject
from rebalancer.cluster.objects import Budget, Node
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.executor.holds import HOLD_FOR, record_drains, review_drains
from rebalancer.executor.taints import STEER_FOR
from rebalancer.planner.plan import HandOver, Method, Move, Refusal
from rebalancer.planner.request import Progress, Request
from rebalancer.planner.waves import Planner
from rebalancer.policy.schema import Policy

WAVE = timedelta(seconds=20)
_MOST_WAVES = 2000

# Stands for what the planner cannot see: changes a replacement before it is bound.
Meddler = Callable[[Pod], Pod]


@dataclasses.dataclass(frozen=True)
class Played:
    snapshot: Snapshot
    moves: list[Move]  # with the real landing as `target`
    misses: list[Move]  # those of the moves that landed badly
    refusals: list[Refusal]
    now: datetime  # when the run ended
    between: list[Snapshot]  # the cluster after each wave


def play(
    snapshot: Snapshot,
    policy: Policy,
    now: datetime,
    request: Request | None = None,
    *,
    seed: int = 0,
    meddle: Meddler | None = None,
    waves: int | None = None,
) -> Played:
    """With `waves`, the run meets its deadline after that many."""
    return _Run(snapshot, policy, now, request or Request(), seed, meddle).play(waves)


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


class _Run:
    def __init__(
        self,
        snapshot: Snapshot,
        policy: Policy,
        now: datetime,
        request: Request,
        seed: int,
        meddle: Meddler | None,
    ) -> None:
        self.snapshot, self.policy, self.now, self.request = snapshot, policy, now, request
        self.random, self.meddle = Random(f"{seed} {now}"), meddle
        self.progress = Progress(now)
        self.moves: list[Move] = []
        self.misses: list[Move] = []

    def play(self, waves: int | None) -> Played:
        self._release(steering=False)
        between: list[Snapshot] = []
        while True:
            review_drains(self._as_session())
            planner = Planner(self.snapshot, self.policy, self.now, self.request, self.progress)
            made = len(self.moves)
            self._wave(planner)
            if len(self.moves) == made:
                break
            between.append(self.snapshot)
            if len(between) == waves or len(self.misses) >= self.policy.limits.failures:
                break
            assert len(between) < _MOST_WAVES, "the run does not end"
            self._release(steering=True)
        self._release(steering=False)
        self._change(memory=msgspec.json.decode(self.snapshot.memory.dump(self.now), type=Memory))
        return Played(self.snapshot, self.moves, self.misses, planner.refusals, self.now, between)

    def _wave(self, planner: Planner) -> None:
        pods, left, spoilt = dict(self.snapshot.pods), set[str](), False
        for move in planner.wave():
            old = pods[move.namespace, move.pod]
            new = self._replacement(planner, old) if move.target else None
            verdict = planner.landed(move, new)
            self.moves.append(made := replace(move, target=new.node if new else ""))
            if verdict.selector_missing:
                self._back_off(Subject.NAMESPACE, move.namespace, "its selector is not enforced")
            elif not verdict.good:
                why = f"its replacement landed on {made.target}, not {move.target}"
                self._back_off(Subject.WORKLOAD, move.workload, why)
            if verdict.good or move.method is not Method.SURGE:  # a bad surge is undone
                del pods[old.namespace, old.name]
                pods |= {(new.namespace, new.name): new} if new else {}
                left.add(move.source)
                landing = Landing(move.workload, move.source, made.target, self.now, move.goal)
                self._remember(landings=[*self.snapshot.memory.landings, landing])
            if spoilt := verdict.selector_missing or not verdict.good:
                self.misses += [] if verdict.good else [made]
                break
        self._change(pods=pods)
        self._taint(planner, left)
        if not spoilt:
            self._hand_over(planner.hand_overs())
            record_drains(self._as_session(), planner.holds())
        self._remember(hot=dict(planner.hot))
        self.snapshot = recount_budgets(self.snapshot)
        self.now += WAVE

    def _replacement(self, planner: Planner, old: Pod) -> Pod:
        proposal, board = planner._proposal, planner.board
        assert proposal
        likely = [proposal.target] if proposal.likely is None else proposal.likely.nonzero()[0]
        if proposal.sought is not None:  # the executor has new pods made until one lands there
            likely = (proposal.sought & proposal.likely).nonzero()[0]
        new = board.imagine(old, int(self.random.choice(likely)))
        suffix = f"{self.random.getrandbits(40):010x}"
        keeps_name = proposal.case.workload.controller_kind == "StatefulSet"
        name = old.name if keeps_name else f"{old.name.rpartition('-')[0]}-{suffix}"
        new = replace(new, name=name, uid=suffix, created=self.now, ready_changed=self.now)
        return self.meddle(new) if self.meddle else new

    def _taint(self, planner: Planner, left: set[str]) -> None:
        wanted = dict.fromkeys(planner.steering, TaintMark(Purpose.STEER, self.now + STEER_FOR))
        for hold in planner.holds():
            mark = taint_mark(self.snapshot.nodes[hold.node])
            if mark and mark.purpose is Purpose.DRAIN and not (hold.emptied and hold.node in left):
                wanted[hold.node] = mark
            elif not self.snapshot.paused:
                wanted[hold.node] = TaintMark(Purpose.DRAIN, self.now + HOLD_FOR)
        self._change(nodes={n: with_mark(v, wanted.get(n)) for n, v in self.snapshot.nodes.items()})

    def _hand_over(self, wanted: list[HandOver]) -> None:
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

        def released(node: Node) -> Node:
            mark = taint_mark(node)
            stays = mark and (
                mark.expires > self.now if mark.purpose is Purpose.DRAIN else steering
            )
            return node if stays else with_mark(node, None)

        self._change(
            nodes={name: released(node) for name, node in self.snapshot.nodes.items()},
            budgets={
                key: one
                for key, one in self.snapshot.budgets.items()
                if not marks.is_temporary(one) or marks.expiry(one.metadata.annotations) > self.now
            },
        )

    def _as_session(self):
        """As much of the executor's session as its bookkeeping of drains needs."""
        nodes = self.snapshot.nodes
        return SimpleNamespace(
            policy=self.policy,
            timing=SimpleNamespace(now=lambda: self.now),
            live=SimpleNamespace(nodes=nodes.values(), node=nodes.get, paused=self.snapshot.paused),
            memory=SimpleNamespace(
                current=lambda: self.snapshot.memory,
                edit=lambda edit: self._change(memory=edit(self.snapshot.memory)),
                back_off=self._back_off,
            ),
            note=lambda _: None,
        )

    def _back_off(self, subject: Subject, name: str, why: str) -> None:
        if name not in self.snapshot.memory.active(subject, self.now):
            self._change(memory=self.snapshot.memory.backed_off(subject, name, why, self.now))

    def _remember(self, **fields: object) -> None:
        self._change(memory=replace(self.snapshot.memory, **fields))

    def _change(self, **fields: object) -> None:
        self.snapshot = dataclasses.replace(self.snapshot, **fields)
