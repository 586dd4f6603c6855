"""Evicting one pod: the API server's answers, and when to ask again."""

from collections.abc import Awaitable, Callable
from dataclasses import dataclass
from enum import Enum, auto

import anyio

from rebalancer.cluster.budgets import is_current
from rebalancer.cluster.pods import Pod
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Document, is_refusal
from rebalancer.executor.flight import Skip
from rebalancer.executor.pods import pod_path, read_pod
from rebalancer.executor.session import Session
from rebalancer.kube.client import ApiError, OutcomeUnknown
from rebalancer.planner.reasons import Blocked, Reason


class Answer(Enum):
    EVICTED = auto()  # or, in a dry run, it would be
    GONE = auto()  # before we came to it
    WITHHELD = auto()  # we did not ask, because the pod may no longer go
    BUDGET = auto()  # its PDB allows no disruption now
    OVERLAP = auto()  # several PDBs select it
    REFUSED = auto()  # by a role or by admission
    AGAIN = auto()  # nothing was done, for a reason that may pass
    UNKNOWN = auto()  # the pod is still there, but the request may yet take effect


_REASONS = {
    Answer.BUDGET: Reason.BUDGET,
    Answer.OVERLAP: Reason.BUDGET_OVERLAP,
    Answer.REFUSED: Reason.ADMISSION,
}


@dataclass(frozen=True, slots=True)
class Reply:
    answer: Answer
    detail: str = ""

    def as_error(self) -> Exception:
        """For a move that has changed nothing yet, and so need not start."""
        if self.answer is Answer.GONE:
            return Skip(Blocked(Reason.ROLLOUT, "it has already gone"))
        if reason := _REASONS.get(self.answer):
            return Skip(Blocked(reason, self.detail), lasting=True)
        return ClusterError(self.detail)


class Eviction:
    def __init__(self, session: Session, pod: Pod, *, dry_run: bool = False) -> None:
        self._session, self._live, self._pod, self._dry_run = session, session.live, pod, dry_run
        self.in_doubt = False  # a request may yet take effect

    async def carry_out(
        self, may_go: Callable[[], Awaitable[bool]] | None = None, budget_patience: float = 0
    ) -> Reply:
        """Asks `may_go` before each try. A PDB that says no gets that many seconds to relent."""
        session, timing = self._session, self._session.timing
        began, tries = anyio.current_time(), 0
        while True:
            allowed = may_go is None or await may_go()
            now = self._live.pod(self._pod)
            if not now or now.deleting:
                reply = Reply(Answer.GONE)
            else:
                reply = await self.request() if allowed else Reply(Answer.WITHHELD)
            if reply.answer is Answer.GONE and self.in_doubt:
                return Reply(Answer.EVICTED)
            patience = 0.0
            if reply.answer in (Answer.AGAIN, Answer.UNKNOWN):
                patience = timing.lag
            elif reply.answer is Answer.BUDGET:
                # The API server refuses every eviction under a PDB that has no status yet.
                counted = all(map(is_current, self._live.budgets_of(self._pod)))
                patience = budget_patience or (0 if counted else timing.lag)
            pause = timing.retry * 2 ** min(tries, 3)
            give_up = min(began + patience, session.halted_at + timing.last_wait)
            if anyio.current_time() + pause > give_up:
                return reply
            tries += 1
            await anyio.sleep(pause)
            if reply.answer is Answer.BUDGET and budget_patience:
                await session.wait(self._budgets_allow, min(timing.settle, patience))

    def _budgets_allow(self) -> bool:
        return all(b.status.disruptions_allowed > 0 for b in self._live.budgets_of(self._pod))

    async def request(self) -> Reply:
        """One try."""
        session, pod = self._session, self._pod
        options: Document = {"preconditions": {"uid": pod.uid}}
        if (grace := session.policy.limits.grace_period_seconds) is not None:
            options["gracePeriodSeconds"] = grace
        eviction = {
            "apiVersion": "policy/v1",
            "kind": "Eviction",
            "metadata": {"name": pod.name, "namespace": pod.namespace},
            "deleteOptions": options,
        }
        if self._dry_run:
            options["dryRun"] = ["All"]
        else:
            self._live.leaving.add(pod.uid)
        try:
            await session.api.write(
                "POST", f"{pod_path(pod)}/eviction", eviction, dry_run=self._dry_run
            )
            return Reply(Answer.EVICTED)
        except (ApiError, OutcomeUnknown) as error:
            reply = _understand(error)
        self.in_doubt |= reply.answer is Answer.UNKNOWN and not self._dry_run
        if reply.answer in (Answer.AGAIN, Answer.UNKNOWN) and not await read_pod(session, pod):
            return Reply(Answer.GONE)
        if not self.in_doubt:
            self._live.leaving.discard(pod.uid)
        return reply


def _understand(error: ApiError | OutcomeUnknown) -> Reply:
    if isinstance(error, OutcomeUnknown):
        return Reply(Answer.UNKNOWN, str(error))
    # Webhooks that guard a quorum answer 429 for "not now", as a PDB does.
    if error.status < 500 and "admission webhook" in error.message:
        return Reply(Answer.REFUSED, str(error))
    if error.by_disruption_budget:
        said = " ".join(cause.message for cause in error.causes) or error.message
        return Reply(Answer.BUDGET, f"its PodDisruptionBudget refused the eviction: {said}")
    if "more than one PodDisruptionBudget" in error.message:
        return Reply(Answer.OVERLAP, "several PodDisruptionBudgets select it")
    if is_refusal(error):
        return Reply(Answer.REFUSED, str(error))
    if error.status == 401:
        raise error
    return Reply(Answer.UNKNOWN if error.status >= 500 else Answer.AGAIN, str(error))
