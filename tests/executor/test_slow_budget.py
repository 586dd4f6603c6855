from dataclasses import replace

from rebalancer.executor.results import Outcome
from testbed import runs
from testbed.proxy import Fault, FaultProxy


def test_a_surge_outwaits_a_budget_that_is_slow_to_count_its_new_pod(cluster):
    world = runs.with_tainted_node()
    world.deployment("app", on=["old"])
    world.pdb("app", minAvailable=1)
    cluster.load(world)

    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.inject(Fault.BUDGET, runs.is_eviction, times=7)  # for some four seconds
        result = runs.run(proxy, timing=replace(runs.QUICK, lag=2))

    assert runs.outcomes(result) == {"app": [Outcome.DONE]}
    assert cluster.record.not_by_eviction == []
