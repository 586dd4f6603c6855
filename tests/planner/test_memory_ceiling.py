from dataclasses import replace

import pytest

from rebalancer.cluster.usage import Usage
from rebalancer.planner.planner import make_plan
from testbed.outcomes import policy_of
from testbed.world import World

GI = 2**30


@pytest.mark.parametrize(
    ("target", "pod", "options", "policy", "moves"),
    [
        pytest.param(10, 4, {}, None, 1, id="stays-under"),
        pytest.param(11, 4, {}, None, 0, id="real-use-counts-not-the-request"),
        pytest.param(None, 1, {}, None, 0, id="no-reading-is-not-idle"),
        pytest.param(None, 1, {"metrics_api": False}, None, 1, id="no-metrics-api"),
        pytest.param(None, 1, {}, {"usage": {"memoryCeiling": 100}}, 1, id="turned-off"),
    ],
)
def test_no_pod_goes_where_real_memory_would_pass_the_ceiling(target, pod, options, policy, moves):
    w = World()
    w.node("n1", taints=["team=db:NoSchedule"])
    w.node("n2", memory="16Gi")
    w.deployment("app", on=["n1"], memory="128Mi")
    nodes = {"n2": {"cpu": 0, "memory": target * GI}} if target else {}
    pods = {f"apps/{w.pods('app')[0]['metadata']['name']}": {"cpu": 0, "memory": pod * GI}}
    snapshot = replace(w.snapshot(), usage=Usage(w.now, nodes, pods, **options))

    plan = make_plan(snapshot, policy_of(policy), w.now)

    assert len(plan.moves) == moves
    assert moves or "usage.memoryCeiling" in plan.refusals[0].detail
