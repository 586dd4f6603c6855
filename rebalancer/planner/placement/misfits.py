"""Says why a pod has no good landing."""

import numpy as np

from rebalancer.cluster.quantities import describe
from rebalancer.planner.cost.placement_cost import PlacementCost, memory_room
from rebalancer.planner.cost.platforms import FOREIGN, runnable
from rebalancer.planner.eligibility.storage import volume_text
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler import filters
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import Prediction

SAMPLED = "the scheduler looks at only some nodes of a cluster this large"


def no_fit(cost: PlacementCost, wanted: Mask) -> Blocked:
    """Why none of the wanted nodes takes it. The old pod must be vacating."""
    sim, state, new = cost.sim, cost.sim.state, cost.replacement
    if not (count := int(np.count_nonzero(wanted))):
        return Blocked(Reason.NO_GAIN, "no node that is in use and in scope would be better")
    verdicts = filters.verdicts(state, new)
    limit = sim.facts.policy.usage.memory_ceiling
    ceiling = f"with real memory use unknown, or then over usage.memoryCeiling ({limit:g}%)"
    verdicts[ceiling] = memory_room(sim, cost.pod)
    verdicts[FOREIGN] = runnable(sim, cost.pod)
    tally = filters.tally(verdicts, wanted)
    nodes = "the one better node" if count == 1 else f"the {count} better nodes"
    detail = f"of {nodes}: " + ", ".join(f"{n} {name}" for name, n in tally.items())
    for resource, enough in filters.room(state, new).items():
        if filters.SHORT_OF + resource in tally and (row := state.row.get(resource)) is not None:
            free = state.allocatable[row] - state.requested[row]
            near = wanted & cost.eligible & ~enough
            node = int(np.where(near, free, np.iinfo(np.int64).min).argmax())
            needed = describe(resource, new.spec.requests.get(resource, 1))
            has = describe(resource, max(0, int(free[node])))
            detail += f"; {state.table.names[node]} has {has} free, and it needs {needed}"
            break
    if filters.OUT_OF_REACH in tally:
        detail += f"; {volume_text(sim.facts, cost.pod)}"
    return Blocked(Reason.NO_FIT, detail)


def bad_landing(sim: Simulation, prediction: Prediction, good: Mask, tainted: Mask) -> Blocked:
    node = int((prediction.likely(tainted) & ~good).argmax())
    if not prediction.steerable:
        cause = "it tolerates every taint, so it cannot be steered"
    elif not sim.facts.taintable[node]:
        cause = "that node may not be tainted"
    elif prediction.sampled:
        cause = SAMPLED
    else:
        cause = "a soft taint does not outweigh its other scores"
    return Blocked(Reason.BAD_LANDING, f"it could land on {sim.table.names[node]}: {cause}")
