"""How much a run risks at once: it starts slowly, and trusts a node once a pod is Ready there."""

from collections import Counter, defaultdict
from collections.abc import Collection
from functools import partial

from msgspec.structs import replace

from rebalancer.cluster.memory import Memory, Subject
from rebalancer.executor.flight import Flight, Phase
from rebalancer.executor.health import Symptom
from rebalancer.executor.ledger import Ledger
from rebalancer.planner.duration import SOAKING_FACTOR
from rebalancer.planner.move import Caution
from rebalancer.planner.plan import Method
from rebalancer.words import count

_MOST_UNTRIED = 2  # of our pods on a node, until one is Ready there
_BEFORE_READY = (Symptom.REJECTED, Symptom.STUCK, Symptom.NOT_READY)


class Pace:
    def __init__(self, ledger: Ledger) -> None:
        self._ledger, memory = ledger, ledger.memory.current()
        self._proven = 0
        self._wary = memory.wary
        self._short = [shortfall.workload for shortfall in memory.shortfalls]
        self._sound: set[str] = set()  # nodes where one of our pods has become Ready
        self._failed_on: Counter[str] = Counter()  # in this run, by node
        self._broken: set[str] = set()
        # By node: the workloads whose new pods did not start there, in this run or lately.
        self._suspects: defaultdict[str, dict[str, str]] = defaultdict(dict)
        for backoff in memory.active(Subject.WORKLOAD, ledger.now()).values():
            if backoff.node:
                self._suspects[backoff.node][backoff.name] = backoff.why

    def has_room(self, flights: Collection[Flight], in_flight: int, most_surges: int) -> bool:
        limits, failures = self._ledger.policy.limits, len(self._ledger.failures)
        at_risk = (
            1 if self._wary and not self._proven else limits.failures - failures + self._proven
        )
        unproven = sum(f.phase < Phase.PROVEN and bool(f.move.target) for f in flights)
        starting = sum(f.phase < Phase.READY for f in flights)
        return (
            unproven < at_risk
            and starting < in_flight
            and len(flights) < SOAKING_FACTOR * in_flight
            and sum(f.move.method is Method.SURGE for f in flights) < most_surges
        )

    def caution(self, flights: Collection[Flight]) -> Caution:
        sent = self._failed_on + Counter(f.node for f in flights if f.node)
        closed = {node for node, pods in sent.items() if pods >= _MOST_UNTRIED} - self._sound
        nodes = frozenset(closed | self._broken)
        failing = nodes & {*self._failed_on, *(f.node for f in flights if f.trouble)}
        return Caution(nodes, bool(self._short and not self._proven), failing=failing)

    def explain(self) -> None:
        """Says what still held moves back when the run ended."""
        caution = self.caution(())
        if caution.surge_only:
            self._ledger.note(
                f"No pod is evicted until a surge succeeds: {', '.join(self._short[:3])} "
                "has had no Ready replacement since an earlier eviction"
            )
        for node in sorted(caution.nodes - self._broken):
            failed = count(self._failed_on[node], "new pod")
            self._ledger.note(
                f"No more pods were sent to node {node}: {failed} did not start there"
            )

    def saw_ready(self, node: str) -> None:
        if node not in self._sound:
            self._sound.add(node)
            if self._suspects.pop(node, None):
                self._ledger.memory.edit(partial(_without_suspicion, node))
            for suspect in list(self._failed_on):
                self._weigh(suspect, stuck=False)

    def saw_proof(self) -> None:
        self._proven += 1
        if self._ledger.memory.current().wary and not self._ledger.ending:
            self._ledger.memory.edit(lambda memory: replace(memory, wary=False))

    def saw_failure(self, flight: Flight) -> None:
        """Backs off the workload or, if that is the cause, the node."""
        ledger, workload, why = self._ledger, flight.move.workload, flight.result.detail
        symptom = flight.trouble.symptom if flight.trouble else None
        node = flight.new.node if flight.new and symptom in _BEFORE_READY else ""
        if node in self._sound and symptom is Symptom.NOT_READY:
            node = ""
        if node:
            self._failed_on[node] += 1
            self._suspects[node][workload] = why
            if symptom is Symptom.REJECTED:
                self._blame(node, why)
            self._weigh(node, stuck=symptom is Symptom.STUCK)
        if node not in self._broken:
            ledger.memory.back_off(Subject.WORKLOAD, workload, why, node)
            ledger.count_failure(workload, why)

    def _weigh(self, node: str, *, stuck: bool) -> None:
        """Two workloads have failed there. Unless their pods were stuck, a registry or the like
        may be the cause, so it takes a pod that is Ready elsewhere as well."""
        failed = self._suspects.get(node, {})
        if len(failed) >= _MOST_UNTRIED and node not in self._sound and (stuck or self._sound):
            last = next(reversed(failed.values()))
            self._blame(
                node, f"the new pods of {len(failed)} workloads did not start; the last: {last}"
            )

    def _blame(self, node: str, why: str) -> None:
        if node in self._broken:
            return
        ledger = self._ledger
        self._broken.add(node)
        for workload in self._suspects.pop(node, ()):
            ledger.failures.pop(workload, None)
        ledger.memory.edit(lambda m: replace(m, backoffs=[b for b in m.backoffs if b.node != node]))
        ledger.memory.back_off(Subject.NODE, node, why)
        ledger.note(f"Node {node} is backed off: {why}")
        ledger.count_failure(f"node {node}", why)


def _without_suspicion(node: str, memory: Memory) -> Memory:
    backoffs = [replace(b, node="") if b.node == node else b for b in memory.backoffs]
    return replace(memory, backoffs=backoffs)
