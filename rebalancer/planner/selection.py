"""Which nodes to free and where their pods' room is booked, or what holds each that stays."""

import weakref
from collections.abc import Callable
from datetime import timedelta
from functools import cache
from typing import cast

import numpy as np

from rebalancer.autoscaler.drain import node_blocker
from rebalancer.cluster.memory import Subject
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import ZONE
from rebalancer.cluster.quantities import Amounts
from rebalancer.planner.fleet import Fleet, Item
from rebalancer.planner.handover import is_emptied, is_handed_over
from rebalancer.planner.items import Items
from rebalancer.planner.load import Gauge
from rebalancer.planner.mover import Mover, Permit
from rebalancer.planner.packing import Packing
from rebalancer.planner.protections import was_packed
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.policy.schema import Mode
from rebalancer.scheduler.nodes import Mask

Holder = tuple[Pod | None, Blocked]  # what keeps a node in use
_WAITING_COUNTS_FOR = timedelta(minutes=15)  # a pod that has waited longer is not waiting for room


class Selection:
    """`movers` are the consolidation goals of the profiles. The first sets the ceiling."""

    def __init__(
        self, movers: list[Mover], failed: dict[int, Holder], only: int | None, horizon: float
    ) -> None:
        """Of a choice that is resumed, about `horizon` pods beyond the begun nodes' are checked."""
        self._movers, self._failed = movers, failed
        self.board = movers[0].board
        self._settings = movers[0].profile.goals.consolidate
        self.whole_nodes = not self._settings.resources
        self._underused = {mover: self._find_underused(mover) for mover in movers}
        self._trouble = self._find_trouble()
        self._items = Items(movers, hands_over=self.whole_nodes)
        # No cycles: a selection is large, and must go as soon as the next one replaces it.
        self._weak = weak = cast("Selection", weakref.proxy(self))
        self.holder: Callable[[int], Holder | None] = cache(lambda node: weak._holder(node))
        self.fleet = self._fleet()
        self._packing = Packing(self.fleet)
        self.resumed = False  # it is the choice that this run has begun on
        self.unchecked: dict[int, dict[Pod, int]] = {}  # nodes taken on trust, with their bookings
        self.order = self._choose(only, horizon)

    @property
    def bookings(self) -> dict[Pod, int]:
        carried = {pod: at for pods in self.unchecked.values() for pod, at in pods.items()}
        return carried | self._packing.targets

    def tenants(self, node: int) -> list[Pod]:
        pods, named = self.board.tenants(node), self._settings.resources
        return [pod for pod in pods if any(map(pod.requests.get, named))] if named else pods

    def allowed(self, node: int) -> dict[Pod, Mask]:
        """Its pods when it was chosen, each with the nodes that it may be sent to."""
        return {item.pod: item.allowed for item in self.fleet.items(node)}

    def stays_for_autoscaler(self, pod: Pod) -> bool:
        return self.whole_nodes and is_handed_over(self.board, pod)

    def clear(self, pod: Pod) -> tuple[Mover, Permit] | Blocked:
        """The first profile that lets it go."""
        node = self.board.node_of(pod)
        blocked = Blocked(Reason.OUT_OF_SCOPE, "it is outside the scope")
        for mover in self._movers:
            if self._underused[mover][node] and mover.reach.covers(pod):
                if isinstance(result := mover.clear(pod), Permit):
                    return mover, result
                blocked = result
        return blocked

    def why_it_stays(self, node: int) -> Holder:
        board, held = self.board, self.holder(node)
        if held and not (held[0] and held[0].uid in board.progress.arrivals):
            return held
        obstacle = self._packing.obstacle(node)
        if obstacle == "minimum":
            pool = board.pool_of[node]
            group = next(g for g in pool.groups if board.table.names[node] in g.nodes)
            detail = f"group {group.name} of pool {pool.name} keeps at least {group.minimum}"
            return None, Blocked(Reason.POOL_MINIMUM, detail)
        if isinstance(obstacle, Item) and obstacle.home == node:
            detail = "no node that stays both has room for it and keeps its replicas apart"
            return obstacle.pod, Blocked(Reason.NO_FIT, detail)
        if isinstance(obstacle, Item) or (held and obstacle != "ceiling"):
            return None, Blocked(Reason.NO_ROOM, "it takes in pods from the nodes being freed")
        detail = f"the nodes that its pods can use would be over {self._settings.ceiling:g}% full"
        return None, Blocked(Reason.NO_ROOM, detail)

    def _choose(self, only: int | None, horizon: float) -> list[int]:
        """Begun nodes first. A run keeps to its choice until all of it is done."""
        board, packing = self.board, self._packing
        open_to_us = np.logical_or.reduce(list(self._underused.values()))
        open_to_us &= self.fleet.kept & board.in_mode[Mode.PACK]
        self._resume(open_to_us, horizon)
        first = dict.fromkeys([*packing.freed, *self.unchecked])
        if not self.resumed and not self._trouble:
            candidates = open_to_us.nonzero()[0].tolist() if only is None else [only]
            nodes = [n for n in candidates if n not in first]
            packing.choose(nodes, board.occupants, set(filter(self._was_packed_onto, nodes)))
        rest = [node for node in packing.freed if node not in first]
        prices = np.maximum(self.fleet.prices, 1e-9)
        return [*first, *sorted(rest, key=lambda n: (board.occupants[n] / prices[n], n))]

    def _resume(self, open_to_us: Mask, horizon: float) -> None:
        board, packing, progress = self.board, self._packing, self.board.progress
        index = board.table.index
        chosen = dict.fromkeys(index[name] for name in progress.doomed if name in index)
        begun = sorted(board.held.nonzero()[0].tolist(), key=lambda n: (board.occupants[n], n))
        under_way = [n for n in dict.fromkeys([*begun, *chosen]) if self.tenants(n)]
        ahead = np.cumsum((board.occupants * ~board.held)[under_way])
        count = int(np.count_nonzero(ahead <= horizon)) + 1
        next_up, later = under_way[:count], under_way[count:]

        def hint(pod: Pod) -> int | None:
            return index.get(progress.bookings.get(pod.uid, ""))

        def goes_on() -> bool:
            return any(node in chosen and not is_emptied(board, node) for node in packing.freed)

        if later:
            packing.free_in_turn(next_up, hint, later)
            pods = {node: self.tenants(node) for node in later}
            load = sum(board.state.footprint(pod)[-2:] for on in pods.values() for pod in on)
            if goes_on() and open_to_us[later].all() and packing.could_spare(later, load):
                self.unchecked = {
                    node: {pod: at for pod in on if (at := hint(pod)) is not None}
                    for node, on in pods.items()
                }
        if not self.unchecked:
            packing.free_in_turn(later or next_up, hint)
        self.resumed = goes_on()

    def _was_packed_onto(self, node: int) -> bool:
        board = self.board
        if board.table.names[node] not in board.progress.reached:
            return False
        return any(was_packed(board, pod) for pod in self.tenants(node))

    def _holder(self, node: int) -> Holder | None:
        board, pool = self.board, self.board.pool_of[node]
        if board.held[node] and is_emptied(board, node):
            return None
        if pool.mode is not Mode.PACK:
            least = all(len(group.nodes) <= group.minimum for group in pool.groups)
            reason = Reason.POOL_MINIMUM if least and pool.groups else Reason.POOL_MODE
            return None, Blocked(reason, f"pool {pool.name} is in {pool.mode} mode: {pool.why}")
        if backoff := board.backoffs[Subject.POOL].get(pool.name):
            detail = f"{backoff.why}; packing resumes at {backoff.until:%F %H:%M} UTC"
            return None, Blocked(Reason.BACKOFF, detail)
        if self._trouble:
            return None, Blocked(Reason.PAUSED, self._trouble)
        if blocked := self._left_out(node):
            return None, blocked
        if node in self._failed:
            return self._failed[node]
        pods = self.tenants(node)
        for pod in sorted(pods, key=lambda pod: pod.uid in board.progress.arrivals):
            if isinstance(cleared := self.clear(pod), Blocked):
                return pod, cleared
        # A hand-over is no move of ours, but is not begun once a cap is reached.
        moving = [pod for pod in pods if not self.stays_for_autoscaler(pod)] or pods[:1]
        first = self._movers[0]
        if blocked := first.limiter.exceeded(moving, first.goal, first.settings.max_per_node):
            return None, blocked
        if self.whole_nodes:
            left = board.state.staying[:, node] - sum(
                board.state.vector(pod.requests)
                for pod in pods
                if not self.stays_for_autoscaler(pod)
            )
            amounts: Amounts = dict(zip(board.state.resources, left.tolist(), strict=True))
            if why := node_blocker(board.table.nodes[node], amounts):
                return None, Blocked(Reason.AUTOSCALER, why)
        return None

    def _left_out(self, node: int) -> Blocked | None:
        """Why no profile takes it for a node to free."""
        board, pool = self.board, self.board.pool_of[node]
        if any(nodes[node] for nodes in self._underused.values()):
            return None
        if pool.paused:
            return Blocked(Reason.PAUSED, f"pool {pool.name} is paused: {pool.paused}")
        if backoff := board.backoffs[Subject.NODE].get(board.table.names[node]):
            return Blocked(Reason.BACKOFF, backoff.why)
        agreed = board.request.agreed
        if agreed and board.table.names[node] not in agreed.nodes:
            return Blocked(Reason.NOT_AGREED, "the plan that was confirmed does not free it")
        if not board.usable[node]:
            return Blocked(Reason.PAUSED, "it is cordoned, virtual or not Ready")
        detail = "the scope, goals.consolidate.below or moreThanNodes leaves it out"
        return Blocked(Reason.OUT_OF_SCOPE, detail)

    def _find_underused(self, mover: Mover) -> Mask:
        board, settings = self.board, mover.profile.goals.consolidate
        nodes = mover.reach.sources & board.usable
        if board.request.agreed and self.whole_nodes:
            nodes = nodes & board.table.named(board.request.agreed.nodes)
        if settings.below:
            gauge = Gauge(board.state, sorted(settings.below))
            limits = np.array([settings.below[resource] for resource in gauge.resources])
            nodes = nodes & (gauge.shares() <= limits[:, None]).all(axis=0)
        if np.count_nonzero(nodes) <= settings.more_than_nodes and not board.progress.doomed:
            nodes = board.table.nowhere
        return nodes | (board.held & mover.reach.sources)

    def _find_trouble(self) -> str:
        board = self.board
        for pool in board.pools:
            if pool.scaling_up:
                return f"the autoscaler is adding nodes to pool {pool.name}"
        for pod in board.state.pending:
            recent = board.now - pod.created < _WAITING_COUNTS_FOR
            if recent and pod.unschedulable and not pod.tied_to_node:
                return f"pod {pod.namespace}/{pod.name} is waiting for room"
        return ""

    def _fleet(self) -> Fleet:
        board, state, table = self.board, self.board.state, self.board.table
        in_use = board.occupants > 0
        if rows := [state.row[name] for name in self._settings.resources if name in state.row]:
            in_use = state.staying[rows].sum(axis=0) > 0
        empty = ~in_use & ~board.in_mode[Mode.SPREAD]
        groups = np.zeros(table.count, np.int64)
        pools = {pool.name: table.named(pool.nodes) for pool in board.pools}
        spare = [0]  # group 0 is for the nodes that no autoscaler would remove
        for pool in board.pools:
            for group in pool.groups:
                members = table.named(group.nodes)
                groups[members] = len(spare)
                going = int((members & empty).sum())
                spare.append(len(group.nodes) - (group.minimum + going) * self.whole_nodes)
        free = state.allocatable - state.staying
        slack = np.maximum(free, 0).astype(np.float64)
        slack[:2] = state.allocatable[:2] * (self._settings.ceiling / 100) - state.staying_scored
        weak = self._weak
        return Fleet(
            capacity=state.allocatable,
            free=free,
            slack=slack,
            kept=board.usable & ~empty & ~board.held,
            prices=board.prices,
            zones=table.topology(ZONE).domain,
            pools=[pools[pool.name] for pool in board.pool_of],
            groups=groups,
            spare_nodes=np.array(spare, np.int64),
            items=cache(lambda node: [weak._items.of(pod) for pod in weak.tenants(node)]),
            pinned=lambda node: weak.holder(node) is not None,
            is_well_sampled=board.scheduler.sees_evenly,
        )
