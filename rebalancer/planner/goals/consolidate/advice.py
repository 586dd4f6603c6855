"""The few protections to lift that would free the most nodes, and what each would risk."""

import shlex
from collections.abc import Iterator, Sequence
from dataclasses import replace

from rebalancer.autoscaler.pools import HOURS_A_MONTH
from rebalancer.cluster.marks import ALLOW
from rebalancer.cluster.pods import Pod
from rebalancer.cluster.workloads import Workload
from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.eligibility.gate import Lifts
from rebalancer.planner.eligibility.harms import harm
from rebalancer.planner.goals.consolidate.emptying import Emptying
from rebalancer.planner.goals.consolidate.selection import Selection
from rebalancer.planner.goals.mover import Mover
from rebalancer.planner.plan import Advice
from rebalancer.planner.reasons import Blocked
from rebalancer.planner.simulation import Phase
from rebalancer.policy.schema import Protection
from rebalancer.words import some

_MOST_ADVICE, _MOST_TRIED = 3, 10
_ALLOWANCES = {
    Protection.LOCAL_DATA: "local data",
    Protection.STATEFUL: "stateful moves",
    Protection.DOWNTIME: "downtime",
    Protection.ANNOTATED: "a move despite its annotation",
    Protection.OWNER: "a move despite its owner",
    Protection.DRIFT: "a newer image",
}

_Change = frozenset[tuple[Workload, Protection]]


def advise(movers: Sequence[Mover], selection: Selection, nodes: list[int]) -> list[Advice]:
    """For `nodes`, which stay. Each piece is simulated, on top of those before it."""
    sim, found = selection.sim, list[Advice]()
    needs = {node: change for node in nodes if (change := _needed(movers[0], selection, node))}

    def promise(change: _Change) -> float:
        saving = sum(sim.facts.prices[node] for node, own in needs.items() if own <= change)
        return float(saving / len({workload for workload, _ in change}))

    # Of like promises, the first by name; the sort is stable.
    changes = sorted(dict.fromkeys(needs.values()), key=len)[: _MOST_TRIED**2]
    taken: _Change = frozenset()
    with sim.fork():
        for change in sorted(changes, key=promise, reverse=True)[:_MOST_TRIED]:
            lifts = _lifts(taken | change)
            lifted = [replace(mover, gate=mover.gate.lifting(lifts)) for mover in movers]
            unlocked = [n for n, own in needs.items() if own <= change and sim.occupants[n]]
            pods = {sim.workloads.of(pod): pod for n in unlocked for pod in sim.tenants(n)}
            if freed := list(_free(lifted, unlocked)):
                taken |= change
                found.append(_advice(lifted[0], change, pods, freed))
            if len(found) == _MOST_ADVICE:
                break
    return found


def _needed(mover: Mover, selection: Selection, node: int) -> _Change:
    """All that must be lifted for the node's pods to go; nothing, if that would not be enough."""
    change: set[tuple[Workload, Protection]] = set()
    for pod, _ in selection.blockers(node):
        assert pod
        while isinstance(why := mover.gate.lifting(_lifts(change)).ever(pod), Blocked):
            if why.reason.passes:
                break
            entry = (selection.sim.workloads.of(pod), why.reason.lifted_by)
            if entry[1] not in _ALLOWANCES or entry in change:
                return frozenset()
            change.add((entry[0], Protection(entry[1])))
    return frozenset(change)


def _lifts(change: _Change | set[tuple[Workload, Protection]]) -> Lifts:
    return {one: frozenset(lift for other, lift in change if other is one) for one, _ in change}


def _free(movers: list[Mover], nodes: list[int]) -> Iterator[int]:
    sim = movers[0].gate.sim
    selection = Selection(movers, {}, nodes)
    emptying = Emptying(selection, set())
    sim.reserve(selection.targets, by=sim.reserved_by)
    for node in (node for node in selection.order if node in nodes):
        sim.set_phase(node, Phase.CANDIDATE)
        if emptying.simulate(node, keep=True):
            sim.set_phase(node, Phase.KEPT)
            continue
        for pod in list(sim.tenants(node)):  # those that were sure of a landing
            if pod in sim.reservations:
                sim.suppose(pod, sim.reservations[pod])
        yield node


def _advice(mover: Mover, change: _Change, pods: dict[Workload, Pod], nodes: list[int]) -> Advice:
    sim, wishes, risks, commands = mover.gate.sim, [], [], []
    for workload, lifts in sorted(_lifts(change).items(), key=lambda entry: entry[0].id):
        if workload not in pods:
            continue
        candidate = mover.gate.candidate(pods[workload])
        what = " and ".join(text for lift, text in _ALLOWANCES.items() if lift in lifts)
        wishes.append(f"{what} for {workload.namespace}/{workload.name}")
        whose = f"{workload.name}: " * (len({one for one, _ in change}) > 1)
        risks.append(whose + (harm(candidate) or "it restarts on another node"))
        commands.append(_command(candidate, lifts))
    return Advice(
        change=f"allow {some(wishes)}",
        nodes=tuple(sim.table.names[node] for node in nodes),
        monthly_saving=round(float(sim.facts.prices[nodes].round(4).sum()) * HOURS_A_MONTH, 2),
        risk="; ".join(risks),
        commands=tuple(commands),
    )


def _command(candidate: Candidate, lifts: frozenset[str]) -> str:
    """A pod's own annotation outranks its workload's, and an unknown owner's is not read."""
    workload, had = candidate.workload, candidate.annotations.get(ALLOW, "")
    names = sorted({*lifts, *(name.strip() for name in had.split(","))} - {""})
    targets = [f"pod/{pod.name}" for pod in workload.pods if pod.uid[-1] != "+"]
    if workload.top and ALLOW not in candidate.pod.annotations:
        kind = workload.kind if workload.parent else workload.controller_kind
        targets = [f"{kind.lower()}/{workload.top.name}"]
    words = ["kubectl", "annotate", "-n", workload.namespace, *targets, "--overwrite"]
    return shlex.join([*words, f"{ALLOW}={','.join(names)}"])
