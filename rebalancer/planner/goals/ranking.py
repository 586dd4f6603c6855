"""The goals, by rank. A move must improve its own goal, and worsen none above it."""

from collections.abc import Iterator, Sequence

from rebalancer.planner.eligibility.gate import Gate
from rebalancer.planner.eligibility.limits import Limiter
from rebalancer.planner.eligibility.methods import Methods
from rebalancer.planner.goals.apart import ReplicasApart
from rebalancer.planner.goals.balance.goal import EvenLoad
from rebalancer.planner.goals.consolidate.goal import Consolidation
from rebalancer.planner.goals.drain.goal import Drain
from rebalancer.planner.goals.goal import Goal
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.goals.pending.goal import MakeRoom
from rebalancer.planner.goals.preferences import Preferences
from rebalancer.planner.goals.retire import Retirement
from rebalancer.planner.goals.rules import HardRules
from rebalancer.planner.placement.placer import Placer
from rebalancer.planner.simulation import Simulation

GOALS: tuple[type[Goal], ...] = (
    Drain,
    HardRules,
    MakeRoom,
    Preferences,
    Consolidation,
    ReplicasApart,
    EvenLoad,
    Retirement,
)


def set_up(sim: Simulation, ranking: Sequence[type[Goal]] = GOALS) -> Iterator[Goal]:
    """The goals that the policy and the command line turn on."""
    methods, limiter = Methods(sim), Limiter(sim)
    placer = Placer(sim, methods)
    for rank, goal in enumerate(ranking):
        # A move that has to be made does not give way to one that is only worth making.
        above = (g for g in ranking[:rank] if goal.motive.discretionary >= g.motive.discretionary)
        guards = tuple(other.guard for other in above)
        own = _gates_of(goal, sim, methods, limiter)
        yield from goal.for_profiles([Mover(gate, placer, guards) for gate in own])


def gates(sim: Simulation) -> Iterator[Gate]:
    """Of every goal that is on and could move a pod whose node stays."""
    methods, limiter = Methods(sim), Limiter(sim)
    for goal in (goal for goal in GOALS if not goal.motive.urgent):
        yield from _gates_of(goal, sim, methods, limiter)


def _gates_of(
    goal: type[Goal], sim: Simulation, methods: Methods, limiter: Limiter
) -> Iterator[Gate]:
    if not (only := sim.facts.request.only) or goal.motive.name in only:
        for profile in goal.profiles(sim.facts):
            yield Gate(sim, methods, limiter, profile, goal.motive)
