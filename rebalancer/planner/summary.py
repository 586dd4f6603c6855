"""The figures around a plan's moves: load before and after, the saving, and the time."""

import numpy as np

from rebalancer.autoscaler.pools import HOURS_A_MONTH
from rebalancer.autoscaler.trust import notes_on_ignored
from rebalancer.planner.cost.load import Gauge
from rebalancer.planner.duration import Duration
from rebalancer.planner.eligibility.limits import in_flight
from rebalancer.planner.handover import hand_overs, holds
from rebalancer.planner.marks import find_marks
from rebalancer.planner.placement.pins import what_pins_would_gain
from rebalancer.planner.plan import (
    Hold,
    MoveSummary,
    NodeLoad,
    Plan,
    PoolSummary,
    Refusal,
)
from rebalancer.planner.simulation import Simulation


class Summary:
    """Make it before the first move."""

    def __init__(self, sim: Simulation) -> None:
        self._sim, self._gauge = sim, Gauge(sim.state)
        self._loads = self._gauge.loads()
        self._pods = [len(pods) for pods in sim.state.residents]
        policy = sim.facts.policy
        self.duration = Duration(policy.limits, in_flight(policy, sim.table.count))

    def plan(self, moves: list[MoveSummary], refusals: list[Refusal], freed: list[Hold]) -> Plan:
        """`freed` are the nodes that go without a hold."""
        sim, table = self._sim, self._sim.table
        before, after = self._loads, self._gauge.loads()
        pools = []
        for pool in sim.facts.pools:
            nodes = table.named(pool.nodes)
            spreads = (round(float(np.std(loads[nodes])), 1) for loads in (before, after))
            pools.append(
                PoolSummary(pool.name, pool.mode, pool.why, pool.paused, len(pool.nodes), *spreads)
            )
        notes = [pool.note for pool in sim.facts.pools if pool.note]
        notes += notes_on_ignored(sim.facts.snapshot)
        if sim.facts.snapshot.paused:
            notes.append("The pause switch is set, so nothing moves.")
        if sim.facts.onto is not None and not sim.facts.onto.any():
            notes.append("No node has joined in the past hour, so --onto new moves nothing.")
        if not sim.facts.snapshot.pins and (gain := what_pins_would_gain(moves, refusals)):
            notes.append(gain)
        freed = [hold for hold in holds(sim) if hold.emptied] + freed
        saving = sum(hold.hourly_cost for hold in freed) * HOURS_A_MONTH
        return Plan(
            created=sim.facts.now,
            moves=moves,
            refusals=refusals,
            freed=freed,
            hand_overs=hand_overs(sim),
            monthly_saving=round(saving, 2),
            estimated_seconds=self.duration.seconds,
            pools=pools,
            nodes=[
                NodeLoad(name, pool.name, round(was, 1), round(now, 1), pods, len(residents))
                for name, pool, was, now, pods, residents in zip(
                    table.names,
                    sim.facts.pool_of,
                    before.tolist(),
                    after.tolist(),
                    self._pods,
                    sim.state.residents,
                    strict=True,
                )
            ],
            marks=find_marks(sim.facts.snapshot),
            notes=notes,
            currency=sim.facts.policy.pools.currency,
        )
