"""Turns a set of acceptable nodes into a landing: unaided, pinned, with taints or with retries."""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np
from msgspec.structs import replace

from rebalancer.planner.cost.placement_cost import PlacementCost, memory_room
from rebalancer.planner.cost.platforms import runnable
from rebalancer.planner.eligibility.budgets import no_quota
from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.eligibility.gate import Eligibility
from rebalancer.planner.eligibility.methods import Methods
from rebalancer.planner.move import Caution
from rebalancer.planner.placement import pins, retries, taints
from rebalancer.planner.placement.misfits import SAMPLED, bad_landing, no_fit
from rebalancer.planner.placement.proposal import Landing, Proposal, presence_of
from rebalancer.planner.plan import Method
from rebalancer.planner.reasons import Blocked, Reason, Wait
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.filters import feasible, fits
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import Prediction
from rebalancer.scheduler.replacement import Replacement

Ideal = Callable[[Mask], Mask]  # picks a goal's best among the nodes that serve it
_FOR_EACH_SIBLING = 4  # free nodes, so that no sample holds only those of its replicas


class _Way(NamedTuple):
    method: Method
    tries: int = 1
    most_taints: int = taints.MOST_TAINTS  # where the scheduler samples


class Placer:
    def __init__(self, sim: Simulation, methods: Methods) -> None:
        self._sim, self._methods, self._scheduler = sim, methods, sim.scheduler
        self.caution = Caution()
        # Whether a pod can be sent to any node that it fits, whatever the scheduler prefers.
        self.is_exact = sim.facts.pins
        self._with_idle: Mask | None = None  # taints that are known to cover the idle nodes

    def place(
        self,
        eligible: Eligibility,
        cost: PlacementCost,
        wanted: Mask,
        why: str,
        ideal: Ideal | None = None,
        line: int = 1,
    ) -> Proposal | Blocked | Wait:
        """`wanted` are the nodes that serve the goal. In a fork, no move has to wait.

        It is one of a `line` of replicas that the goal moves one after another.
        """
        sim, candidate, real = self._sim, eligible.candidate, not self._sim.forked
        acceptable = wanted & runnable(sim, cost.pod)
        if real and pins.is_key_taken(candidate):
            return Wait()
        prediction: Prediction | None = None
        misfit: Blocked | None = None
        for way in self._ways(eligible, cost.eligible, line):
            unfit = misfit is not None and misfit.reason is Reason.NO_FIT
            if eligible.methods[0] is Method.SURGE is not way.method and not unfit:
                continue  # a pod that can surge is evicted only if no node fits the surge
            if real and self._is_busy(eligible, way):
                return Wait()
            if prediction is None or cost.minds_neighbours:
                with sim.state.vacating(cost.pod, cost.source, presence_of(candidate, way.method)):
                    prediction = self._scheduler.predict(cost.replacement)
                    good = acceptable & prediction.feasible & memory_room(sim, cost.pod)
                    misfit = None if np.count_nonzero(good) else no_fit(cost, wanted)
            if misfit and not cost.replacement.spec.topology_spread_constraints:
                break  # only topology spread tells one method from another
            if misfit:
                continue
            tainted = self._tainted_for(candidate, cost, good)
            if landing := self._land(candidate, cost, way, prediction, good, tainted, ideal):
                if real and self._is_too_bold(way, landing):
                    return Wait()
                return Proposal(candidate, why, way.method, self._fenced(landing), acceptable)
        assert prediction
        return misfit or bad_landing(sim, prediction, good, tainted)

    def place_by_fit(
        self, eligible: Eligibility, cost: PlacementCost, wanted: Mask, why: str, likeliest: int
    ) -> Proposal | Wait | None:
        """Needs no scores: with every idle node tainted, any other that the pod fits will do.

        Only for a pod that needs nothing but room, and has plenty wherever the scheduler looks.
        None if a bad node would be left untainted.
        """
        sim, candidate, way = self._sim, eligible.candidate, _Way(eligible.methods[0])
        if cost.broken is not None or cost.dislike is not None or cost.share > 1:
            return None
        if pins.saves_a_wait(candidate):
            return None
        tainted = sim.tainted | (cost.idle & sim.facts.taintable)
        likely = feasible(sim.state, cost.replacement) & ~tainted
        if np.count_nonzero(pins.awaited(sim) & cost.eligible & ~likely):
            return None
        acceptable = wanted & runnable(sim, cost.pod)
        if np.count_nonzero(likely & ~(acceptable & memory_room(sim, cost.pod))):
            return None
        likely[cost.siblings] = False  # the scheduler spreads replicas by itself
        if not likely[likeliest] or np.count_nonzero(likely) < _FOR_EACH_SIBLING * len(
            cost.siblings
        ):
            return None
        landing = Landing(likeliest, likely, tainted, awaits_pins=False)
        if not sim.forked and (pins.is_key_taken(candidate) or self._is_too_bold(way, landing)):
            return Wait()
        return Proposal(candidate, why, way.method, landing, acceptable)

    def fitting(self, eligible: Eligibility, cost: PlacementCost) -> Mask:
        """The nodes that could take its replacement, whatever they score."""
        sim, presence = self._sim, presence_of(eligible.candidate, eligible.methods[0])
        with sim.state.vacating(cost.pod, cost.source, presence):
            nodes = feasible(sim.state, cost.replacement)
        return nodes & runnable(sim, cost.pod) & memory_room(sim, cost.pod)

    def foresee(
        self,
        eligible: Eligibility,
        why: str,
        target: int,
        good: Mask,
        tries: int,
        *,
        unpinned: bool,
    ) -> Proposal | Wait:
        """For a plan: a move that is known to land on one of the `good` nodes, with no scores.

        With `unpinned`, a run is likely to place it by fit even where pins are installed.
        """
        sim, candidate = self._sim, eligible.candidate
        method, tainted = eligible.methods[0], sim.tainted
        if tries > 1 and not sim.forked and self._is_busy(eligible, _Way(method, tries)):
            return Wait()
        if self.is_exact and (pins.saves_a_wait if unpinned else pins.can_pin)(candidate):
            return Proposal(candidate, why, method, pins.pin_to(sim, target, tainted), good)
        if tainted is not self._with_idle:
            tainted = self._with_idle = tainted | (sim.idle & sim.facts.taintable)
        return Proposal(candidate, why, method, Landing(target, good, tainted, tries), good)

    def is_precise(self, nodes: Mask | None = None) -> bool:
        """Whether a pod can be sent to any one of these nodes, or of all.

        If not, what fails for one pod will mostly fail for the next, and is not worth trying.
        """
        count = self._sim.table.count if nodes is None else np.count_nonzero(nodes)
        return self.is_exact or bool(count <= self._scheduler.sample)

    def imprecision(self, detail: str) -> Blocked:
        return Blocked(Reason.BAD_LANDING, f"{SAMPLED}, and {detail}")

    def reaches_easily(self, nodes: Mask) -> bool:
        """Whether pods get to these nodes without many taints or tries."""
        return self.is_exact or self._scheduler.sees_evenly(nodes)

    def always_offered(self, nodes: Mask, eligible: Mask) -> int:
        """How many of `nodes` the scheduler has to choose from at least, whenever it chooses."""
        return self._scheduler.fewest_seen(nodes, eligible)

    def can_aim_at_each(self, groups: list[Mask], pod: Replacement, *, spread: bool) -> bool:
        """Whether taints can bring it to any one group, with or without the help of its spread."""
        sim = self._sim
        if not spread:
            pod = Replacement(pod.namespace, {}, replace(pod.spec, topology_spread_constraints=()))
        prediction = self._scheduler.predict(pod)
        tainted = sim.tainted | (sim.idle & sim.facts.taintable)
        return all(
            taints.steer_to_good(
                sim, prediction, nodes & prediction.feasible, tainted, taints.MOST_TAINTS
            )
            for nodes in groups
        )

    def tries(self, candidate: Candidate, eligible: Mask) -> int:
        """How many new pods a surge may make until one lands well; 0 if that is no option."""
        tries = retries.tries_for(int(np.count_nonzero(eligible)), self._scheduler.sample)
        return tries if tries and self._methods.may_retry(candidate, tries) else 0

    def _ways(self, eligible: Eligibility, nodes: Mask, line: int) -> Iterator[_Way]:
        motive = eligible.candidate.motive
        if pins.can_pin(eligible.candidate):
            yield from map(_Way, eligible.methods)
            return
        early = motive.wants_best_node
        if motive.frees_node and self._scheduler.samples:
            # There are thousands of these moves, and only a rare sample calls for many taints.
            early = True
            yield _Way(eligible.methods[0], most_taints=taints.SOME_TAINTS)
        # Replicas shun the same nodes, so a long line of them shares the cost of its taints.
        shared = min(taints.FEW_TAINTS * line, taints.MOST_TAINTS)
        most = taints.MOST_TAINTS if motive.worth_many_taints else shared
        with_retries = taints.MOST_TAINTS if motive.frees_node else shared
        if early and (tries := self.tries(eligible.candidate, nodes)):
            yield _Way(Method.SURGE, tries, with_retries)
        yield from (_Way(method, most_taints=most) for method in eligible.methods)
        if not early and (tries := self.tries(eligible.candidate, nodes)):
            yield _Way(Method.SURGE, tries, with_retries)

    def _tainted_for(self, candidate: Candidate, cost: PlacementCost, good: Mask) -> Mask:
        """The nodes that carry our taint for this move, before any steering."""
        sim, tainted, pinnable = self._sim, self._sim.tainted, pins.can_pin(candidate)
        # A pod that only makes room leaves a node that is kept, which a pin need not taint.
        shunned = candidate.motive.frees_node and (sim.idle[cost.source] or not pinnable)
        if shunned and sim.facts.taintable[cost.source]:
            tainted = tainted.copy()
            tainted[cost.source] = True
        if not pinnable and (opening := self._opening(cost, good)) is not None:
            tainted = tainted | (opening & sim.facts.taintable)
        return tainted

    def _land(
        self,
        candidate: Candidate,
        cost: PlacementCost,
        way: _Way,
        prediction: Prediction,
        good: Mask,
        tainted: Mask,
        ideal: Ideal | None,
    ) -> Landing | None:
        sim, motive = self._sim, candidate.motive
        if pins.can_pin(candidate):
            return self._pin(candidate, cost, prediction, good, tainted, ideal)
        if way.tries > 1:
            return retries.retry(candidate, prediction, good, tainted, way.tries, way.most_taints)
        steered = None
        if motive.worth_many_taints or not prediction.sampled:
            best = cost.best(ideal(good) if ideal else good)
            steered = taints.steer_to_best(sim, prediction, best, good, tainted)
        most = way.most_taints if prediction.sampled else taints.MOST_TAINTS
        if not steered and np.count_nonzero(good & sim.to_free):  # there it would move again
            steered = taints.steer_to_good(sim, prediction, good & ~sim.to_free, tainted, most)
        if not (steered := steered or taints.steer_to_good(sim, prediction, good, tainted, most)):
            return None
        return Landing(prediction.draw(steered[0], sim.progress.moves[()]), steered[1], steered[0])

    def _pin(
        self,
        candidate: Candidate,
        cost: PlacementCost,
        prediction: Prediction,
        good: Mask,
        tainted: Mask,
        ideal: Ideal | None,
    ) -> Landing:
        """Unless the scheduler would choose as well by itself."""
        sim = self._sim
        best = cost.best(ideal(good) if ideal else good)
        tempting = pins.awaited(sim) & cost.eligible
        likely = taints.unaided(prediction, best, good, tainted)
        misled = np.count_nonzero(tempting & ~good) or self._opening(cost, good) is not None
        if likely is not None and not (misled or pins.saves_a_wait(candidate)):
            target = prediction.draw(tainted, sim.progress.moves[()])
            return Landing(target, likely | tempting, tainted, awaits_pins=cost.minds_neighbours)
        if (reserved := sim.reservations.get(cost.pod)) is not None and best[reserved]:
            best = sim.table.named([sim.table.names[reserved]])
        elif self.caution.nodes and (calm := best & ~sim.table.named(self.caution.nodes)).any():
            best = calm
        return pins.pin(candidate, prediction, best, tainted)

    def _opening(self, cost: PlacementCost, good: Mask) -> Mask | None:
        """Nodes being cleared for Pending pods, which draw this one once their old pods stop."""
        sim = self._sim
        if not sim.promises:
            return None
        nodes = sim.table.named(one.old.node for one in sim.flight.moves.values())
        nodes &= sim.promised & cost.eligible & ~good
        nodes &= fits(sim.state.allocatable - sim.state.staying, sim.size(cost.pod))
        return nodes if nodes.any() else None

    def _is_busy(self, eligible: Eligibility, way: _Way) -> bool:
        """The gate has answered only for one try of the first method."""
        candidate = eligible.candidate
        if way.tries > 1 and no_quota(candidate, extra=way.tries, in_flight=True):
            return True
        return way.method is not eligible.methods[0] and self._methods.is_busy(
            candidate, way.method
        )

    def _fenced(self, landing: Landing) -> Landing:
        """A node where pods are failing may be emptier than the prediction knows."""
        sim, failing = self._sim, self.caution.failing
        if not failing or landing.pinned or sim.forked:
            return landing
        tainted = landing.tainted | (sim.table.named(failing) & sim.facts.taintable)
        return replace(landing, tainted=tainted)

    def _is_too_bold(self, way: _Way, landing: Landing) -> bool:
        caution = self.caution
        if caution.surge_only and way.method is not Method.SURGE:
            return True
        return bool(caution.nodes and (landing.likely & self._sim.table.named(caution.nodes)).any())
