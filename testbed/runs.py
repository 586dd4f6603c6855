"""Runs the executor with short waits: in this process, or as a module that a test can kill."""

import sys
from collections.abc import Callable
from dataclasses import replace
from datetime import UTC, datetime, timedelta
from pathlib import Path
from typing import Any

import anyio
import msgspec

from rebalancer.cluster.kinds import MEMORY_NAME
from rebalancer.cluster.memory import Memory, load_memory
from rebalancer.cluster.objects import ConfigMap
from rebalancer.control import run as control
from rebalancer.control.drain import Drain
from rebalancer.control.drain_outlook import Order
from rebalancer.executor.results import CleanupResult, MoveResult, Observer, Outcome, RunResult
from rebalancer.executor.timing import Timing
from rebalancer.kube.cache import WatchCache
from rebalancer.kube.client import Limits as ClientLimits
from rebalancer.kube.client import connect
from rebalancer.kube.lease import LeaseTiming
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Limits, Policy, PoolRule, Pools, Protection, Scope
from rebalancer.policy.values import Duration, Query
from testbed.api import ApiError
from testbed.proxy import Call
from testbed.world import World

QUICK = Timing(settle=0.3, budget_lag=30, taint_lead=0.2, retry=0.1, tick=0.05)
BRIEF_LEASE = replace(QUICK, lease=LeaseTiming(duration=3, deadline=2, retry=0.3))
SOAK = Duration(seconds=0.3)  # unless the policy has one of its own
MEMORY = f"/api/v1/namespaces/kube-system/configmaps/{MEMORY_NAME}"
LEASE = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases/rebalancer"
# A replacement would like the roomy node of `with_system_pool`, so it has to be steered.
SYSTEM_POOL = Policy(pools=Pools(rules=(PoolRule(Query("role=system"), only=("kube-system",)),)))
EVICTS = {"maxSurge": 0, "maxUnavailable": 1}  # a Deployment's strategy
_CLIENT = ClientLimits(first_pause=0.02, longest_pause=0.2)


def with_system_pool(**system: Any) -> World:
    world = World()
    world.node("system", cpu=64, memory=256, pool="system", labels={"role": "system"}, **system)
    world.node("work", cpu=16, memory=64)
    return world


def with_tainted_node() -> World:
    world = World()
    world.node("old", taints=["retired:NoSchedule"])
    world.node("new", cpu=16)
    return world


def first_pod(app: str) -> str:
    """The name that a world gives to the first pod of this Deployment."""
    world = World()
    world.deployment(app, on=[None])
    return world.pods()[0]["metadata"]["name"]


def later(**span: float) -> Timing:
    """With a clock that is ahead: later(minutes=31)."""
    return replace(QUICK, now=lambda: datetime.now(UTC) + timedelta(**span))


def limited(start_timeout: float = 120, soak: float | None = None, **limits: Any) -> Policy:
    limits |= {} if soak is None else {"soak": Duration(seconds=soak)}
    return Policy(limits=Limits(start_timeout=Duration(seconds=start_timeout), **limits))


def only(app: str) -> Request:
    return matching(f"app={app}")


def matching(selector: str) -> Request:
    return Request(scope=Scope(pod_selector=Query(selector)))


async def run_async(
    target: Any,
    policy: Policy | None = None,
    request: Request | None = None,
    observer: Observer | None = None,
    timing: Timing = QUICK,
) -> RunResult:
    """`target` is a kubeconfig's path, or a cluster or a proxy that has one."""
    async with (
        connect(getattr(target, "kubeconfig", target), limits=_CLIENT) as client,
        WatchCache.open(client) as cache,
    ):
        arguments = (_with_short_soak(policy or Policy()), request or Request())
        return await control.run(client, cache, *arguments, observer or Observer(), timing=timing)


def _with_short_soak(policy: Policy) -> Policy:
    if policy.limits.soak != Limits().soak:
        return policy
    limits = msgspec.structs.replace(policy.limits, soak=SOAK)
    return msgspec.structs.replace(policy, limits=limits)


def run(target: Any, policy: Policy | None = None, **options: Any) -> RunResult:
    return anyio.run(lambda: run_async(target, policy, **options))


def drain(target, *nodes, timeout=90, policy=None, meanwhile=None, timing=QUICK):
    """In this process, with short waits. `meanwhile` runs in a thread, and is given the notes."""
    lift = frozenset({Protection.BACKOFF})
    order = Order(Request(only=frozenset({"drain"}), drain=frozenset(nodes), lift=lift))
    job = Drain(policy or limited(soak=0.3), order, timedelta(seconds=timeout), timing)
    notes = []
    keep, job.noted = job.noted, lambda note: (notes.append(note), keep(note))

    async def work():
        async with (
            connect(target.kubeconfig, limits=_CLIENT) as client,
            WatchCache.open(client) as cache,
        ):
            if not meanwhile:
                return await job.run(client, cache, job)
            async with anyio.create_task_group() as group:
                group.start_soon(anyio.to_thread.run_sync, meanwhile, notes)
                return await job.run(client, cache, job)

    anyio.run(work)
    return job.result


def cleanup(target: Any, dry_run: bool = False) -> CleanupResult:
    async def work() -> CleanupResult:
        async with (
            connect(target.kubeconfig, read_only=dry_run) as client,
            WatchCache.open(client) as cache,
        ):
            policy = _with_short_soak(Policy())
            return await control.cleanup(client, cache, policy, Observer(), dry_run, QUICK)

    return anyio.run(work)


def watching(**methods: Callable[..., object]) -> Observer:
    """watching(move_landed=lambda move, node: ...)"""
    observer = Observer()
    vars(observer).update(methods)
    return observer


def by_app(result: RunResult) -> dict[str, list[MoveResult]]:
    """By workload name, in the order in which they ended."""
    found: dict[str, list[MoveResult]] = {}
    for one in result.moves:
        found.setdefault(one.move.workload.rpartition("/")[2], []).append(one)
    return found


def outcomes(result: RunResult) -> dict[str, list[Outcome]]:
    return {app: [one.outcome for one in moves] for app, moves in by_app(result).items()}


def marks(cluster: Any) -> list[str]:
    """Every trace of ours, read without the product's code."""
    nodes, pods = cluster.api.items("/api/v1/nodes"), cluster.pods()
    budgets = cluster.api.items("/apis/policy/v1/poddisruptionbudgets")
    found = [f"taint {n['metadata']['name']}" for n in nodes if "rebalancer/" in str(n["spec"])]
    for kind, objects in (("pdb", budgets), ("pod", pods)):
        for meta in (one["metadata"] for one in objects):
            owners = [owner["kind"] for owner in meta.get("ownerReferences", ())]
            notes = meta.get("annotations", {})
            cheap = int(notes.get("controller.kubernetes.io/pod-deletion-cost", 0)) < -(10**9)
            if "rebalancer/expires" in notes or cheap or {"Deployment", "Rollout"} & set(owners):
                found.append(f"{kind} {meta['name']}")
    return sorted(found)


def memory(cluster: Any) -> Memory:
    try:
        return load_memory(msgspec.convert(cluster.api.get(MEMORY), ConfigMap))
    except ApiError:
        return Memory()


def is_detaching(call: Call) -> bool:
    patches_pod = call.method == "PATCH" and "/pods/" in call.path
    return patches_pod and None in call.body["metadata"].get("labels", {}).values()


def is_eviction(call: Call) -> bool:
    """Not a dry run."""
    return call.path.endswith("/eviction") and "dryRun" not in call.query


def is_setting_cost(call: Call) -> bool:
    return call.method == "PATCH" and "/pods/" in call.path and "deletion-cost" in str(call.body)


if __name__ == "__main__":
    run(Path(sys.argv[1]), SYSTEM_POOL, request=only(sys.argv[2]))
