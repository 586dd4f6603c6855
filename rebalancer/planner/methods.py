"""How a pod can go without downtime, within its PDB and its namespace's quota."""

from functools import cached_property

from rebalancer.cluster.budgets import desired_healthy, means_never, rule_text
from rebalancer.cluster.marks import TEMPLATE_HASH
from rebalancer.cluster.objects import Budget
from rebalancer.cluster.podspec import HOSTNAME
from rebalancer.cluster.selectors import LabelSelector, SelectorIndex
from rebalancer.cluster.snapshot import Key
from rebalancer.planner.board import Board
from rebalancer.planner.plan import Method
from rebalancer.planner.protections import Case
from rebalancer.planner.reasons import Blocked, Reason
from rebalancer.policy.schema import Goal, Protection
from rebalancer.scheduler.quota import quota_shortfall
from rebalancer.scheduler.volumes import is_exclusive

# Not a refusal: the pod can go once the current wave is over.
LATER = Blocked(Reason.LIMIT, "other moves are under way")
# Worth one replica fewer for a moment, even where the workload's own rollouts avoid that.
_PRESSING = (Goal.RULES, Goal.CONSOLIDATE, Goal.RETIRE)


class Methods:
    def __init__(self, board: Board) -> None:
        self._board = board

    def choose(self, case: Case) -> list[Method] | Blocked:
        """The ways that it may go, the best first."""
        pod, workload = case.pod, case.workload
        budgets = [] if pod.phase != "Running" else self._board.budgets(pod)
        if len(budgets) > 1:
            names = " and ".join(budget.name for budget in budgets)
            return Blocked(Reason.BUDGET_OVERLAP, f"{names} overlap, so every eviction fails")
        budget = budgets[0] if budgets else None
        if budget and means_never(budget):
            return Blocked(Reason.BUDGET, f"PDB {budget.name} has {rule_text(budget)}")
        if budget and budget.spec.min_available is None and budget.spec.max_unavailable is None:
            return Blocked(Reason.BUDGET, f"PDB {budget.name} sets no limit, so it allows nothing")
        spare = self._spare(budget, case) if budget else 1
        if not pod.ready:
            always = budget and budget.spec.unhealthy_pod_eviction_policy == "AlwaysAllow"
            intact = spare > 0 or (budget and spare == 0 and budget.status.desired_healthy > 0)
            return (
                self._budget_refusal(budget)
                if budget and not (always or intact)
                else [Method.EVICT]
            )

        no_quota = self._no_quota(case)
        no_surge = self.no_surge(case) or no_quota or ("its PDB is short" if spare < 0 else "")
        ways = [] if no_surge else [Method.SURGE]
        lone, downtime = workload.ready < 2, Protection.DOWNTIME in case.lifted
        pressing = case.goal in _PRESSING or downtime
        # After a surge, only topology spread can make room for an eviction's replacement.
        wanted = no_surge or (pressing and pod.spec.topology_spread_constraints)
        gentle = workload.owner.max_unavailable > 0 and not self._at_hpa_maximum(case)
        if wanted and spare > 0 and (downtime or not lone):
            has_quota = not no_quota or (pressing and not self._no_quota(case, once_gone=True))
            if has_quota and (pressing or gentle):
                if not (uncovered := self._uncovered(case)):
                    ways.append(Method.EVICT)
                elif not ways:
                    return uncovered
        if ways:
            return ways
        if budget and spare < 1:
            return self._budget_refusal(budget, "" if spare < 0 else no_surge)
        if no_quota:
            return Blocked(Reason.ADMISSION, no_quota)
        return Blocked(Reason.DOWNTIME if lone else Reason.NO_SURGE, f"it cannot surge: {no_surge}")

    def _uncovered(self, case: Case) -> Blocked | None:
        """A sibling that has only just become Ready, or has just restarted, may not last."""
        others = case.workload.ready - 1
        needed = min(1, others) if Protection.SHORT in case.lifted else others
        if Protection.DOWNTIME in case.lifted and Protection.SHORT in case.lifted:
            return None
        if (cover := self._board.cover(case.workload, case.pod)) >= needed:
            return None
        detail = f"{others - cover} of its other replicas only just became Ready, or restarted"
        return Blocked(Reason.SHORT, detail)

    def busy(self, case: Case, method: Method) -> bool:
        """Whether the moves under way have taken up what this one needs."""
        flight, workload = self._board.flight, case.workload
        if case.pod.finished:
            return False
        if case.pod in flight.arrivals:
            return True
        if flight.workloads[workload] and workload.id not in self._board.progress.proven:
            return True
        if flight.workloads[workload] >= max(1, workload.replicas // 10):
            return True
        if flight.quota.get(workload.namespace) and self._no_quota(case, in_flight=True):
            return True
        if method is Method.EVICT and flight.evictions[workload] >= max(
            1, workload.owner.max_unavailable
        ):
            return True
        surges = flight.workloads[workload] - flight.evictions[workload]
        if method is Method.SURGE and surges >= max(1, workload.owner.max_surge):
            return True
        if not case.pod.ready or not flight.budgets:
            return False
        return any(
            self._spare(budget, case) - flight.budgets[budget.namespace, budget.name]
            < (method is Method.EVICT)
            for budget in self._board.budgets(case.pod)
        )

    def may_redraw(self, case: Case, tries: int) -> bool:
        """Whether it may surge, and have new pods that land badly evicted before they are Ready."""
        board, pod = self._board, case.pod
        if not pod.ready or self.no_surge(case):
            return False
        if any(self._spare(budget, case) < 0 for budget in board.budgets(pod)):
            return False
        # Until they have gone, those pods count for quota, and keep others out of their zones.
        spec = board.newcomer(pod).spec
        terms = board.state.census.terms(pod.namespace, spec)
        if any(not (t.attracts or t.weight) and t.topology_key != HOSTNAME for t in terms):
            return False
        return self.has_quota_for(case, tries)

    def has_quota_for(self, case: Case, tries: int, *, in_flight: bool = False) -> bool:
        board, pod = self._board, case.pod
        if not (quotas := board.quotas.get(pod.namespace)):
            return True
        spec = board.newcomer(pod).spec
        others = board.flight.quota.get(pod.namespace, []) if in_flight else []
        return not quota_shortfall(quotas, spec, [spec] * tries + others)

    def no_surge(self, case: Case) -> str:
        """Why no extra pod may run for a while, or ""."""
        board, pod, workload = self._board, case.pod, case.workload
        if workload.owner.no_surge:
            return workload.owner.no_surge
        if TEMPLATE_HASH not in pod.labels:
            return f"it lacks the label {TEMPLATE_HASH}"
        if not board.policy.methods.surge:
            return "surging is off in the policy, or patching pods is not permitted"
        for name in pod.spec.claims:
            claim = board.snapshot.claims.get((pod.namespace, name))
            if not claim or is_exclusive(claim):
                return f"only one node at a time can attach its claim {name}"
        selectors = board.state.services.matching(pod.namespace, pod.labels)
        selectors += [b.spec.selector.compiled() for b in board.budgets(pod) if b.spec.selector]
        if any(r.key == TEMPLATE_HASH for selector in selectors for r in selector):
            return f"a Service or a PDB selects it by {TEMPLATE_HASH}"
        detached = {key: value for key, value in pod.labels.items() if key != TEMPLATE_HASH}
        if self._adopters and (found := self._adopters.matching(pod.namespace, detached)):
            return f"{found[0]} would adopt it once it was detached"
        return ""

    def _spare(self, budget: Budget, case: Case) -> int:
        """Healthy pods beyond what it asks. Its status lags by seconds, so we count too."""
        status, workload = budget.status, case.workload
        if any(condition.reason == "SyncFailed" for condition in status.conditions):
            return -1
        # A status that is ahead of its owner's size still counts a pod that has just left.
        shared = status.expected_pods > workload.replicas
        expected = status.expected_pods if shared else workload.replicas
        healthy = status.current_healthy if shared else workload.ready
        return max(healthy, workload.ready) - desired_healthy(budget, expected)

    def _budget_refusal(self, budget: Budget, no_surge: str = "") -> Blocked:
        detail = f"PDB {budget.name} ({rule_text(budget)}) allows no disruption"
        return Blocked(
            Reason.BUDGET, detail + (f", and it cannot surge: {no_surge}" if no_surge else "")
        )

    def _no_quota(self, case: Case, *, once_gone: bool = False, in_flight: bool = False) -> str:
        """A terminating pod counts too, so any move but a StatefulSet's needs room for one more."""
        board, pod = self._board, case.pod
        if not (quotas := board.quotas.get(pod.namespace)):
            return ""
        gone = once_gone or case.workload.controller_kind == "StatefulSet"
        also = board.flight.quota[pod.namespace] if in_flight else []
        return quota_shortfall(quotas, board.newcomer(pod).spec, also, pod.spec if gone else None)

    def _at_hpa_maximum(self, case: Case) -> bool:
        workload = case.workload
        most = self._hpa_maximum.get((workload.namespace, f"{workload.kind}/{workload.name}"))
        return most is not None and workload.replicas >= most

    @cached_property
    def _hpa_maximum(self) -> dict[Key, int]:
        found: dict[Key, int] = {}
        for hpa in self._board.snapshot.hpas.values():
            key = (
                hpa.namespace,
                f"{hpa.spec.scale_target_ref.kind}/{hpa.spec.scale_target_ref.name}",
            )
            found[key] = min(found.get(key, hpa.spec.max_replicas), hpa.spec.max_replicas)
        return found

    @cached_property
    def _adopters(self) -> SelectorIndex[str]:
        """Controllers that take in any ownerless pod with their labels, and may then delete it."""
        snapshot = self._board.snapshot
        index: SelectorIndex[str] = SelectorIndex()
        for kind, owners in (
            ("ReplicaSet", snapshot.replica_sets),
            ("ReplicationController", snapshot.replication_controllers),
            ("DaemonSet", snapshot.daemon_sets),
        ):
            for owner in owners.values():
                own = owner.spec.selector
                hashed = isinstance(own, LabelSelector) and TEMPLATE_HASH in own.match_labels
                if not hashed and (selector := owner.selector):
                    index.add(owner.namespace, selector, f"{kind} {owner.name}")
        return index
