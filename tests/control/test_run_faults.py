"""Runs through a proxy that fails at random. FAULTY_RUNS=200 tries more seeds."""

import os
import random
import threading
from contextlib import suppress
from dataclasses import replace

import pytest

from rebalancer.errors import ClusterError
from rebalancer.policy.schema import Policy, PoolRule, Pools, Protection, Protections
from rebalancer.policy.values import Query
from testbed import runs
from testbed.api import ApiError
from testbed.proxy import STORM, Fault, FaultProxy
from testbed.world import HOST, World

APPS = {"lone": 1, "lone-budgeted": 1, "pair": 2, "pair-budgeted": 2}
RATES = {fault: 2 * rate for fault, rate in STORM.items()} | {Fault.LATE_HANG: 0.02}
TIMING = replace(runs.QUICK, write=1.5)


@pytest.fixture(scope="module")
def seesaw(module_cluster):
    world = World()
    world.nodes("left", "right")
    for app, replicas in APPS.items():
        strategy = runs.EVICTS if replicas > 1 else "RollingUpdate"
        world.deployment(app, on=["left"] * replicas, strategy=strategy)
        if app.endswith("budgeted"):
            world.pdb(app, minAvailable=1)
    module_cluster.load(world)
    return module_cluster


def restart_at_a_write(proxy, number):
    """Returns the timer that brings the server back."""
    down, up = threading.Timer(0, proxy.go_down), threading.Timer(0.7, proxy.come_up)
    countdown = iter(range(number, -(10**6), -1))

    def hook(_):
        if next(countdown) == 0:
            down.start()
            up.start()

    proxy.after_write = hook
    return up


@pytest.mark.parametrize("seed", range(int(os.environ.get("FAULTY_RUNS", "3"))))
def test_faults_cause_no_outage_and_the_next_run_leaves_nothing_behind(seesaw, seed):
    (source,) = seesaw.homes("lone")
    target = "left" if source == "right" else "right"
    policy = Policy(
        pools=Pools(rules=(PoolRule(Query(f"{HOST}={source}"), only=("kube-system",)),)),
        protections=Protections(lift=(Protection.YOUNG,)),
    )

    def forget():
        for path in (runs.MEMORY, runs.LEASE):
            with suppress(ApiError):
                seesaw.api.delete(path)

    forget()
    with FaultProxy(seesaw.kubeconfig, seed=seed, rates=RATES) as proxy:
        restart = restart_at_a_write(proxy, random.Random(seed).randrange(60))
        with suppress(ClusterError):
            runs.run(proxy, policy, timing=TIMING)
        proxy.after_write = None
        if restart.ident:
            restart.join()
        assert any(call.fault for call in proxy.calls)
    forget()
    seesaw.settle(quiet=0.2)
    calm = runs.run(seesaw, policy)

    assert (calm.exit_code, runs.marks(seesaw)) == (0, [])
    assert {app: seesaw.homes(app) for app in APPS} == {a: [target] * n for a, n in APPS.items()}
    assert not seesaw.record.outages
