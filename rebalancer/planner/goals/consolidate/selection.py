"""Which nodes to free and where their pods' room is reserved, or what holds each that stays."""

import weakref
from collections.abc import Callable
from datetime import timedelta
from functools import cache, cached_property
from typing import cast

import numpy as np

from rebalancer.autoscaler.drain import node_blocker
from rebalancer.cluster.memory import Subject
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE
from rebalancer.cluster.quantities import Amounts
from rebalancer.planner.cost.load import Gauge
from rebalancer.planner.eligibility.gate import Eligibility
from rebalancer.planner.goals.consolidate.packing import Packing
from rebalancer.planner.goals.consolidate.packing_pods import PackingPods
from rebalancer.planner.goals.consolidate.problem import PackingPod, PackingProblem, Shortage
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.step import Obstacle
from rebalancer.planner.handover import is_emptied, is_handed_over, needs_no_move
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.policy.schema import Mode
from rebalancer.scheduler.nodes import Floats, Ints, Mask

_WAITING_COUNTS_FOR = timedelta(minutes=15)  # a pod that has waited longer is not waiting for room
_OUT_OF_SCOPE = Blocked(Reason.OUT_OF_SCOPE, "it is outside the scope")


class Selection:
    """`movers` are the consolidation goals of the profiles. The first sets the ceiling."""

    def __init__(
        self, movers: list[Mover], failed: dict[int, Obstacle], only: list[int] | None
    ) -> None:
        """`failed` are the nodes that the simulation has turned down; `only`, those to try."""
        self._movers, self.failed = movers, failed
        self.sim, self.placer = movers[0].gate.sim, movers[0].placer
        self._settings = movers[0].gate.profile.goals.consolidate
        self.whole_nodes = not self._settings.resources
        self._underused = {mover: self._find_underused(mover) for mover in movers}
        self._trouble = self._find_trouble()
        self._items = PackingPods(movers, hands_over=self.whole_nodes)
        # No cycles: a selection is large, and must go as soon as the next one replaces it.
        self._weak = weak = cast("Selection", weakref.proxy(self))
        self.obstacle: Callable[[int], Obstacle | None] = cache(lambda node: weak._obstacle(node))
        self._empty_then = self._empty()
        self.problem = self._problem(self._empty_then)
        self._packing = Packing(self.problem)
        self.resumed = False  # it is the choice that this run has begun on
        self.order = self._choose(only)
        self._tenants_then = {node: set(self.sim.state.residents[node]) for node in self.order}
        self.targets, self.displaced = self._packing.targets, self._packing.displaced

    @cached_property
    def guarded(self) -> Mask:
        """The nodes whose reservations matter. Other pods find room if theirs is taken."""
        return self._packing.awaiting_awkward_pods()

    def catch_up(self) -> bool:
        """Allows for other goals' moves, before any of its own. False if it must be made anew."""
        sim, packing = self.sim, self._packing
        if self.displaced or not sim.to_free[self.order].all():
            return False
        if (self._empty() & ~self._empty_then).any():
            return False  # the ceiling and the pool's minimum counted on that node
        for node in self.order:
            if needs_no_move(sim, node) and self._obstacle(node):
                return False  # a cap may have been reached, which no later check of it would see
            if not self._tenants_then[node].issuperset(sim.state.residents[node]):
                return False
        gone = [pod for pod in packing.targets if pod not in sim.reservations]
        return packing.mend(*self._room(), gone)

    def tenants(self, node: int) -> list[Pod]:
        pods, named = self.sim.tenants(node), self._settings.resources
        return [pod for pod in pods if any(map(pod.requests.get, named))] if named else pods

    def stays_for_autoscaler(self, pod: Pod) -> bool:
        return self.whole_nodes and is_handed_over(self.sim, pod)

    def clear(self, pod: Pod, *, displaced: bool = False) -> tuple[Mover, Eligibility] | Blocked:
        """The first profile that lets it go. A `displaced` pod leaves a node that is kept."""
        node, blocked = self.sim.node_of(pod), _OUT_OF_SCOPE
        for mover in self._movers:
            if (displaced or self._underused[mover][node]) and mover.gate.reach.covers(pod):
                if isinstance(result := mover.gate.ever(pod), Eligibility):
                    return mover, result
                blocked = result
        return blocked

    def blockers(self, node: int) -> list[Obstacle]:
        """Its pods that may not move; first those for which that will not pass by itself."""
        arrivals, tenants = self.sim.progress.arrivals, self.tenants(node)
        # Those that this run has brought could move a moment ago, so they are asked about last.
        for arrived in (False, True):
            found = ((p, self.clear(p)) for p in tenants if (p.uid in arrivals) is arrived)
            if blockers := [Obstacle(pod, why) for pod, why in found if isinstance(why, Blocked)]:
                break
        return sorted(blockers, key=lambda one: one.why.reason.passes)

    def could_go(self, node: int) -> bool:
        """Whether, by sums alone, it could be freed if all its pods were free to move."""
        return self._packing.has_room_for(node)

    def why_it_stays(self, node: int) -> Obstacle:
        sim, held = self.sim, self.obstacle(node)
        if held:
            return held
        obstacle = self._packing.obstacle(node)
        if obstacle is Shortage.MINIMUM:
            pool = sim.facts.pool_of[node]
            group = next(g for g in pool.groups if sim.table.names[node] in g.nodes)
            detail = f"group {group.name} of pool {pool.name} keeps at least {group.minimum}"
            return Obstacle(None, Blocked(Reason.POOL_MINIMUM, detail))
        if isinstance(obstacle, PackingPod) and obstacle.home == node:
            detail = "no node that stays both has room for it and keeps its replicas apart"
            return Obstacle(obstacle.pod, Blocked(Reason.NO_FIT, detail))
        if isinstance(obstacle, PackingPod):
            return Obstacle(
                None, Blocked(Reason.NO_ROOM, "it takes in pods from the nodes being freed")
            )
        detail = f"the nodes that its pods can use would be over {self._settings.ceiling:g}% full"
        return Obstacle(None, Blocked(Reason.NO_ROOM, detail))

    def _choose(self, only: list[int] | None) -> list[int]:
        """Begun nodes first. A run keeps to its choice until all of it is done."""
        sim, packing = self.sim, self._packing
        open_to_us = np.logical_or.reduce(list(self._underused.values()))
        open_to_us &= self.problem.kept & sim.facts.in_mode[Mode.PACK]
        self._resume()
        first = dict.fromkeys(packing.freed)
        if not self.resumed and not self._trouble:
            candidates = open_to_us.nonzero()[0].tolist() if only is None else only
            nodes = [n for n in candidates if n not in first]
            # A node that the caps let no run finish is begun only if it takes no other's place.
            slow = [n for n in nodes if self._movers[0].gate.outlasts_a_run(self.tenants(n))]
            packing.choose([n for n in nodes if n not in slow], sim.occupants)
            slow = [n for n in slow if sim.table.names[n] not in sim.progress.reached]
            packing.free_in_turn(sorted(slow, key=sim.occupants.item))
        rest = [node for node in packing.freed if node not in first]
        prices = np.maximum(self.problem.prices, 1e-9)
        return [*first, *sorted(rest, key=lambda n: (sim.occupants[n] / prices[n], n))]

    def _resume(self) -> None:
        sim, progress, index = self.sim, self.sim.progress, self.sim.table.index
        chosen = dict.fromkeys(index[name] for name in progress.to_free if name in index)
        begun = sorted(sim.draining.nonzero()[0].tolist(), key=lambda n: (sim.occupants[n], n))
        self._packing.free_in_turn(
            [node for node in dict.fromkeys([*begun, *chosen]) if self.tenants(node)],
            lambda pod: index.get(progress.reservations.get(pod.uid, "")),
        )
        self.resumed = any(n in chosen and not is_emptied(sim, n) for n in self._packing.freed)

    def _obstacle(self, node: int) -> Obstacle | None:
        sim, pool = self.sim, self.sim.facts.pool_of[node]
        if sim.draining[node] and needs_no_move(sim, node):
            return None
        if pool.mode is not Mode.PACK:
            least = all(len(group.nodes) <= group.minimum for group in pool.groups)
            reason = Reason.POOL_MINIMUM if least and pool.groups else Reason.POOL_MODE
            return Obstacle(
                None, Blocked(reason, f"pool {pool.name} is in {pool.mode} mode: {pool.why}")
            )
        if backoff := sim.facts.backoffs[Subject.POOL].get(pool.name):
            detail = f"{backoff.why}; packing resumes at {backoff.until:%F %H:%M} UTC"
            return Obstacle(None, Blocked(Reason.BACKOFF, detail))
        if self._trouble:
            return Obstacle(None, Blocked(Reason.PAUSED, self._trouble))
        if blocked := self._left_out(node):
            return Obstacle(None, blocked)
        if node in self.failed:
            return self.failed[node]
        pods = self.tenants(node)
        if blockers := self.blockers(node):
            return blockers[0]
        # A hand-over is no move of ours, but is not begun once a cap is reached.
        moving = [pod for pod in pods if not self.stays_for_autoscaler(pod)]
        if blocked := self._movers[0].gate.cannot_begin(moving or pods[:1]):
            return Obstacle(None, blocked)
        if self.whole_nodes:
            going = [sim.state.vector(p.requests) for p in moving]
            left = sim.state.staying[:, node] - np.add.reduce(going, dtype=np.int64)
            amounts: Amounts = dict(zip(sim.state.resources, left.tolist(), strict=True))
            if why := node_blocker(sim.table.nodes[node], amounts):
                return Obstacle(None, Blocked(Reason.AUTOSCALER, why))
        return None

    def _left_out(self, node: int) -> Blocked | None:
        """Why no profile takes it for a node to free."""
        sim, pool = self.sim, self.sim.facts.pool_of[node]
        if any(nodes[node] for nodes in self._underused.values()):
            return None
        if pool.paused:
            return Blocked(Reason.PAUSED, f"pool {pool.name} is paused: {pool.paused}")
        if backoff := sim.facts.backoffs[Subject.NODE].get(sim.table.names[node]):
            return Blocked(Reason.BACKOFF, backoff.why)
        agreed = sim.facts.request.agreed
        if agreed and sim.table.names[node] not in agreed.nodes:
            return Blocked(Reason.NOT_AGREED, "the plan that was confirmed does not free it")
        if not sim.facts.usable[node]:
            return Blocked(Reason.PAUSED, "it is cordoned, virtual or not Ready")
        detail = "the scope, goals.consolidate.below or moreThanNodes leaves it out"
        return Blocked(Reason.OUT_OF_SCOPE, detail)

    def _find_underused(self, mover: Mover) -> Mask:
        sim, settings = self.sim, mover.gate.profile.goals.consolidate
        nodes = mover.gate.reach.sources & sim.facts.usable
        if sim.facts.request.agreed and self.whole_nodes:
            nodes = nodes & sim.table.named(sim.facts.request.agreed.nodes)
        if settings.below:
            gauge = Gauge(sim.state, sorted(settings.below))
            limits = np.array([settings.below[resource] for resource in gauge.resources])
            nodes = nodes & (gauge.shares() <= limits[:, None]).all(axis=0)
        if np.count_nonzero(nodes) <= settings.more_than_nodes and not sim.progress.to_free:
            nodes = sim.table.nowhere
        return nodes | (sim.draining & mover.gate.reach.sources)

    def _find_trouble(self) -> str:
        sim = self.sim
        for pool in sim.facts.pools:
            if pool.scaling_up:
                return f"the autoscaler is adding nodes to pool {pool.name}"
        # Where no node can be added, to empty one can only help a waiting pod.
        grows = self.whole_nodes and any(pool.may_grow for pool in sim.facts.pools)
        for pod in sim.state.pending if grows else ():
            recent = sim.facts.now - pod.created < _WAITING_COUNTS_FOR
            if recent and pod.unschedulable and not pod.tied_to_node:
                return f"pod {pod.namespace}/{pod.name} is waiting for room"
        return ""

    def _room(self) -> tuple[Ints, Floats]:
        """By node: what is free, and what is left under the ceiling."""
        state = self.sim.state
        free = state.allocatable - state.staying
        slack = np.maximum(free, 0).astype(np.float64)
        slack[:2] = state.allocatable[:2] * (self._settings.ceiling / 100) - state.staying_scored
        return free, slack

    def _empty(self) -> Mask:
        sim, state = self.sim, self.sim.state
        in_use = sim.occupants > 0
        if rows := [state.row[name] for name in self._settings.resources if name in state.row]:
            in_use = state.staying[rows].sum(axis=0) > 0
        return ~in_use & ~sim.facts.in_mode[Mode.SPREAD]

    def _problem(self, empty: Mask) -> PackingProblem:
        sim, state, table = self.sim, self.sim.state, self.sim.table
        groups = np.zeros(table.count, np.int64)
        pools = {pool.name: table.named(pool.nodes) for pool in sim.facts.pools}
        spare = [0]  # group 0 is for the nodes that no autoscaler would remove
        for pool in sim.facts.pools:
            for group in pool.groups:
                members = table.named(group.nodes)
                groups[members] = len(spare)
                going = int((members & empty).sum())
                spare.append(len(group.nodes) - (group.minimum + going) * self.whole_nodes)
        (free, slack), weak = self._room(), self._weak
        return PackingProblem(
            capacity=state.allocatable,
            free=free,
            slack=slack,
            kept=sim.facts.usable & ~empty & ~sim.draining,
            prices=sim.facts.prices,
            zones=table.topology(ZONE).domain,
            spot=sim.facts.spot_nodes,
            pools=[pools[pool.name] for pool in sim.facts.pool_of],
            groups=groups,
            spare_nodes=np.array(spare, np.int64),
            pods=cache(lambda node: weak._items.of_node(weak.tenants(node))),
            loads=((state.staying_scored - sim.tied_load) * self.whole_nodes).T.tolist(),
            usable=cache(lambda node: weak._items.usable_by_first(weak.tenants(node))),
            pinned=lambda node: weak.obstacle(node) is not None,
            may_move=lambda pod: not isinstance(weak.clear(pod, displaced=True), Blocked),
            is_easy_to_reach=self.placer.reaches_easily,
        )
