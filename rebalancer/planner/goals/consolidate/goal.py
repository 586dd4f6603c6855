"""Chooses the nodes to free, and empties them a few at a time."""

from collections.abc import Iterator, Sequence
from datetime import timedelta
from itertools import compress
from typing import Self

import numpy as np

from rebalancer.autoscaler.drain import THRESHOLD, utilisation
from rebalancer.cluster.pods import Pod
from rebalancer.planner.goals.consolidate.advice import advise
from rebalancer.planner.goals.consolidate.emptying import Emptying
from rebalancer.planner.goals.consolidate.selection import Selection
from rebalancer.planner.goals.goal import Goal
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.step import Obstacle
from rebalancer.planner.handover import is_emptied, needs_no_move
from rebalancer.planner.motive import Motive
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.plan import Advice, Refusal
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.simulation import Phase

_SIMULATED_AHEAD = 500  # pods, before the first move: a choice that changes later moves pods twice
_MOST_CHOICES = 4  # in a row, while the simulation turns down some of the chosen nodes
_MOST_TRIED_ALONE = 30  # of the nodes that it has turned down
# Another run will go on with a node that this one may not.
_HOLD_STAYS = (Reason.WINDOW, Reason.OUT_OF_SCOPE, Reason.LIMIT, Reason.NOT_AGREED)


class Consolidation(Goal):
    """A node goes from `Phase.KEPT` to `CANDIDATE` when it is chosen, and to `DRAINING` with its
    first move. One that meets an obstacle goes back, and is not chosen again until `reset`."""

    motive = Motive(
        name="consolidate",
        title="Free nodes",
        moves_stateful_under_budget=True,
        moves_system=True,
        moves_unready_after=timedelta(minutes=15),
        pressing=True,
        frees_node=True,
        worth_many_taints=True,
    )

    def __init__(self, movers: Sequence[Mover]) -> None:
        super().__init__(movers[0])
        self._movers = list(movers)
        self.reset()

    @classmethod
    def for_profiles(cls, movers: Sequence[Mover]) -> list[Self]:
        """A node is freed as a whole, so all the profiles work together."""
        facts = movers[0].gate.facts if movers else None
        if not facts or facts.onto is not None:
            return []
        shrinks = any(pool.autoscaled and not pool.karpenter for pool in facts.pools)
        return [cls(movers)] if shrinks else []

    def reset(self) -> None:
        super().reset()
        self._choice: Emptying | None = None
        self._unexplained: Selection | None = None
        self._obstacles: dict[int, Obstacle] = {}
        self._moves_at_reset = self.sim.progress.moves[()]
        self._finished = False  # it has nothing left, and looks again only after the lower goals

    def prepare(self) -> None:
        """Chooses ahead of the higher goals' moves, so that those avoid the candidates."""
        if not self._choice:
            self._choose()

    def moves(self) -> Iterator[Proposal]:
        sim = self.sim
        if self._finished:
            return
        if self._other_moves != self._chosen_after or sim.reserved_by != self.motive.name:
            if sim.flight:
                self.waiting = True
                return
            self._catch_up()
        choice = self._choice
        assert choice
        pending: list[Pod] = []  # the pods still to leave the nodes that are begun
        order, emptied = choice.selection.order, sim.draining & (sim.occupants == 0)
        for node in compress(order, (sim.to_free & ~emptied)[order].tolist()):
            if node in self._obstacles:
                continue
            if not (pods := choice.leaving(node)):
                self._hand_over(choice, node)
            elif node not in choice.accepted and len(pending) >= self.gate.limiter.in_flight:
                self.waiting = True
                break
            elif node in choice.accepted or self._accept(choice, node, pods, pending):
                step = choice.step(pods)
                self._give_up(choice, node, (yield from step.moves()))
                pending += step.waiting
                self.waiting |= bool(step.waiting)
        # The lower goals wait too, as they count on the nodes that are left.
        self.waiting |= bool(sim.flight)
        if not self.waiting:
            if sim.progress.moves[()] == self._moves_at_reset:  # or else a reset is yet to come
                self._unexplained = choice.selection
            self._finished = not choice.selection.order

    def suspend(self) -> None:
        """A run keeps to a choice once it has begun on it. A small one is made anew until then."""
        sim, progress, names = self.sim, self.sim.progress, self.sim.table.names
        if choice := self._choice:
            order = choice.selection.order
            nodes = list(compress(order, sim.to_free[order].tolist()))
            if choice.accepted or progress.to_free or sim.occupants[nodes].sum() > _SIMULATED_AHEAD:
                progress.to_free = [names[node] for node in nodes]
                progress.reservations = choice.reservations

    def advice(self) -> list[Advice]:
        if not self._choice or not (selection := self._choice.selection).whole_nodes:
            return []
        nodes = [node for node in self._staying(selection) if selection.could_go(node)]
        return advise(self._movers, selection, nodes)

    @property
    def _other_moves(self) -> int:
        moves = self.sim.progress.moves
        return moves[()] - moves[self.motive.name,]

    def _catch_up(self) -> None:
        """After other goals' moves. A large choice that is not yet begun mostly still holds."""
        sim, choice = self.sim, self._choice
        settled = sim.progress.to_free and sim.reserved_by == self.motive.name
        if settled and choice and not choice.accepted and choice.selection.catch_up():
            self._chosen_after = self._other_moves
            self._adopt(choice.selection, set())
        else:
            self._choose()

    def _choose(self) -> None:
        self._chosen_after = self._other_moves
        for _ in range(_MOST_CHOICES):
            choice = self._select()
            if choice.selection.resumed or self._passes(choice):
                break
        # A node may have failed only because of the others that were to go with it.
        failed = self._obstacles
        for node in sorted(failed)[:_MOST_TRIED_ALONE]:
            if self._has_work():
                return
            self._obstacles = {other: why for other, why in failed.items() if other != node}
            self._passes(self._select(only=[node]))
            failed = failed | self._obstacles if node in self._obstacles else self._obstacles
        if not self._has_work() and failed:
            self._obstacles = failed
            self._passes(self._select())

    def _select(self, only: list[int] | None = None) -> Emptying:
        sim, accepted = self.sim, self._choice.accepted if self._choice else set()
        self._choice = self._unexplained = None  # it is large, so it goes before the next is made
        sim.set_phase(~sim.draining, Phase.KEPT)
        selection = Selection(self._movers, self._obstacles, only)
        chosen = sim.table.nowhere.copy()
        chosen[selection.order] = True
        for node in (sim.draining & ~chosen).nonzero()[0].tolist():
            found = selection.obstacle(node)
            waits = (found and found.why.reason in _HOLD_STAYS) or self.facts.pool_of[node].doubt
            if not (waits or self.facts.snapshot.paused or needs_no_move(sim, node)):
                sim.release(node)
        sim.set_phase(chosen & ~sim.draining, Phase.CANDIDATE)
        return self._adopt(selection, accepted & set(selection.order))

    def _adopt(self, selection: Selection, accepted: set[int]) -> Emptying:
        self.sim.reserve(selection.targets, by=self.motive.name)
        self._choice = Emptying(selection, accepted)
        return self._choice

    def _passes(self, choice: Emptying) -> bool:
        """Simulates the first nodes of a choice, each after the last, and drops those that fail."""
        order, failed = choice.selection.order, {}
        ahead = np.cumsum(self.sim.occupants[order]) <= _SIMULATED_AHEAD
        with self.sim.fork():
            for node in order[: np.count_nonzero(ahead)]:
                failed[node] = choice.simulate(node, keep=True)
                self._give_up(choice, node, failed[node])
        for node, obstacle in failed.items():
            self._give_up(choice, node, obstacle)
        return not any(failed.values())

    def _has_work(self) -> bool:
        sim, nodes = self.sim, self._choice.selection.order if self._choice else []
        return any(sim.to_free[n] and not (sim.draining[n] and is_emptied(sim, n)) for n in nodes)

    def _hand_over(self, choice: Emptying, node: int) -> None:
        """All that is on the node, the autoscaler can drain."""
        if choice.selection.whole_nodes and not self.sim.draining[node]:
            self._give_up(choice, node, obstacle := choice.simulate(node))
            if not obstacle:
                self.sim.set_phase(node, Phase.DRAINING)

    def _accept(self, choice: Emptying, node: int, pods: list[Pod], pending: list[Pod]) -> bool:
        """A node is freed whole or not begun."""
        limit = self.gate.cannot_begin(pods, after=pending)
        obstacle = Obstacle(None, limit) if limit else choice.simulate(node, after=pending)
        self._give_up(choice, node, obstacle)
        if not obstacle:
            choice.accepted.add(node)
        return not obstacle

    def _give_up(self, choice: Emptying, node: int, obstacle: Obstacle | None) -> None:
        if obstacle:
            self._obstacles[node] = obstacle
            if obstacle.why.reason is Reason.BAD_LANDING:
                self.sim.progress.may_yet_go.add(self.sim.table.names[node])
            choice.accepted.discard(node)
            if not (self.sim.draining[node] and obstacle.why.reason in _HOLD_STAYS):
                self.sim.unreserve(choice.selection.tenants(node))
                self.sim.release(node)

    def refusals(self) -> Iterator[Refusal]:
        if selection := self._unexplained:  # it is too much work for a pass that is not the last
            self._unexplained = None
            self._explain(selection)
        return super().refusals()

    def _explain(self, selection: Selection) -> None:
        """Says what holds each underused node of an autoscaled pool."""
        sim, held = self.sim, dict[tuple[Pod, bool], bool]()

        def is_held(pod: Pod) -> bool:
            """One replica answers for those like it, which is near enough for a full node."""
            if (key := (self.facts.exemplar(pod), pod.ready)) not in held:
                held[key] = isinstance(selection.clear(pod), Blocked)
            return held[key]

        for node in self._staying(selection):
            used, name = self._utilisation(node), self.sim.table.names[node]
            if used >= THRESHOLD and node not in self._obstacles:
                # A node that must stay is the first to be filled, which must not hide why it stays.
                own = [pod for pod in sim.tenants(node) if pod.uid not in sim.progress.arrivals]
                if not any(map(is_held, own)) or self._utilisation(node, own) >= THRESHOLD:
                    continue
                if not (found := selection.obstacle(node)) or not found.pod:
                    continue
            first = self._obstacles.get(node) or selection.why_it_stays(node)
            for pod, why in (first, *(selection.blockers(node) if first.pod else ())):
                self.refuse(pod or name, f"the node would be {used:.0%} used after the plan", why)

    def _staying(self, selection: Selection) -> Iterator[int]:
        """The autoscaled nodes in scope that are still in use."""
        sim = self.sim
        in_scope = np.logical_or.reduce([mover.gate.reach.sources for mover in self._movers])
        for node in (in_scope & (sim.occupants > 0)).nonzero()[0].tolist():
            pool = self.facts.pool_of[node]
            emptied = sim.to_free[node] and is_emptied(sim, node)
            if pool.autoscaled and not pool.karpenter and selection.tenants(node) and not emptied:
                yield node

    def _utilisation(self, node: int, only: list[Pod] | None = None) -> float:
        """With all its tenants, or `only` those."""
        sim, requested = self.sim, self.sim.state.staying[:, node]
        for pod in () if only is None else set(sim.tenants(node)).difference(only):
            requested = requested - sim.state.vector(pod.requests)
        amounts = dict(zip(sim.state.resources, requested.tolist(), strict=True))
        return utilisation(sim.table.nodes[node], amounts)
