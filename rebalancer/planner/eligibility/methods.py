"""How a pod can go without downtime: by a surge wherever it can, and else by an eviction."""

from contextlib import suppress

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import HOSTNAME
from rebalancer.cluster.selectors import LabelSelector, SelectorIndex
from rebalancer.errors import InputError
from rebalancer.planner.eligibility import budgets
from rebalancer.planner.eligibility.candidate import Candidate
from rebalancer.planner.eligibility.protections import lacks_replicas
from rebalancer.planner.plan import Method
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.planner.simulation import Simulation
from rebalancer.policy.schema import Protection
from rebalancer.scheduler.volumes import is_exclusive

_REPLICAS_FOR_EACH_MOVE = {Method.SURGE: 5, Method.EVICT: 10}  # of one workload, under way at once


class Methods:
    def __init__(self, sim: Simulation) -> None:
        self._sim, self._facts = sim, sim.facts
        self._adopters_by_label: dict[str, SelectorIndex[str]] = {}
        # By exemplar: the health of pod and workload at which a surge was its only method.
        self._surging: dict[Pod, tuple[bool, int, int]] = {}
        self._no_surge: dict[Pod, str] = {}

    def choose(self, candidate: Candidate) -> list[Method] | Blocked:
        """The ways that it may go, the best first."""
        pod, workload = candidate.pod, candidate.workload
        like, health = self._facts.exemplar(pod), (pod.ready, workload.ready, workload.replicas)
        if self._surging.get(like) == health:
            return [Method.SURGE]
        if isinstance(budget := budgets.budget_of(candidate), Blocked):
            return budget
        if not pod.ready:
            barred = budget and not budgets.allows_unready_eviction(budget, workload)
            return budgets.exhausted(budget) if budget and barred else [Method.EVICT]

        spare = budgets.spare(budget, workload) if budget else 1
        no_quota = budgets.no_quota(candidate)
        no_surge = self.no_surge(pod) or no_quota or "its PDB is short" * (spare < 0)
        ways = [] if no_surge else [Method.SURGE]
        lone, downtime = workload.ready < 2, Protection.DOWNTIME in candidate.lifted
        pressing = candidate.motive.pressing or downtime
        # Where no node fits a surge, only topology spread can let an eviction's replacement in.
        wanted = no_surge or (pressing and pod.spec.topology_spread_constraints)
        if not (no_surge or pod.spec.topology_spread_constraints):
            self._surging[like] = health
        if wanted and spare > 0 and (downtime or not lone):
            fits = not no_quota or (pressing and not budgets.no_quota(candidate, once_gone=True))
            if fits and (pressing or self._can_spare_a_pod(candidate)):
                if not (uncovered := self._uncovered(candidate)):
                    ways.append(Method.EVICT)
                elif not ways:
                    return uncovered
        if ways:
            return ways
        if budget and spare < 1:
            return budgets.exhausted(budget, "" if spare < 0 else no_surge)
        if no_quota:
            return Blocked(Reason.ADMISSION, no_quota)
        return Blocked(Reason.DOWNTIME if lone else Reason.NO_SURGE, f"it cannot surge: {no_surge}")

    def is_busy(self, candidate: Candidate, method: Method) -> bool:
        """Whether the moves under way have taken up what this one needs."""
        flight, pod, workload = self._sim.flight, candidate.pod, candidate.workload
        if not flight or pod.finished:
            return False
        if moving := flight.of_workload(name := workload.id):
            owner = workload.owner
            own = owner.max_surge if method is Method.SURGE else owner.max_unavailable
            if (
                name not in self._sim.progress.proven
                or pod in flight.arrivals
                or moving >= workload.replicas // _REPLICAS_FOR_EACH_MOVE[method]
                or flight.of_workload(name, method) >= max(1, own)
            ):
                return True
        if (
            pod.namespace in self._facts.quotas
            and flight.new_pods(pod.namespace)
            and budgets.no_quota(candidate, in_flight=True)
        ):
            return True
        for budget in self._facts.budgets(pod) if pod.ready and flight.evictions else ():
            charged = flight.charged_to(budget)
            if charged and budgets.spare(budget, workload) - charged < (method is Method.EVICT):
                return True
        return False

    def may_retry(self, candidate: Candidate, tries: int) -> bool:
        """Whether it may surge, and have new pods that land badly evicted before they are Ready."""
        sim, pod = self._sim, candidate.pod
        if not pod.ready or self.no_surge(pod):
            return False
        if any(budgets.spare(one, candidate.workload) < 0 for one in self._facts.budgets(pod)):
            return False
        # Until they have gone, those pods count for quota, and keep others out of their zones.
        terms = sim.state.census.terms(pod.namespace, sim.replacement(pod).spec)
        if any(not (t.attracts or t.weight) and t.topology_key != HOSTNAME for t in terms):
            return False
        return not budgets.no_quota(candidate, extra=tries)

    def no_surge(self, pod: Pod) -> str:
        """Why no extra pod may run for a while, or ""."""
        if (why := self._no_surge.get(pod := self._facts.exemplar(pod))) is None:
            why = self._no_surge[pod] = self._against_surging(pod)
        return why

    def _against_surging(self, pod: Pod) -> str:
        facts, owner = self._facts, self._sim.workloads.of(pod).owner
        if owner.no_surge:
            return owner.no_surge
        if (label := owner.detach_label) not in pod.labels:
            return f"it lacks the label {label}"
        if not facts.policy.methods.surge:
            return "surging is off in the policy, or patching pods is not permitted"
        for name in pod.spec.claims:
            claim = facts.snapshot.claims.get((pod.namespace, name))
            if not claim or is_exclusive(claim):
                return f"only one node at a time can attach its claim {name}"
        selectors = self._sim.state.services.matching(pod.namespace, pod.labels)
        selectors += [b.spec.selector.compiled() for b in facts.budgets(pod) if b.spec.selector]
        if any(rule.key == label for selector in selectors for rule in selector):
            return f"a Service or a PDB selects it by {label}"
        if adopters := self._adopters(label):
            detached = {key: value for key, value in pod.labels.items() if key != label}
            if found := adopters.matching(pod.namespace, detached):
                return f"{found[0]} would adopt it once it was detached"
        return ""

    def _can_spare_a_pod(self, candidate: Candidate) -> bool:
        """Its own rollouts take pods down first, and no HPA already wants more than it has."""
        workload = candidate.workload
        hpas = self._facts.hpas.get(workload.id, ())
        at_maximum = any(workload.replicas >= hpa.spec.max_replicas for hpa in hpas)
        return workload.owner.max_unavailable > 0 and not at_maximum

    def _uncovered(self, candidate: Candidate) -> Blocked | None:
        soak = 0.0
        with suppress(InputError):  # a protection reports the bad annotation
            soak = candidate.soak.total_seconds()
        shaky = sum(pod is not candidate.pod for pod in self._sim.shaky(candidate.workload, soak))
        if Protection.SHORT in candidate.lifted:
            last = shaky == candidate.workload.ready - 1
            shaky *= last and Protection.DOWNTIME not in candidate.lifted
        elif short := lacks_replicas(candidate):
            return short
        detail = f"{shaky} of its other replicas only just became Ready, or restarted"
        return Blocked(Reason.SHORT, detail) if shaky else None

    def _adopters(self, label: str) -> SelectorIndex[str]:
        """Controllers that take in any ownerless pod without that label, and may then delete it."""
        if (index := self._adopters_by_label.get(label)) is None:
            index = self._adopters_by_label[label] = SelectorIndex()
            snapshot = self._facts.snapshot
            for kind, owners in (
                ("ReplicaSet", snapshot.replica_sets),
                ("ReplicationController", snapshot.replication_controllers),
                ("DaemonSet", snapshot.daemon_sets),
            ):
                for owner in owners.values():
                    own = owner.spec.selector
                    needs_it = isinstance(own, LabelSelector) and label in own.match_labels
                    if not needs_it and (selector := owner.selector):
                        index.add(owner.namespace, selector, f"{kind} {owner.name}")
        return index
