"""The planner gives one move at a time, and is told where each landed and when it ended.

A run tells it what really happened. `make_plan` tells it what was predicted, so a dry run is the
same plan, not executed.
"""

import dataclasses
from collections import Counter
from collections.abc import Iterator, Sequence
from datetime import datetime
from itertools import chain

from msgspec.structs import replace

from rebalancer.cluster.memory import HotSpell
from rebalancer.cluster.pins import pin_key
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.planner import handover
from rebalancer.planner.eligibility.limits import in_flight
from rebalancer.planner.facts import Facts
from rebalancer.planner.flight import UnderWay
from rebalancer.planner.goals.goal import Goal
from rebalancer.planner.goals.ranking import GOALS, set_up
from rebalancer.planner.move import Caution, Move
from rebalancer.planner.orders import complete, summarise
from rebalancer.planner.placement.proposal import Proposal, presence_of
from rebalancer.planner.plan import Admitted, Advice, HandOver, Hold, MoveSummary, Plan, Refusal
from rebalancer.planner.progress import Progress
from rebalancer.planner.reasons import Blocked
from rebalancer.planner.request import Request
from rebalancer.planner.simulation import Phase, Simulation
from rebalancer.planner.summary import Summary
from rebalancer.policy.schema import Policy

__all__ = ["Planner", "in_flight", "make_plan"]


class Planner:
    """One for a whole run. Call `observe` first."""

    def __init__(
        self,
        policy: Policy,
        request: Request,
        started: datetime,
        ranking: Sequence[type[Goal]] = GOALS,
    ) -> None:
        self.policy = policy  # a change counts from the next `observe`
        self._request, self._started, self._ranking = request, started, ranking
        self._progress = Progress()
        self._under_way: dict[str, UnderWay] = {}
        self._unbound: dict[str, str] = {}
        self._goals: list[Goal] = []
        self._proposals: Iterator[Proposal] | None = None
        self._proposal: Proposal | None = None

    def observe(self, snapshot: Snapshot, now: datetime) -> None:
        """Starts again from the cluster as it is. Not between `next_move` and `landed`."""
        self._suspend()
        self._goals, self._progress.hot = [], None
        under_way = list(self._under_way.values())
        facts = Facts(_before(snapshot, under_way), self.policy, now, self._request, self._started)
        self._sim = sim = Simulation(facts, self._progress)
        self._under_way, sim.flight.unbound = sim.flight.moves, self._unbound
        for one in under_way:
            sim.launch(one)
        self._goals = list(set_up(sim, self._ranking))
        self._scanned = self._progress.moves[()]  # when the goals last looked at everything

    def next_move(self, caution: Caution | None = None) -> Move | None:
        """None if nothing can start until a move ends, or if nothing is left.

        Follow it with `landed`, or with `ended` if no replacement was bound.
        """
        for goal in self._goals:
            goal.placer.caution = caution or Caution()
        if caution and caution.urgent_only:
            self._suspend()
            urgent = (goal.moves() for goal in self._goals if goal.motive.urgent)
            self._proposals = chain.from_iterable(urgent)
        summary = self._next()
        if caution and caution.urgent_only:
            self._suspend()
        return complete(summary, self._proposal) if summary and self._proposal else None

    def landed(self, move: MoveSummary, new: Pod | None) -> None:
        """`new` is the replacement, once it is bound; None where the move expects none."""
        assert self._proposal, "no move has been given"
        sim, progress, candidate = self._sim, self._progress, self._proposal.candidate
        old, self._proposal = candidate.pod, None
        if isinstance(move, Move):
            if move.pinned and new and new.uid == old.uid + "+":
                self._unbound[old.uid] = pin_key(old, move.owner.kind)
            move = move.summary()
        new = new and _as_ready(new)
        progress.record(move, old, new)
        if new and sim.readings and old.node in sim.table.index:
            weight = sim.readings.weight(old)
            progress.shifted.setdefault(old.node, Counter()).subtract(weight)
            progress.shifted.setdefault(new.node, Counter()).update(weight)
        leaves = presence_of(candidate, move.method)
        sim.launch(UnderWay(move, old, new, leaves, sim.facts.budgets(old)))

    def rebound(self, move: MoveSummary, new: Pod) -> None:
        """The real replacement of a pinned move, for which `landed` was given the imagined one."""
        one, progress = self._under_way[move.uid], self._progress
        self._suspend()  # moves that waited for its pin may go now
        self._unbound.pop(move.uid, None)
        if one.new:
            progress.arrivals[new.uid] = progress.arrivals.pop(one.new.uid)
            self._sim.rebind(one, _as_ready(new))

    def ended(self, move: MoveSummary, made: bool, proved: bool = True) -> None:
        """`made`: the old pod has gone. If not, `skip` its workload or `observe` again.

        `proved`: its replacement, if it has one, has lasted its soak.
        """
        self._suspend()
        self._unbound.pop(move.uid, None)
        if (one := self._under_way.get(move.uid)) is None:
            self._proposal = None
            return
        if made and move.wave > self._progress.waves:
            self._progress.waves = move.wave
            self._sim.drop_steering_taints()
        if made and proved and move.target:
            self._progress.proven.add(move.workload)
        self._sim.end(one, made=made)

    def skip(self, workload: str, blocked: Blocked) -> None:
        """Leaves the workload, by id, alone for the rest of the run."""
        self._progress.skipped[workload] = blocked

    def imagine(self, move: Move, node: str) -> Pod:
        """The replacement that is expected, once it is Ready on that node."""
        return self._sim.imagine(move.preconditions.pod, self._sim.table.index[node])

    @property
    def steering(self) -> frozenset[str]:
        """The nodes that should carry a steering taint now."""
        return frozenset(self._sim.table.names_of(self._sim.tainted & ~self._sim.draining))

    def holds(self) -> list[Hold]:
        """The nodes that should carry a hold now. One is `emptied` once its moves have ended."""
        return handover.holds(self._sim) if self._sim.facts.policy.methods.steer else []

    def hand_overs(self) -> list[HandOver]:
        """The temporary PDBs that should exist now."""
        return handover.hand_overs(self._sim)

    @property
    def hot(self) -> dict[str, HotSpell]:
        """The nodes that read hot, for the memory. One that has lost a pod must prove hot anew."""
        progress, known = self._progress, self._sim.facts.snapshot.memory.hot
        if self._under_way:
            return known
        spells = known if progress.hot is None else progress.hot
        return {name: spell for name, spell in spells.items() if not progress.moves["node", name]}

    @property
    def awaited(self) -> list[Pod]:
        """Pending pods whose room is made. When no move is under way, await them and `observe`."""
        return [pod for goal in self._goals for pod in goal.awaited()]

    @property
    def refusals(self) -> list[Refusal]:
        """Complete once no move is under way and `next_move` has given none."""
        return list(dict.fromkeys(r for goal in self._goals for r in goal.refusals()))

    def predict(self) -> Plan:
        """Plays the run through: each move lands on its target, and a wave's moves end together."""
        sim, summary, moves = self._sim, Summary(self._sim), list[MoveSummary]()
        most, admitted = in_flight(self.policy, sim.table.count), list[Admitted]()
        sim.predicting = True
        while True:
            while len(self._under_way) < most and (move := self._next()) and self._proposal:
                landing, pod = self._proposal.landing, self._proposal.candidate.pod
                self.landed(move, sim.imagine(pod, landing.target) if landing else None)
                moves.append(move)
            if not self._under_way and (awaited := self.awaited):
                for pod in awaited:
                    node = sim.promises[pod]
                    admitted.append(Admitted(pod.namespace, pod.name, sim.table.names[node]))
                    sim.admit(pod, node)
            elif not self._under_way:
                freed = [node for goal in self._goals for node in goal.freed()]
                plan = summary.plan(moves, self.refusals, freed)
                return replace(plan, admitted=admitted, advice=self._advice())
            else:
                summary.duration.add_wave(self._under_way.values())
            for one in list(self._under_way.values()):
                self.ended(one.move, made=True)

    def _advice(self) -> list[Advice]:
        return [advice for goal in self._goals for advice in goal.advice()]

    def _next(self) -> MoveSummary | None:
        sim = self._sim
        self._proposals = self._proposals or self._propose()
        self._proposal = proposal = next(self._proposals, None)
        if proposal is None:
            self._suspend()
            sim.drop_steering_taints()
            return None
        if proposal.holds and not sim.draining[source := sim.node_of(proposal.candidate.pod)]:
            sim.set_phase(source, Phase.DRAINING)
        before = sim.tainted
        if proposal.landing:
            sim.taint(proposal.landing.tainted)
        return summarise(proposal, before)

    def _propose(self) -> Iterator[Proposal]:
        yield from self._take_turns()
        if not self._under_way and self._scanned != (made := self._progress.moves[()]):
            # What was refused may have become possible.
            self._scanned = made
            for goal in self._goals:
                goal.reset()
            yield from self._take_turns()

    def _take_turns(self) -> Iterator[Proposal]:
        """A goal gets its turn only when those above it have no move left to wait for.

        One that waits with no move under way is held by the executor's caution. Only another
        goal's success can lift that, so it gives way.
        """
        for goal in self._goals:
            goal.prepare()
        for goal in self._goals:
            goal.waiting = False
            yield from goal.moves()
            cautious = goal.placer.caution != Caution()
            if goal.waiting and (self._under_way or not cautious or goal.awaited()):
                return

    def _suspend(self) -> None:
        if self._proposals:
            self._proposals = None
            for goal in self._goals:
                goal.suspend()


def _as_ready(new: Pod) -> Pod:
    if new.ready and new.phase == "Running":
        return new
    return replace(new, ready=True, phase="Running", deleting=None)


def _before(snapshot: Snapshot, under_way: list[UnderWay]) -> Snapshot:
    """The cluster as if those moves had not begun, so that the simulation can make them again."""
    if not under_way:
        return snapshot
    pods, budgets = dict(snapshot.pods), dict(snapshot.budgets)
    for one in reversed(under_way):
        if one.new:
            pods.pop((one.new.namespace, one.new.name), None)
        pods[one.old.namespace, one.old.name] = one.old
        for was in one.budgets:
            if now := budgets.get(key := (was.namespace, was.name)):
                budgets[key] = replace(now, status=was.status)
    return dataclasses.replace(snapshot, pods=pods, budgets=budgets)


def make_plan(
    snapshot: Snapshot, policy: Policy, now: datetime, request: Request | None = None
) -> Plan:
    planner = Planner(policy, request or Request(), now)
    planner.observe(snapshot, now)
    return planner.predict()
