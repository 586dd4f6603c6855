"""A pin holds the scheduler to one node that we choose. Nothing is tainted, or made twice."""

from rebalancer.cluster.pins import pin_key
from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.placement.proposal import Landing
from rebalancer.planner.plan import MoveSummary, Refusal
from rebalancer.planner.reasons import Reason
from rebalancer.planner.simulation import Simulation
from rebalancer.scheduler.nodes import Mask
from rebalancer.scheduler.predict import Prediction, among
from rebalancer.words import count

_WORTH_MENTIONING = 10  # tainted nodes


def can_pin(candidate: Candidate) -> bool:
    """A pod with a volume that is yet to be provisioned is refused before it gets here."""
    return candidate.facts.pins and bool(pin_key(candidate.pod, candidate.workload.owner.kind))


def saves_a_wait(candidate: Candidate) -> bool:
    """Its replacement comes only once it has stopped. Unless that is pinned, all moves wait."""
    return not candidate.workload.owner.replaces_at_once and can_pin(candidate)


def is_key_taken(candidate: Candidate) -> bool:
    """A pin that is still waiting for its own pod would catch this one's replacement too."""
    if not (unbound := candidate.sim.flight.unbound):
        return False
    return pin_key(candidate.pod, candidate.workload.owner.kind) in unbound.values()


def awaited(sim: Simulation) -> Mask:
    """The targets of pinned pods that are yet to be bound, which look emptier than they will be."""
    flight = sim.flight
    if not flight.unbound:
        return sim.table.nowhere
    return sim.table.named(flight.moves[u].move.target for u in flight.unbound if u in flight.moves)


def pin(candidate: Candidate, prediction: Prediction, nodes: Mask, tainted: Mask) -> Landing:
    """To the one of these nodes that the scheduler would like best."""
    choices = nodes.nonzero()[0]
    target = choices[0] if len(choices) == 1 else among(nodes, prediction.totals(tainted)).argmax()
    return pin_to(candidate.sim, int(target), tainted)


def pin_to(sim: Simulation, target: int, tainted: Mask) -> Landing:
    only = sim.table.nowhere.copy()
    only[target] = True
    return Landing(target, only, tainted, pinned=True, awaits_pins=False)


def what_pins_would_gain(moves: list[MoveSummary], refusals: list[Refusal]) -> str:
    """One line, or "" if it is too little to mention."""
    retried = sum(move.tries > 1 for move in moves)
    tainted = len({node for move in moves for node in move.steer})
    stuck = sum(refusal.reason is Reason.BAD_LANDING for refusal in refusals)
    gains = [f"could move {count(stuck, 'more pod')}"] * bool(stuck)
    gains += [f"would throw no new pod away, as {count(retried, 'move')} may"] * bool(retried)
    gains += [f"would not taint {tainted:,} nodes to steer pods"] * (tainted >= _WORTH_MENTIONING)
    if not gains:
        return ""
    return f"With `rebalancer pins install`, this plan {' and '.join(gains)}."
