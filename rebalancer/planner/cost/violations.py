"""The rules that a pod would break on each node."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass
from enum import StrEnum, auto
from functools import reduce

import numpy as np

from rebalancer.autoscaler.taints import is_lasting
from rebalancer.cluster.podspec import Taint
from rebalancer.cluster.selectors import equalities, selector_text
from rebalancer.planner.simulation import Simulation
from rebalancer.policy.schema import PoolRule, Preferences, Rules
from rebalancer.policy.values import named_in
from rebalancer.scheduler import affinity, spread
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.nodes import Ints, Mask
from rebalancer.scheduler.replacement import Replacement


class Rule(StrEnum):
    """Each is named as the field of `goals.rules` or `goals.apart` that turns it on."""

    TAINTS = auto()
    NAMESPACE_SELECTOR = auto()
    NODE_AFFINITY = auto()
    POD_AFFINITY = auto()
    POD_ANTI_AFFINITY = auto()
    SPREAD = auto()
    POOL_RULES = auto()
    FAIR_SHARE = auto()
    SOFT_ANTI_AFFINITY = auto()
    SOFT_SPREAD = auto()


@dataclass(frozen=True, slots=True)
class Violation:
    rule: Rule
    cost: Ints | Mask  # by node; above 0 where the rule is broken
    text: str
    pool_rule: PoolRule | None = None


def chosen(taints: list[Taint], settings: Rules | Preferences) -> list[Taint]:
    """Those that the policy takes as a reason to leave."""

    def listed(taint: Taint, names: tuple[str, ...]) -> bool:
        return taint.key in names or f"{taint.key}={taint.value}" in names

    return [
        taint
        for taint in taints
        if (listed(taint, settings.only_taints) if settings.only_taints else is_lasting(taint))
        and not listed(taint, settings.ignore_taints)
    ]


def pool_violations(sim: Simulation, pod: Replacement) -> Iterator[Violation]:
    for rule in sim.facts.policy.pools.rules:
        nodes, labelled = sim.table.selected(rule.nodes.selector), rule.pod_selector.matches
        at_home = named_in(pod.namespace, rule.home_of) and labelled(pod.labels)
        welcome = at_home or (named_in(pod.namespace, rule.only) and labelled(pod.labels))
        if at_home and nodes.any():
            yield Violation(
                Rule.POOL_RULES, ~nodes, f"it belongs on the nodes {rule.nodes.text}", rule
            )
        if rule.only and not welcome:
            text = f"only {', '.join(rule.only)} belong on the nodes {rule.nodes.text}"
            yield Violation(Rule.POOL_RULES, nodes, text, rule)


def node_violations(sim: Simulation, pod: Replacement, settings: Rules) -> Iterator[Violation]:
    """Those that depend on the node alone."""
    table, spec = sim.table, pod.spec
    for taint in chosen(table.untolerated(spec.tolerations, hard=True), settings):
        tainted = table.count_taints([taint])
        yield Violation(Rule.TAINTS, tainted, f"it does not tolerate the node's taint {taint}")
    imposed = sim.facts.admission.rules(pod.namespace).node_selector
    if selector := equalities(imposed):
        text = f"its namespace selects the nodes {selector_text(selector)}"
        yield Violation(Rule.NAMESPACE_SELECTOR, ~table.selected(selector), text)
    own = {k: v for k, v in (spec.node_selector or {}).items() if imposed.get(k) != v}
    if selector := equalities(own):
        text = f"the node does not match its selector {selector_text(selector)}"
        yield Violation(Rule.NODE_AFFINITY, ~table.selected(selector), text)
    if spec.node_affinity and (required := spec.node_affinity.required):
        terms = [t.match_expressions + t.match_fields for t in required.node_selector_terms or ()]
        text = f"the node does not meet its affinity for {' or '.join(map(selector_text, terms))}"
        yield Violation(Rule.NODE_AFFINITY, ~table.in_any_term(required), text)
    yield from pool_violations(sim, pod)


def neighbour_violations(sim: Simulation, pod: Replacement) -> Iterator[Violation]:
    """Those that depend on other pods. The pod itself must be off the simulation."""
    state = sim.state
    if (clashes := affinity.conflicts(state, pod, Presence.STAYING)) is not None:
        yield Violation(
            Rule.POD_ANTI_AFFINITY, clashes, "it is beside a pod that it must keep apart from"
        )
    if (near := affinity.near_companions(state, pod, Presence.STAYING)) is not None:
        yield Violation(Rule.POD_AFFINITY, ~near, "it is not beside the pods that it requires")
    if pod.spec.topology_spread_constraints:
        for rule in spread.declared(state, pod, Presence.STAYING, hard=True):
            key, skew = rule.constraint.topology_key, rule.constraint.max_skew
            cost = rule.added_excess() + ~rule.topology.labelled
            yield Violation(Rule.SPREAD, cost, f"its spread over {key} is beyond maxSkew {skew}")


def deserted(sim: Simulation, pod: Replacement, source: int) -> Mask | None:
    """Where it would leave pods behind that require it beside them. It must be vacating."""
    census, found = sim.state.census, None
    for term, followers in census.holders(pod.namespace, pod.labels, Presence.STAYING):
        if term.attracts and not term.weight:
            topology = sim.table.topology(term.topology_key)
            others = census.nodes_for([term], Presence.STAYING)
            if topology.around(followers)[source] and not topology.around(others)[source]:
                away: Mask = topology.domain != topology.domain[source]
                found = away if found is None else found | away
    return found


def total(found: list[Violation], only: Callable[[Violation], bool] = bool) -> Ints | None:
    costs = [violation.cost for violation in found if only(violation)]
    return reduce(np.add, costs[1:], costs[0].astype(np.int64)) if costs else None
