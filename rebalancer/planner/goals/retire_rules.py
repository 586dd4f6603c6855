"""Whether a pod meets a rule for retirement: by age, restarts, state, exit code or condition."""

from collections.abc import Iterator
from datetime import datetime

from rebalancer.cluster.meta import Condition
from rebalancer.cluster.pods import Pod, PodStatus
from rebalancer.policy.schema import PodCondition, RetireRule
from rebalancer.policy.values import duration_text


def retirement(rule: RetireRule, pod: Pod, now: datetime) -> str | None:
    """Why the pod meets the rule, or None. The rule's scope is not looked at."""
    facts = []
    for fact in _tests(rule, pod, now):
        if fact is None:
            return None
        facts.append(fact)
    return " and ".join(facts) or None


def _tests(rule: RetireRule, pod: Pod, now: datetime) -> Iterator[str | None]:
    """For each test that the rule sets, the fact that passes it, or None."""
    if rule.older_than is not None:
        old = now - pod.created > rule.older_than
        yield f"it is more than {duration_text(rule.older_than)} old" if old else None

    status = pod.status
    containers = status.container_statuses
    if rule.init_containers:
        containers += status.init_container_statuses
    if rule.restarts is not None:
        restarts = sum(container.restart_count for container in containers)
        times = "once" if restarts == 1 else f"{restarts} times"
        yield f"it has restarted {times}" if restarts >= rule.restarts else None
    if rule.states:
        in_phase = pod.phase in rule.states
        yield f"it is {pod.phase}" if in_phase else _reason(rule, status, rule.states)
    if rule.reasons:
        yield _reason(rule, status, rule.reasons)
    if rule.exit_codes:
        exits = (
            f"container {container.name} exited with code {code}"
            for container in containers
            if container.state and container.state.terminated
            if (code := container.state.terminated.exit_code or 0) in rule.exit_codes
        )
        yield next(exits, None)
    if rule.conditions:
        met = (
            f"its condition {found.type} is {found.status}"
            for wanted in rule.conditions
            for found in status.conditions
            if _condition_matches(wanted, found, now)
        )
        yield next(met, None)


def _reason(rule: RetireRule, status: PodStatus, wanted: tuple[str, ...]) -> str | None:
    if status.reason and status.reason in wanted:
        return f"its status is {status.reason}"
    containers = status.container_statuses
    if rule.init_containers:
        containers += status.init_container_statuses
    if rule.ephemeral_containers:
        containers += status.ephemeral_container_statuses
    for container in containers:
        detail = container.state and (container.state.waiting or container.state.terminated)
        if detail and detail.reason and detail.reason in wanted:
            return f"container {container.name} reports {detail.reason}"
    return None


def _condition_matches(wanted: PodCondition, found: Condition, now: datetime) -> bool:
    pairs = (wanted.type, found.type), (wanted.status, found.status), (wanted.reason, found.reason)
    if any(asked and asked != actual for asked, actual in pairs):
        return False
    if wanted.older_than is None:
        return True
    changed = found.last_transition_time
    return changed is not None and now - changed >= wanted.older_than
