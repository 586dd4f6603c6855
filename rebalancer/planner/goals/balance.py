"""Level 5: even load, by the fewest moves."""

from collections.abc import Iterator
from datetime import timedelta

import numpy as np

from rebalancer.cluster.memory import HotSpell
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import CPU, MEMORY
from rebalancer.cluster.usage import QUERY
from rebalancer.planner.faults import is_lasting
from rebalancer.planner.goals.bands import AroundMean, Band, BetweenThresholds
from rebalancer.planner.load import Gauge
from rebalancer.planner.methods import LATER
from rebalancer.planner.mover import Mover, Permit, Proposal
from rebalancer.planner.pursuit import Pursuit, disruption
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.standing import Standing
from rebalancer.policy.schema import Goal, Mode
from rebalancer.scheduler.nodes import Floats, Mask

_NEARLY_AS_GOOD = 0.85  # of the best gain: take it rather than wait a wave for the best pod
_UNDOING = 0.01
_NEGLIGIBLE = 0.1  # of what the average pod on a node would relieve it by
_IDEAL = 0.5
_REFUSALS_A_NODE = 5
# Where the scheduler samples nodes, what fails for the hottest fails for the rest.
_TRIES_A_NODE, _NODES_IN_VAIN = 4, 25
_LONGEST_GAP = timedelta(hours=2)  # between readings of one hot spell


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
        # By node: the most that a move off it may buy, and the pods that cannot make one.
        self._promise = np.full(board.table.count, np.inf)
        self._refused: dict[int, dict[Pod, Blocked]] = {}
        self._unlucky = 0  # sources in a row whose pods the scheduler might not send anywhere good
        self._awaited = 0.0  # the best gain that has to wait for the next wave
        self.hot: dict[str, HotSpell] = {}
        self._groups = self._find_groups()

    def reset(self) -> None:
        super().reset()
        self._promise[:] = np.inf
        self._refused = {}

    def moves(self) -> Iterator[Proposal]:
        if self._by_usage:
            self._note_unread()
        for name, nodes in self._groups.items():
            yield from self._even_out(name, nodes)

    def _even_out(self, name: str, nodes: Mask) -> Iterator[Proposal]:
        """Always the move that buys most. Gains only shrink, so an old one bounds the present."""
        board = self.board
        forced = board.onto is not None and (board.onto & nodes).any()
        waiting = board.table.nowhere.copy()
        self._unlucky, self._awaited = 0, 0.0
        while True:
            shares = self._gauge.shares()
            band = self._band(shares, nodes)
            if self._by_usage:
                self._note_spells(band)
            if not (band.uneven or forced or name in board.progress.evening):
                return
            sources = (band.hot if self._by_usage else band.sources) & ~waiting
            promise = np.where(sources, self._promise, 0)
            proposal = None
            while not proposal:
                source = int(promise.argmax())
                if promise[source] <= self._awaited * _NEARLY_AS_GOOD:
                    return
                if self._unlucky >= _NODES_IN_VAIN:
                    return self._give_up(band, promise > 0)
                promise[source] = 0
                outcome = self._relieve(source, band, shares, nodes, float(promise.max()))
                if isinstance(outcome, Proposal):
                    proposal = outcome
                elif outcome is LATER:
                    waiting[source] = self.deferred = True
                else:
                    promise[source] = self._promise[source]
            board.progress.evening.add(name)
            self._unlucky = 0
            yield proposal

    def _find_groups(self) -> dict[str, Mask]:
        """Nodes that pods can pass between freely: those of one pool with the same taints."""
        board, table = self.board, self.board.table
        nodes = board.in_mode[Mode.SPREAD] & board.usable & self.mover.reach.sources
        if self._by_usage:
            nodes &= ~np.isnan(self._gauge.loads()) if board.readings else False
        whole_pools = board.onto is not None and all(
            board.onto[table.index[name]]
            for node in board.onto.nonzero()[0]
            for name in board.pool_of[node].nodes
        )
        members: dict[str, list[str]] = {}
        for number in nodes.nonzero()[0].tolist():
            node, key = table.nodes[number], self.mover.profile.name
            hard = sorted(str(t) for t in node.spec.taints if t.effect != "PreferNoSchedule")
            if not all(is_lasting(t) for t in node.spec.taints if t.effect != "PreferNoSchedule"):
                continue  # it is not taking pods yet
            if not (self._settings.thresholds or whole_pools):
                key += f"/{board.pool_of[number].name}"
            if not self._settings.thresholds:
                key += f"/{hard}"
            members.setdefault(key, []).append(node.name)
        groups = {key: table.named(names) for key, names in members.items() if len(names) > 1}
        return groups if self._gauge.resources else {}

    def _band(self, shares: Floats, nodes: Mask) -> Band:
        if thresholds := self._settings.thresholds:
            return BetweenThresholds(thresholds, self._gauge.resources, shares, nodes)
        return AroundMean(self._settings, shares, nodes)

    def _relieve(
        self, source: int, band: Band, shares: Floats, nodes: Mask, rival: float
    ) -> Proposal | Blocked | None:
        """A move, `LATER`, or None once the node's promise is down to what it can keep."""
        board, problem = self.board, band.problem(source)
        if blocked := self._brief(source):
            self._promise[source] = 0
            self.refuse(board.table.names[source], problem, blocked)
            return None
        refused = self._refused.setdefault(source, {})
        waits = False
        for pod, gain in self._candidates(source, band, shares, nodes):
            if pod in refused:
                continue
            if not waits:
                self._promise[source] = gain
            if gain < max(rival, self._awaited) * _NEARLY_AS_GOOD:
                return LATER if waits else None
            result: Permit | Proposal | Blocked = self.mover.permit(pod)
            if isinstance(result, Permit):
                result = self._place(result, band, shares, nodes, problem)
            if isinstance(result, Proposal):
                return result
            if result is LATER:
                waits, self._awaited = True, max(self._awaited, gain)
                continue
            refused[pod] = result
            missed = sum(blocked.reason is Reason.BAD_LANDING for blocked in refused.values())
            if self._is_sampled and missed >= _TRIES_A_NODE:
                self._unlucky += 1
                break
        if waits:
            return LATER
        self._promise[source] = 0
        if band.hot[source]:
            self._explain(source, problem)
        return None

    def _explain(self, source: int, problem: str) -> None:
        """Names a pod for each of a few workloads that would have helped."""
        board = self.board
        examples: dict[object, tuple[Pod, Blocked]] = {}
        for pod, blocked in self._refused[source].items():
            if blocked.reason is not Reason.OUT_OF_SCOPE:
                examples.setdefault(board.workloads.of(pod), (pod, blocked))
        for pod, blocked in list(examples.values())[:_REFUSALS_A_NODE]:
            self.refuse(pod, problem, blocked)
        if not examples:
            detail = "any of its pods that are in scope would leave another node as full"
            self.refuse(board.table.names[source], problem, Blocked(Reason.NO_GAIN, detail))

    @property
    def _is_sampled(self) -> bool:
        return self.board.table.count > self.board.scheduler.sample

    def _candidates(
        self, source: int, band: Band, shares: Floats, nodes: Mask
    ) -> Iterator[tuple[Pod, float]]:
        """Its pods that would help on the coolest or the roomiest node, the best first."""
        board, scale = self.board, self._gauge.scale
        pods = [pod for pod in board.state.residents[source] if not pod.tied_to_node]
        if self._settings.source == "metrics" and board.readings:
            pods = [pod for pod in pods if board.readings.measured(pod)]
        targets = nodes & self.mover.reach.targets
        targets = targets if board.onto is None else targets & board.onto
        if not pods or not targets.any():
            return
        weights = self._gauge.weights(pods)
        relieved = band.measure(shares[:, source, None] - weights * scale[:, source, None])
        slack = np.where(targets, band.level[source] - band.level, -np.inf)
        gains = np.zeros(len(pods))
        for target in {int(slack.argmax()), int((slack / (scale[0] + 1e-12)).argmax())}:
            after = band.measure(shares[:, target, None] + weights * scale[:, target, None])
            gains = np.maximum(gains, band.gain(source, relieved, band.level[target], after))
        if self._settings.thresholds:  # beside a pod that cannot move, an idle one buys nothing
            relief = band.level[source] - relieved
            gains *= (relief >= min(1, relief.mean() * _NEGLIGIBLE)) | (relieved <= 0)
        arrived = board.progress.reached.get(board.table.names[source], ())
        ranks: dict[float, list[Pod]] = {}
        for pod, gain in zip(pods, gains.tolist(), strict=True):
            if gain > 0:
                undoes = arrived and board.workloads.of(pod).id in arrived
                ranks.setdefault(round(gain, 1) * (_UNDOING if undoes else 1), []).append(pod)
        for gain in sorted(ranks, reverse=True):
            for pod in sorted(ranks[gain], key=lambda p: disruption(p, board.workloads.of(p))):
                yield pod, gain

    def _place(
        self, permit: Permit, band: Band, shares: Floats, nodes: Mask, problem: str
    ) -> Proposal | Blocked:
        standing = Standing(self.board, permit.case.pod)
        source = standing.source
        change = self._gauge.weights([standing.pod]) * self._gauge.scale
        relieved = band.measure(shares[:, source, None] - change[:, source, None])
        after = band.measure(shares + change)
        gains = band.gain(source, relieved, band.level, after)
        wanted = (gains > 0) & nodes & self.mover.targets(standing)
        if not wanted.any():
            return Blocked(Reason.NO_GAIN, "each node that would help is worse for its other rules")

        def ideal(good: Mask) -> Mask:
            return (
                good if self._is_sampled else good & (gains >= gains[good].max() * _NEARLY_AS_GOOD)
            )

        return self.mover.place(permit, standing, wanted, problem, ideal)

    def _give_up(self, band: Band, sources: Mask) -> None:
        detail = "the scheduler samples a cluster this large, and may see no cool node"
        for node in (sources & band.hot).nonzero()[0].tolist():
            name = self.board.table.names[node]
            self.refuse(name, band.problem(node), Blocked(Reason.BAD_LANDING, detail))

    def _note_spells(self, band: Band) -> None:
        board = self.board
        taken = board.progress.usage.taken if board.progress.usage else board.now
        for name in board.table.names_of(band.hot) if band.uneven else ():
            last = board.snapshot.memory.hot.get(name)
            unbroken = last and taken - last.seen <= _LONGEST_GAP
            self.hot.setdefault(name, HotSpell(last.since if last and unbroken else taken, taken))

    def _note_unread(self) -> None:
        board = self.board
        unread = board.in_mode[Mode.SPREAD] & board.usable & self.mover.reach.sources
        unread &= np.isnan(self._gauge.loads()) if board.readings else True
        for name in board.table.names_of(unread):
            blocked = Blocked(Reason.NO_READING, "it neither gives nor takes pods until it has one")
            self.refuse(
                name, f"the node has no fresh reading from {self._settings.source}", blocked
            )

    def _brief(self, source: int) -> Blocked | None:
        """Why real usage is no ground, yet, for taking a pod off this node."""
        board, name = self.board, self.board.table.names[source]
        if not self._by_usage:
            return None
        spell, needed = self.hot.get(name), board.policy.usage.sustain
        if not spell or spell.seen - spell.since < needed:
            minutes = needed / timedelta(minutes=1)
            return Blocked(Reason.NOT_SUSTAINED, f"it must read hot for {minutes:g} minutes first")
        guessed = self._settings.source == "prometheus" and self._settings.max_per_node is None
        if guessed and board.progress.moves[Goal.BALANCE, name]:
            return Blocked(Reason.LIMIT, "a query does not say what one pod weighs: one move a run")
        return None
