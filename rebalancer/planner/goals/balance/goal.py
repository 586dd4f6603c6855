"""Takes pods off the hottest nodes of each group, always by the move that buys most."""

from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from msgspec.structs import replace

from rebalancer.autoscaler.taints import is_lasting
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.quantities import CPU, MEMORY, PODS, is_device
from rebalancer.cluster.usage import QUERY
from rebalancer.planner.cost.load import Gauge
from rebalancer.planner.cost.placement_cost import PlacementCost
from rebalancer.planner.eligibility.gate import Eligibility
from rebalancer.planner.goals.balance.bands import AroundMean, Band, BetweenThresholds
from rebalancer.planner.goals.balance.relief import Relief
from rebalancer.planner.goals.balance.sustained_load import SustainedLoad
from rebalancer.planner.goals.goal import Goal
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.motive import Motive
from rebalancer.planner.placement.proposal import Proposal
from rebalancer.planner.reasons import Blocked, Reason, Wait
from rebalancer.planner.simulation import Simulation
from rebalancer.policy.schema import Balance, Mode
from rebalancer.scheduler.nodes import Floats, Ints, Mask

_NEARLY_AS_GOOD = 0.85  # of the best gain: take it rather than wait a wave for the best pod
# Pinned moves start side by side, so on a large cluster the wait for one workload is most of a run.
_PATIENCE = 0.85  # the share of its gain at which a move that has to wait is weighed
_REFUSALS_A_NODE = 5
# Where placement is imprecise, what fails for the best moves fails for the rest.
_TRIES_A_NODE, _NODES_IN_VAIN, _REPLICAS_IN_VAIN = 3, 25, 10


@dataclass(slots=True)
class _Group:
    name: str
    nodes: Mask
    relief: Relief
    settings: Balance
    precise: bool  # a pod can be sent to any one of its nodes


class EvenLoad(Goal):
    motive = Motive(
        name="balance", title="Even out load", moves_singletons=False, wants_best_node=True
    )

    def __init__(self, mover: Mover) -> None:
        super().__init__(mover)
        sim = self.sim
        self._settings = settings = mover.gate.profile.goals.balance
        self._by_usage = settings.source != "requests"
        named = {"requests": [CPU, MEMORY, PODS], "metrics": [CPU, MEMORY], "prometheus": [QUERY]}[
            settings.source
        ]
        if settings.thresholds and settings.source != "prometheus":
            named = sorted(settings.thresholds.high)
        self._gauge = Gauge(sim.state, named, sim.readings if self._by_usage else None)
        self._sustained = SustainedLoad(sim)
        # By node: the most that a move off it may buy, and the pods that cannot make one.
        self._promise = np.full(sim.table.count, np.inf)
        self._refused: dict[int, dict[Pod, Blocked]] = {}
        self._misses: dict[tuple[str, Pod, int], list[Blocked]] = {}  # in a row, of like replicas
        self._in_vain = 0  # sources in a row whose pods the scheduler might send nowhere good
        self._patience = _PATIENCE if sim.scheduler.samples and self.placer.is_exact else 1
        self._awaited = 0.0  # the best gain that has to wait for moves under way
        # To reverse a move of this run wastes it, so that comes last, and only for a wide gap.
        self._may_undo = self._held_back = False
        self._spread = nodes = (
            sim.facts.in_mode[Mode.SPREAD] & sim.facts.usable & mover.gate.reach.sources
        )
        self._unread = nodes & self._by_usage
        if sim.readings:
            self._unread &= np.isnan(self._gauge.loads())
        self._groups = self._find_groups(nodes & ~self._unread) if self._gauge.resources else []

    def reset(self) -> None:
        super().reset()
        self._promise[:] = np.inf
        self._refused, self._misses = {}, {}

    def moves(self) -> Iterator[Proposal]:
        for name in self.sim.table.names_of(self._unread):
            problem = f"the node has no fresh reading from {self._settings.source}"
            detail = "it neither gives nor takes pods until it has one"
            self.refuse(name, problem, Blocked(Reason.NO_READING, detail))
        for group in self._groups:
            yield from self._even_out(group)
        if self._held_back and not (self.sim.flight or self.waiting):
            self._may_undo, self._held_back = True, False
            self.reset()
            yield from self.moves()

    def _even_out(self, group: _Group) -> Iterator[Proposal]:
        """Always the move that buys most. Gains only shrink, so an old one bounds the present."""
        sim, thresholds = self.sim, self._settings.thresholds
        forced = sim.facts.onto is not None and (sim.facts.onto & group.nodes).any()
        waiting = sim.table.nowhere.copy()
        self._in_vain, self._awaited = 0, 0.0
        while True:
            shares = self._gauge.shares()
            band: Band = (
                BetweenThresholds(thresholds, self._gauge.resources, shares, group.nodes)
                if thresholds
                else AroundMean(group.settings, shares, group.nodes)
            )
            if self._by_usage and band.uneven:
                self._sustained.note(sim.table.names_of(band.hot))
            if not (band.uneven or forced or group.name in sim.progress.evening):
                return
            sources = (band.hot if self._by_usage else band.sources) & ~waiting
            promise = np.where(sources, self._promise, 0)
            outcome: Proposal | Wait | None = None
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
                if isinstance(outcome, Wait):
                    waiting[source] = self.waiting = True
                else:
                    promise[source] = self._promise[source]
            sim.progress.evening.add(group.name)
            self._in_vain = 0
            yield outcome

    def _find_groups(self, nodes: Mask) -> list[_Group]:
        """Nodes that pods can pass between freely: those of one pool with the same taints."""
        sim, table = self.sim, self.sim.table
        targets = self.gate.reach.targets
        as_one = False
        if sim.facts.onto is not None:
            targets = targets & sim.facts.onto
            pools = {sim.facts.pool_of[node].name for node in sim.facts.onto.nonzero()[0]}
            # A new pool has no load of its own to even out, so it takes from the others.
            as_one = all(
                sim.facts.onto[table.named(p.nodes)].all()
                for p in sim.facts.pools
                if p.name in pools
            )
        members: dict[str, list[str]] = {}
        for number in nodes.nonzero()[0].tolist():
            node, key = table.nodes[number], self.gate.profile.name
            hard = [taint for taint in node.spec.taints if taint.effect != "PreferNoSchedule"]
            if not self._settings.thresholds:
                key += (
                    f"/{'' if as_one else sim.facts.pool_of[number].name}/{sorted(map(str, hard))}"
                )
            if all(map(is_lasting, hard)):  # else it is not taking pods yet
                members.setdefault(key, []).append(node.name)
        masks = {key: table.named(names) for key, names in members.items() if len(names) > 1}
        measured = self._settings.source == "metrics"
        scaled, groups = _pods_under_hpas(sim), []
        for key, mask in masks.items():
            # HPAs open and close small gaps all day, so among their pods it takes a wider one.
            share = int(scaled[mask].sum()) / max(1, int(sim.occupants[mask].sum()))
            settings = replace(self._settings, start=self._settings.start * (1 + share / 2))
            relief = Relief(sim, self._gauge, mask & targets, measured=measured)
            groups.append(
                _Group(key, mask, relief, settings, self.placer.is_precise(mask & targets))
            )
        return groups

    def _relieve(
        self, source: int, group: _Group, band: Band, shares: Floats, rival: float
    ) -> Proposal | Wait | None:
        """A move, `Wait`, or None once the node's promise is down to what it can keep."""
        if blocked := self._closed(source):
            self._promise[source] = 0
            if band.hot[source]:
                self.refuse(self.sim.table.names[source], band.problem(source), blocked)
            return None
        refused, waits = self._refused.setdefault(source, {}), False
        arrived = self.sim.progress.reached.get(self.sim.table.names[source])
        for pod, gain in group.relief.ranked(source, band, shares):
            if pod in refused:
                continue
            if arrived and self.sim.workloads.of(pod).id in arrived and not self._undoes(band):
                continue
            if not waits:
                self._promise[source] = gain
            if gain < max(rival, self._awaited) * _NEARLY_AS_GOOD:
                return Wait() if waits else None
            result: Eligibility | Proposal | Blocked | Wait = self.gate.now(pod)
            if isinstance(result, Eligibility):
                result = self._place_unless_in_vain(result, group, band, shares)
            if isinstance(result, Proposal):
                return result
            if isinstance(result, Wait):
                waits, self._awaited = True, max(self._awaited, gain * self._patience)
                continue
            refused[pod] = result
            missed = sum(blocked.reason is Reason.BAD_LANDING for blocked in refused.values())
            if not group.precise and missed >= _TRIES_A_NODE:
                self._in_vain += 1
                break
        if waits:
            return Wait()
        self._promise[source] = 0
        if band.hot[source]:
            self._explain(source, band, group)
        return None

    def _undoes(self, band: Band) -> bool:
        self._held_back |= band.uneven and not self._may_undo
        return band.uneven and self._may_undo

    def _closed(self, source: int) -> Blocked | None:
        """Why no pod at all may leave the node now."""
        sim, gate, name = self.sim, self.gate, self.sim.table.names[source]
        if self._by_usage and (blocked := self._sustained.too_brief(name)):
            return blocked
        guessed = self._settings.source == "prometheus" and self._settings.max_per_node is None
        if guessed and sim.progress.moves[self.motive.name, name]:
            return Blocked(Reason.LIMIT, "a query does not say what one pod weighs: one move a run")
        return gate.closed or gate.limiter.spent()

    def _explain(self, source: int, band: Band, group: _Group) -> None:
        """Names a pod for each of a few workloads that would have helped."""
        sim, problem = self.sim, band.problem(source)
        examples: dict[object, tuple[Pod, Blocked]] = {}
        for pod, blocked in self._refused.get(source, {}).items():
            if blocked.reason is not Reason.OUT_OF_SCOPE:
                examples.setdefault(sim.workloads.of(pod), (pod, blocked))
        for pod, blocked in list(examples.values())[:_REFUSALS_A_NODE]:
            self.refuse(pod, problem, blocked)
        if not examples:
            detail = "each of its pods is out of scope, or would leave another node as full"
            blocked = Blocked(Reason.NO_GAIN, detail)
            if not group.precise:
                blocked = self.placer.imprecision("may see no cool one")
            self.refuse(sim.table.names[source], problem, blocked)

    def _explain_cold(self, band: Band, group: _Group) -> None:
        """Where no node is hot enough to carry the reason, the nodes that stay empty do."""
        if band.hot.any() or self.waiting or self._by_usage:
            return
        tried = (pods for source, pods in self._refused.items() if group.nodes[source])
        found = [blocked for pods in tried for blocked in pods.values()]
        blocked = self.gate.closed or self.gate.limiter.spent()
        if not blocked and found:
            usual = Counter(one.reason for one in found).most_common(1)[0][0]
            example = next(one for one in found if one.reason is usual)
            blocked = Blocked(usual, f"the pods that could fill it stay; of one, {example.detail}")
        blocked = blocked or Blocked(Reason.NO_GAIN, "no pod's move would make the load more even")
        for node in band.cold.nonzero()[0].tolist():
            self.refuse(self.sim.table.names[node], band.problem(node), blocked)

    def _place_unless_in_vain(
        self, eligible: Eligibility, group: _Group, band: Band, shares: Floats
    ) -> Proposal | Blocked | Wait:
        """The hottest nodes come first, so a later replica has no more good nodes than these."""
        sim, pod = self.sim, eligible.candidate.pod
        together = np.count_nonzero(sim.homes(eligible.candidate.workload) == sim.node_of(pod))
        like = (group.name, self.facts.exemplar(pod), int(together))
        if len(misses := self._misses.setdefault(like, [])) >= _REPLICAS_IN_VAIN:
            return misses[-1]
        result = self._place(eligible, group, band, shares)
        if isinstance(result, Proposal):
            misses.clear()
        elif isinstance(result, Blocked) and result.reason is Reason.BAD_LANDING:
            misses += [] if self.placer.is_precise() else [result]
        return result

    def _place(
        self, eligible: Eligibility, group: _Group, band: Band, shares: Floats
    ) -> Proposal | Blocked | Wait:
        for name, amount in eligible.candidate.pod.requests.items():
            # Only a threshold that names the device asks for that.
            if amount and is_device(name) and name not in self._gauge.resources:
                return Blocked(Reason.NO_GAIN, f"to spread {name} would leave no node of it whole")
        sim, cost = self.sim, PlacementCost(self.sim, eligible.candidate.pod)
        source = cost.source
        change = self._gauge.weights([cost.pod]) * self._gauge.scale
        relieved = band.measure(shares[:, source, None] - change[:, source, None])
        gains = band.gain(source, relieved, band.level, band.measure(shares + change))
        wanted = (gains > 0) & self.mover.targets(cost)
        # On a large cluster the other pools are too many to steer off: a cool node there will do.
        large = not self.placer.is_precise() and np.count_nonzero(wanted & group.nodes)
        wanted &= self._spread if large else group.nodes
        left = sim.nodes_left(cost.workload)
        if left is not None and np.count_nonzero(wanted & left) and not self._undoes(band):
            wanted &= ~left
        if not np.count_nonzero(wanted):
            return Blocked(Reason.NO_GAIN, "each node that would help is worse for its other rules")

        def ideal(good: Mask) -> Mask:
            good = good & group.nodes if (good & group.nodes).any() else good
            best: Mask = good & (gains >= gains[good].max() * _NEARLY_AS_GOOD)
            return best

        return self.placer.place(eligible, cost, wanted, band.problem(source), ideal)


def _pods_under_hpas(sim: Simulation) -> Ints:
    """By node: how many pods an HPA may add to or take from."""
    hpas = sim.facts.hpas
    pods = [
        pod
        for workload in (sim.workloads.all if hpas else ())
        if any(hpa.spec.min_replicas < hpa.spec.max_replicas for hpa in hpas.get(workload.id, ()))
        for pod in workload.pods
    ]
    return np.bincount(sim.table.homes(pods), minlength=sim.table.count)
