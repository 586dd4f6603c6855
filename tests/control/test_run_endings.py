"""Runs that are cut short, that meet another writer, or that lack a right."""

import math
import signal

import anyio
import msgspec
import pytest

from rebalancer.executor.results import Ending, Outcome
from rebalancer.kube.lease import LeaseHeld
from rebalancer.policy.values import Duration
from testbed import runs
from testbed.proxy import Fault, FaultProxy
from testbed.runs import first_pod
from testbed.world import World


@pytest.fixture(scope="module")
def intruders(module_cluster):
    """A lone replica for each test; each must surge, and be steered, to leave the system node."""
    world = runs.with_system_pool()
    world.pod("ballast", on="work", cpu=8, memory=32)
    apps = ["twice", "no-rights", "no-eviction", "taints"]
    apps += [f"never-ready-{how}" for how in ("signal", "deadline", "pause", "lease")]
    for app in apps:
        world.deployment(app, on=["system"])
    module_cluster.load(world)
    return module_cluster


def run_on(target, app, policy=runs.SYSTEM_POOL, **options):
    return runs.run(target, policy, request=runs.only(app), **options)


def assert_as_before(cluster, app):
    cluster.wait_for(lambda: len(cluster.pods(app)) == 1)
    assert cluster.pods(app)[0]["metadata"]["name"] == first_pod(app)
    assert runs.marks(cluster) == []
    assert not cluster.record.disruptions[app]


def test_sigterm_puts_the_pod_and_the_taint_back_and_frees_the_lease(intruders):
    app = "never-ready-signal"
    policy = {"pools": {"rules": [{"nodes": "role=system", "only": ["kube-system"]}]}}
    process = intruders.start_rebalancer("run", "--yes", "-l", f"app={app}", policy=policy)
    intruders.wait_for(lambda: intruders.homes(app) == ["system", "work"])

    process.send_signal(signal.SIGTERM)
    process.communicate(timeout=25)

    assert_as_before(intruders, app)
    assert not intruders.api.get(runs.LEASE)["spec"].get("holderIdentity")


def test_the_deadline_undoes_a_surge_without_blaming_it(intruders):
    limits = runs.limited(deadline=Duration(seconds=2)).limits
    policy = msgspec.structs.replace(runs.SYSTEM_POOL, limits=limits)

    result = run_on(intruders, "never-ready-deadline", policy)

    assert (result.ending, result.exit_code) == (Ending.DEADLINE, 0)
    assert [(one.outcome, one.failed) for one in result.moves] == [(Outcome.UNDONE, False)]
    assert_as_before(intruders, "never-ready-deadline")


def test_the_pause_switch_undoes_a_surge_under_way(intruders):
    switch = World().make("v1", "ConfigMap", "rebalancer-pause", "kube-system")
    observer = runs.watching(move_landed=lambda *_: intruders.api.create(switch))

    result = run_on(intruders, "never-ready-pause", observer=observer)
    intruders.api.delete(switch)

    assert (result.ending, result.exit_code) == (Ending.PAUSED, 0)
    assert_as_before(intruders, "never-ready-pause")


def test_a_run_that_loses_its_lease_writes_no_more_and_the_next_waits_that_out(intruders):
    app = "never-ready-lease"
    with FaultProxy(intruders.kubeconfig) as proxy:

        def cut_off(*_):
            proxy.inject(Fault.ERROR, lambda call: call.is_lease, math.inf)

        observer = runs.watching(move_landed=cut_off)
        result = run_on(proxy, app, observer=observer, timing=runs.BRIEF_LEASE)

    assert (result.ending, result.exit_code) == (Ending.ERROR, 1)
    assert "lost the Lease" in result.why
    assert [one.outcome for one in result.moves] == [Outcome.STRANDED]
    assert first_pod(app) in [mark.name for mark in result.marks]
    assert run_on(intruders, app, timing=runs.later(minutes=10)).exit_code == 0
    assert_as_before(intruders, app)


def test_of_two_runs_that_start_at_once_only_one_moves_the_pod(intruders):
    ends = []

    async def attempt():
        try:
            request = runs.only("twice")
            ends.append(
                await runs.run_async(intruders, runs.SYSTEM_POOL, request, None, runs.BRIEF_LEASE)
            )
        except LeaseHeld as held:
            ends.append(held)

    async def both():
        async with anyio.create_task_group() as group:
            group.start_soon(attempt)
            group.start_soon(attempt)

    anyio.run(both)

    held, result = ends
    assert "is rebalancing now" in str(held)
    assert runs.outcomes(result) == {"twice": [Outcome.DONE]}
    assert intruders.record.disruptions["twice"] == 1


def test_a_taint_that_someone_adds_during_our_write_is_kept(intruders):
    theirs = []

    def race(call):
        if "/nodes/" in call.path and call.method == "PATCH" and len(theirs) < 2:
            theirs.append({"key": f"theirs-{len(theirs)}", "effect": "NoSchedule"})
            taints = intruders.api.get(call.path)["spec"].get("taints", [])
            intruders.api.patch(call.path, {"spec": {"taints": [theirs[-1], *taints]}})

    with FaultProxy(intruders.kubeconfig) as proxy:
        proxy.before_write = race
        result = run_on(proxy, "taints")
    kept = intruders.api.get("/api/v1/nodes/system")["spec"]["taints"]
    intruders.api.patch("/api/v1/nodes/system", {"spec": {"taints": None}})

    assert runs.outcomes(result) == {"taints": [Outcome.DONE]}
    assert kept == theirs[::-1]


def kubeconfig_with(cluster, name, *rules):
    """It may read all, hold the Lease, and do what the rules add."""
    rbac, world = "rbac.authorization.k8s.io", World()
    granted = [("*", ["list", "watch", "get"]), ("leases", ["create", "update"]), *rules]
    rules = [{"apiGroups": ["*"], "resources": [kind], "verbs": verbs} for kind, verbs in granted]
    world.make(f"{rbac}/v1", "ClusterRole", name, rules=rules)
    account = {"kind": "ServiceAccount", "name": name, "namespace": "default"}
    role = {"apiGroup": rbac, "kind": "ClusterRole", "name": name}
    world.make(f"{rbac}/v1", "ClusterRoleBinding", name, subjects=[account], roleRef=role)
    cluster.add(world)
    return cluster.kubeconfig_for(f"default/{name}")


def test_without_the_right_to_patch_a_lone_replica_stays_and_the_run_says_why(intruders):
    limited = kubeconfig_with(intruders, "evictor", ("pods/eviction", ["create"]))

    result = run_on(limited, "no-rights")

    assert (result.exit_code, result.moves, result.plan.moves) == (0, [], [])
    assert any("patch pods" in note for note in result.notes)
    assert any("patch nodes" in note for note in result.notes)


def test_without_the_right_to_evict_nothing_is_detached(intruders):
    limited = kubeconfig_with(intruders, "patcher", ("pods", ["patch"]), ("nodes", ["patch"]))

    result = run_on(limited, "no-eviction")

    assert (result.exit_code, result.moves) == (1, [])
    assert "create pods/eviction" in result.why
    assert_as_before(intruders, "no-eviction")
