"""Level 5: even load, by the fewest moves."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import CPU, MEMORY
from rebalancer.cluster.usage import QUERY
from rebalancer.planner.board import Board
from rebalancer.planner.faults import is_lasting
from rebalancer.planner.goals.bands import AroundMean, Band, BetweenThresholds
from rebalancer.planner.goals.relief import Relief
from rebalancer.planner.goals.spells import Spells
from rebalancer.planner.landing import SAMPLED, Proposal
from rebalancer.planner.load import Gauge
from rebalancer.planner.methods import LATER
from rebalancer.planner.mover import Mover, Permit
from rebalancer.planner.pursuit import Pursuit
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.standing import Standing
from rebalancer.policy.schema import Balance, Goal, Mode
from rebalancer.scheduler.nodes import Floats, Ints, Mask

_NEARLY_AS_GOOD = 0.85  # of the best gain: take it rather than wait a wave for the best pod
_REFUSALS_A_NODE = 5
# Where the scheduler samples nodes, what fails for the best moves fails for the rest.
_TRIES_A_NODE, _NODES_IN_VAIN = 3, 25


@dataclass(slots=True)
class _Group:
    name: str
    nodes: Mask
    relief: Relief
    settings: Balance


class EvenLoad(Pursuit):
    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        board = self.board
        self._settings = settings = mover.profile.goals.balance
        self._by_usage = settings.source != "requests"
        named = {"requests": [], "metrics": [CPU, MEMORY], "prometheus": [QUERY]}[settings.source]
        if settings.thresholds and settings.source != "prometheus":
            named = sorted(settings.thresholds.high)
        self._gauge = Gauge(board.state, named, board.readings if self._by_usage else None)
        self.spells = Spells(board)
        # By node: the most that a move off it may buy, and the pods that cannot make one.
        self._promise = np.full(board.table.count, np.inf)
        self._refused: dict[int, dict[Pod, Blocked]] = {}
        self._in_vain = 0  # sources in a row whose pods the scheduler might send nowhere good
        self._awaited = 0.0  # the best gain that has to wait for the next wave
        # To reverse a move of this run wastes it, so that comes last, and only for a wide gap.
        self._may_undo = self._held_back = False
        self._spread = nodes = board.in_mode[Mode.SPREAD] & board.usable & mover.reach.sources
        self._unread = nodes & self._by_usage
        if board.readings:
            self._unread &= np.isnan(self._gauge.loads())
        self._groups = self._find_groups(nodes & ~self._unread) if self._gauge.resources else []

    def reset(self) -> None:
        super().reset()
        self._promise[:] = np.inf
        self._refused = {}

    def moves(self) -> Iterator[Proposal]:
        for name in self.board.table.names_of(self._unread):
            problem = f"the node has no fresh reading from {self._settings.source}"
            detail = "it neither gives nor takes pods until it has one"
            self.refuse(name, problem, Blocked(Reason.NO_READING, detail))
        for group in self._groups:
            yield from self._even_out(group)
        if self._held_back and not (self.board.flight.count or self.deferred):
            self._may_undo, self._held_back = True, False
            self.reset()
            yield from self.moves()

    def _even_out(self, group: _Group) -> Iterator[Proposal]:
        """Always the move that buys most. Gains only shrink, so an old one bounds the present."""
        board, thresholds = self.board, self._settings.thresholds
        forced = board.onto is not None and (board.onto & group.nodes).any()
        waiting = board.table.nowhere.copy()
        self._in_vain, self._awaited = 0, 0.0
        while True:
            shares = self._gauge.shares()
            band: Band = (
                BetweenThresholds(thresholds, self._gauge.resources, shares, group.nodes)
                if thresholds
                else AroundMean(group.settings, shares, group.nodes)
            )
            if self._by_usage and band.uneven:
                self.spells.note(board.table.names_of(band.hot))
            if not (band.uneven or forced or group.name in board.progress.evening):
                return
            sources = (band.hot if self._by_usage else band.sources) & ~waiting
            promise = np.where(sources, self._promise, 0)
            outcome: Proposal | Blocked | None = None
            while not isinstance(outcome, Proposal):
                source = int(promise.argmax())
                if promise[source] <= self._awaited * _NEARLY_AS_GOOD:
                    self._explain_cold(band, group)
                    return
                if self._in_vain >= _NODES_IN_VAIN:
                    for node in (band.hot & (promise > 0)).nonzero()[0].tolist():
                        self._explain(node, band, group)
                    self._explain_cold(band, group)
                    return
                promise[source] = 0
                outcome = self._relieve(source, group, band, shares, float(promise.max()))
                if outcome is LATER:
                    waiting[source] = self.deferred = True
                else:
                    promise[source] = self._promise[source]
            board.progress.evening.add(group.name)
            self._in_vain = 0
            yield outcome

    def _find_groups(self, nodes: Mask) -> list[_Group]:
        """Nodes that pods can pass between freely: those of one pool with the same taints."""
        board, table = self.board, self.board.table
        targets = self.mover.reach.targets
        as_one = False
        if board.onto is not None:
            targets = targets & board.onto
            pools = {board.pool_of[node].name for node in board.onto.nonzero()[0]}
            # A new pool has no load of its own to even out, so it takes from the others.
            as_one = all(
                board.onto[table.named(p.nodes)].all() for p in board.pools if p.name in pools
            )
        members: dict[str, list[str]] = {}
        for number in nodes.nonzero()[0].tolist():
            node, key = table.nodes[number], self.mover.profile.name
            hard = [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]
            if not self._settings.thresholds:
                key += f"/{'' if as_one else board.pool_of[number].name}/{sorted(map(str, hard))}"
            if all(map(is_lasting, hard)):  # else it is not taking pods yet
                members.setdefault(key, []).append(node.name)
        masks = {key: table.named(names) for key, names in members.items() if len(names) > 1}
        measured = self._settings.source == "metrics"
        scaled, groups = _pods_under_hpas(board), []
        for key, mask in masks.items():
            # HPAs open and close small gaps all day, so among their pods it takes a wider one.
            share = int(scaled[mask].sum()) / max(1, int(board.occupants[mask].sum()))
            settings = replace(self._settings, start=self._settings.start * (1 + share / 2))
            relief = Relief(board, self._gauge, mask & targets, measured=measured)
            groups.append(_Group(key, mask, relief, settings))
        return groups

    def _relieve(
        self, source: int, group: _Group, band: Band, shares: Floats, rival: float
    ) -> Proposal | Blocked | None:
        """A move, `LATER`, or None once the node's promise is down to what it can keep."""
        if blocked := self._closed(source):
            self._promise[source] = 0
            if band.hot[source]:
                self.refuse(self.board.table.names[source], band.problem(source), blocked)
            return None
        refused, waits = self._refused.setdefault(source, {}), False
        arrived = self.board.progress.reached.get(self.board.table.names[source])
        for pod, gain in group.relief.ranked(source, band, shares):
            if pod in refused:
                continue
            if arrived and self.board.workloads.of(pod).id in arrived and not self._undoes(band):
                continue
            if not waits:
                self._promise[source] = gain
            if gain < max(rival, self._awaited) * _NEARLY_AS_GOOD:
                return LATER if waits else None
            result: Permit | Proposal | Blocked = self.mover.permit(pod)
            if isinstance(result, Permit):
                result = self._place(result, group, band, shares)
            if isinstance(result, Proposal):
                return result
            if result is LATER:
                waits, self._awaited = True, max(self._awaited, gain)
                continue
            refused[pod] = result
            missed = sum(blocked.reason is Reason.BAD_LANDING for blocked in refused.values())
            if group.relief.sampled and missed >= _TRIES_A_NODE:
                self._in_vain += 1
                break
        if waits:
            return LATER
        self._promise[source] = 0
        if band.hot[source]:
            self._explain(source, band, group)
        return None

    def _undoes(self, band: Band) -> bool:
        self._held_back |= band.uneven and not self._may_undo
        return band.uneven and self._may_undo

    def _closed(self, source: int) -> Blocked | None:
        """Why no pod at all may leave the node now."""
        board, mover, name = self.board, self.mover, self.board.table.names[source]
        if self._by_usage and (blocked := self.spells.too_brief(name)):
            return blocked
        guessed = self._settings.source == "prometheus" and self._settings.max_per_node is None
        if guessed and board.progress.moves[Goal.BALANCE, name]:
            return Blocked(Reason.LIMIT, "a query does not say what one pod weighs: one move a run")
        return mover.closed or mover.limiter.spent()

    def _explain(self, source: int, band: Band, group: _Group) -> None:
        """Names a pod for each of a few workloads that would have helped."""
        board, problem = self.board, band.problem(source)
        examples: dict[object, tuple[Pod, Blocked]] = {}
        for pod, blocked in self._refused.get(source, {}).items():
            if blocked.reason is not Reason.OUT_OF_SCOPE:
                examples.setdefault(board.workloads.of(pod), (pod, blocked))
        for pod, blocked in list(examples.values())[:_REFUSALS_A_NODE]:
            self.refuse(pod, problem, blocked)
        if not examples:
            detail = "each of its pods is out of scope, or would leave another node as full"
            blocked = Blocked(Reason.NO_GAIN, detail)
            if group.relief.sampled:
                blocked = Blocked(Reason.BAD_LANDING, f"{SAMPLED}, and may see no cool one")
            self.refuse(board.table.names[source], problem, blocked)

    def _explain_cold(self, band: Band, group: _Group) -> None:
        """Where no node is hot enough to carry the reason, the nodes that stay empty do."""
        if band.hot.any() or self.deferred or self._by_usage:
            return
        tried = (pods for source, pods in self._refused.items() if group.nodes[source])
        found = [blocked for pods in tried for blocked in pods.values()]
        blocked = self.mover.closed or self.mover.limiter.spent()
        if not blocked and found:
            usual = Counter(one.reason for one in found).most_common(1)[0][0]
            example = next(one for one in found if one.reason is usual)
            blocked = Blocked(usual, f"the pods that could fill it stay; of one, {example.detail}")
        blocked = blocked or Blocked(Reason.NO_GAIN, "no pod's move would make the load more even")
        for node in band.cold.nonzero()[0].tolist():
            self.refuse(self.board.table.names[node], band.problem(node), blocked)

    def _place(
        self, permit: Permit, group: _Group, band: Band, shares: Floats
    ) -> Proposal | Blocked:
        board, standing = self.board, Standing(self.board, permit.case.pod)
        source = standing.source
        change = self._gauge.weights([standing.pod]) * self._gauge.scale
        relieved = band.measure(shares[:, source, None] - change[:, source, None])
        gains = band.gain(source, relieved, band.level, band.measure(shares + change))
        wanted = (gains > 0) & self.mover.targets(standing)
        # On a large cluster the other pools are too many to steer off: a cool node there will do.
        large = board.scheduler.samples and (wanted & group.nodes).any()
        wanted &= self._spread if large else group.nodes
        left = board.table.named(board.progress.left.get(standing.workload.id, ()))
        if (wanted & left).any() and not self._undoes(band):
            wanted &= ~left
        if not wanted.any():
            return Blocked(Reason.NO_GAIN, "each node that would help is worse for its other rules")

        def ideal(good: Mask) -> Mask:
            good = good & group.nodes if (good & group.nodes).any() else good
            best: Mask = good & (gains >= gains[good].max() * _NEARLY_AS_GOOD)
            return best

        return self.mover.place(permit, standing, wanted, band.problem(source), ideal)


def _pods_under_hpas(board: Board) -> Ints:
    """By node: how many pods an HPA may add to or take from."""
    scaled = {
        (hpa.namespace, hpa.spec.scale_target_ref.kind, hpa.spec.scale_target_ref.name)
        for hpa in board.snapshot.hpas.values()
        if hpa.spec.min_replicas < hpa.spec.max_replicas
    }
    pods = [
        pod
        for workload in (board.workloads.all if scaled else ())
        if (workload.namespace, workload.kind, workload.name) in scaled
        for pod in workload.pods
    ]
    return np.bincount(board.table.homes(pods), minlength=board.table.count)
