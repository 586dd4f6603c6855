from datetime import timedelta

import pytest

from rebalancer.cluster.workloads import Workloads
from rebalancer.executor.health import start_allowance
from rebalancer.policy.schema import Limits
from testbed.shapes import condition
from testbed.world import World


@pytest.mark.parametrize(
    ("took", "seconds"),
    [
        pytest.param([5], 120, id="at-least-the-policy's"),
        pytest.param([100, 200], 300, id="three-times-its-own-start"),
        pytest.param([1200], 900, id="within-half-the-deadline"),
        pytest.param([50_000], 120, id="a-later-flap-is-no-start"),
        pytest.param([50_000, 90], 270, id="then-a-sibling-tells"),
    ],
)
def test_the_wait_for_a_new_pod(took, seconds):
    world = World()
    world.node("n1")
    world.deployment("web", on=["n1"] * len(took), age="1d")
    for pod, span in zip(world.pods("web"), took, strict=True):
        ready = world.ago(timedelta(days=1, seconds=-span))
        condition(pod, "Ready")["lastTransitionTime"] = ready
    (workload,) = Workloads(world.snapshot()).all
    assert start_allowance(workload.pods[0], workload.pods, Limits()) == seconds
