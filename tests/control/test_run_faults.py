"""Runs through a proxy that fails at random, on a cluster that changes under them.

For seeds 0 to 199: FAULTY_RUNS=200 pytest -n 6 tests/control/test_run_faults.py
FAULTY_RUNS=200-300 takes seeds 200 to 299. A run mostly waits, so use three workers for each core.
"""

import os
import threading
import time
from contextlib import suppress
from dataclasses import replace
from itertools import count
from random import Random

import pytest
from msgspec import structs

from rebalancer.errors import ClusterError
from rebalancer.policy.schema import Limits, Policy, Protection, Protections
from rebalancer.policy.values import Duration
from testbed import pins, runs
from testbed.api import ApiError, path_of
from testbed.proxy import STORM, Fault, FaultProxy
from testbed.shapes import app_of, is_ready
from testbed.world import HOST, World

RATES = {fault: 2 * rate for fault, rate in STORM.items()} | {Fault.LATE_HANG: 0.02}
TIMING = replace(runs.QUICK, write=1.5, lag=10)
POLICY = Policy(
    protections=Protections(lift=(Protection.YOUNG, Protection.BACKOFF)),
    limits=Limits(soak=runs.SOAK),
)
# A pod that is stuck on a broken node is given up soon.
IMPATIENT = structs.replace(
    POLICY, limits=Limits(start_timeout=Duration(seconds=6), soak=runs.SOAK)
)
LIVES = {
    # If the watch misses the first Ready, one restart looks like a forgiven crash at the start.
    "restarts": [(0.3, "Ready"), (0.8, "Restarted"), (1.5, "Restarted")],
    "crashes": [(0.3, "Ready"), (2, "CrashLoopBackOff")],
}
# The first four seeds have these, and later seeds any mixture.
MIXTURES = [
    {"pins", "pending"},
    {"broken node", "held drain"},
    {"drain", "late crash"},
    {"broken node", "late crash"},
]


def seeds():
    return range(*map(int, os.environ.get("FAULTY_RUNS", "4").split("-")))


def mixture(seed, random):
    kinds = sorted(set().union(*MIXTURES))
    return MIXTURES[seed] if seed < len(MIXTURES) else {k for k in kinds if random.random() < 0.4}


def busy_world(random, kinds):
    """It calls for evictions, surges, an undo, steering, a freed node and a hand-over."""
    world = World()
    world.node("tainted", pool="old", taints=["retired:NoSchedule"])
    world.nodes("kept-1", "kept-2", "spare", "empty", pool="scaled")
    for node in ("kept-1", "kept-2"):
        world.pod(f"fixed-{node}", node, cpu=1.5)
    world.deployment("dns", on=["spare", "kept-1"], namespace="kube-system")
    for app, replicas in (("lone", 1), ("single", 1), ("pair", 2), ("twins", 2)):
        strategy = runs.EVICTS if app == "pair" else "RollingUpdate"
        homes = [random.choice(("tainted", "spare")) for _ in range(replicas)]
        world.deployment(app, on=homes, strategy=strategy)
        if random.random() < 0.5:
            world.pdb(app, minAvailable=1)
    world.deployment("restarts", on=["spare"], annotations={"rebalancer/soak": "20s"})
    if "late crash" in kinds:
        soak = {"rebalancer/soak": "20s"}
        strategy = random.choice((runs.EVICTS, "RollingUpdate"))
        world.deployment("crashes", on=["spare", "spare"], strategy=strategy, annotations=soak)
    if "pending" in kinds:
        world.node("wanted", pool="special", cpu=2, taints=["special:NoSchedule"])
        allowed = {"tolerations": [{"key": "special", "operator": "Exists"}]}
        world.deployment("in-the-way", on=["wanted"], cpu=0.8, **allowed)
        world.deployment("waits", on=[None], cpu=1.5, nodeSelector={HOST: "wanted"}, **allowed)
    if "held drain" in kinds:
        world.node("cordoned", pool="upgraded", cordoned=True)
        world.deployment("holds-up", on=["cordoned"])
        world.pdb("holds-up", minAvailable=1)
    world.autoscaler(scaled=1)
    return world


def lose_the_connection(cluster, proxy, world, random):
    proxy.go_down()
    time.sleep(0.7)
    proxy.come_up()
    return set()


def restart_the_server(cluster, proxy, world, random):
    cluster.restart_apiserver()
    return set()


def delete_a_deployment(cluster, proxy, world, random):
    app = random.choice(("lone", "pair", "twins"))
    cluster.api.delete(path_of(world.get("Deployment", app)))
    return {app}


def lose_a_node(cluster, proxy, world, random):
    node = random.choice(("tainted", "spare", "kept-2", "empty"))
    cluster.api.delete(f"/api/v1/nodes/{node}")
    pods = cluster.pods()
    lost = [pod for pod in pods if pod["spec"].get("nodeName") == node]
    for pod in lost:  # as the pod garbage collector would, after a minute
        with suppress(ApiError):
            cluster.api.delete(
                path_of(pod | {"apiVersion": "v1", "kind": "Pod"}), gracePeriodSeconds=0
            )
    return {app_of(pod) for pod in lost if is_ready(pod)}


def mend(cluster, broken):
    """As an operator would. A node that our drain has cordoned would pause its pool."""
    for node in ("tainted", "spare"):
        with suppress(ApiError):
            cluster.api.patch(f"/api/v1/nodes/{node}", {"spec": {"unschedulable": False}})
    nodes = set(broken)
    broken.clear()
    cluster.settle(quiet=0.3)
    for pod in cluster.pods():
        if pod["spec"].get("nodeName") in nodes and not (is_ready(pod) or app_of(pod) in LIVES):
            cluster.kubelets.set_state(pod, "Ready")


# Each returns the apps that it has itself robbed of Ready pods.
UPHEAVALS = [lose_a_node, delete_a_deployment, lose_the_connection] * 3 + [restart_the_server]


@pytest.mark.parametrize("seed", seeds())
def test_faults_cause_no_outage_and_the_next_run_leaves_nothing_behind(cluster, seed):
    random, robbed = Random(seed), set()
    kinds = mixture(seed, random)
    cluster.load(world := busy_world(random, kinds))
    if "pins" in kinds:
        pins.install(cluster)
    broken = {random.choice(("kept-1", "kept-2"))} if "broken node" in kinds else set()
    stuck = [(0.3, random.choice(("ContainerCreating", "ErrImagePull", "CreateContainerError")))]
    cluster.kubelets.life = lambda pod: (
        stuck if pod["spec"]["nodeName"] in broken else LIVES.get(app_of(pod))
    )

    with FaultProxy(cluster.kubeconfig, seed=seed, rates=RATES) as proxy:
        upheaval = UPHEAVALS[(seed - 1) % len(UPHEAVALS)]
        strike = threading.Thread(
            target=lambda: robbed.update(upheaval(cluster, proxy, world, random))
        )
        writes, due = count(), random.randrange(6)

        def after_write(call):
            if ("/pods/" in call.path or "/nodes/" in call.path) and next(writes) == due:
                strike.start()

        proxy.after_write = after_write
        with suppress(ClusterError):
            policy = IMPATIENT if broken else POLICY
            if "drain" in kinds:
                runs.drain(proxy, "tainted", "spare", timeout=15, policy=policy, timing=TIMING)
            else:
                runs.run(proxy, policy, timing=TIMING)
        proxy.after_write = None
        if strike.ident:
            strike.join()
        assert any(call.fault for call in proxy.calls)
    with suppress(ApiError):
        cluster.api.delete(runs.LEASE)  # spares the wait for a holder that could not let go
    mend(cluster, broken)
    cluster.settle(quiet=0.3)
    calm = runs.run(cluster, POLICY)

    assert calm.exit_code == 0, calm.why
    used = {pod["spec"].get("nodeName") for pod in cluster.pods()}
    refusals = "\n".join(map(str, calm.remaining.refusals))
    if any(note.startswith("No pod is evicted until a surge succeeds") for note in calm.notes):
        # An evicted pod's replacement is still crashing, and no surge was left to show that new
        # pods work. So the one workload that cannot surge has to stay.
        assert {move.method for move in calm.plan.moves if move.goal != "consolidate"} <= {"evict"}
        used = {pod["spec"].get("nodeName") for pod in cluster.pods() if app_of(pod) != "pair"}
    assert not used & {"tainted", "cordoned"}, refusals
    if "pending" in kinds:
        assert cluster.homes("waits") == ["wanted"], refusals
    if "pins" in kinds:
        assert pins.stored(cluster) == {}
    held = {f"taint {hold.node}" for hold in calm.remaining.freed}
    held |= {f"pdb {budget.name}" for budget in calm.remaining.hand_overs}
    assert set(runs.marks(cluster)) <= held
    assert runs.cleanup(cluster).exit_code == 0
    assert runs.marks(cluster) == []
    assert cluster.record.outages <= robbed
    if "restarts" not in robbed:
        assert [p["metadata"]["name"] for p in cluster.pods("restarts")] == [
            runs.first_pod("restarts")
        ]
