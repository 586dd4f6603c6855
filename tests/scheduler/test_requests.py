"""How much room a pod takes."""

import pytest

from testbed.world import World


def container(cpu, **more):
    return {"name": f"c{cpu}", "image": "c:1", "resources": {"requests": {"cpu": cpu}}} | more


def sidecar(cpu):
    return container(cpu, restartPolicy="Always")


@pytest.mark.parametrize(
    ("spec", "cores"),
    [
        pytest.param({"containers": [container(1), container(2)]}, 3, id="containers-add"),
        pytest.param({"initContainers": [container(3), container(2)]}, 3, id="largest-init"),
        pytest.param({"initContainers": [sidecar(2)]}, 3, id="sidecar-adds"),
        pytest.param({"initContainers": [sidecar(2), container(4)]}, 6, id="init-after-sidecar"),
        pytest.param({"initContainers": [container(4), sidecar(2)]}, 4, id="init-before-sidecar"),
        pytest.param({"overhead": {"cpu": 1}}, 2, id="overhead"),
        pytest.param({"resources": {"requests": {"cpu": 5}}, "overhead": {"cpu": 1}}, 6, id="pod"),
    ],
)
def test_a_pod_s_request(spec, cores):
    w = World()
    w.pod("web", cpu=1, **spec)
    assert w.snapshot().pods["apps", "web"].requests["cpu"] == 1000 * cores


@pytest.mark.parametrize(
    ("wanted", "reason", "cores"),
    [
        pytest.param(1, "", 2, id="shrinking"),
        pytest.param(3, "Deferred", 3, id="growing"),
        pytest.param(3, "Infeasible", 2, id="infeasible"),
    ],
)
def test_a_resize_holds_the_larger_request_unless_it_cannot_happen(wanted, reason, cores):
    w = World()
    status = w.pod("web", on="n1", cpu=wanted)["status"]
    status["containerStatuses"][0]["resources"] = {"requests": {"cpu": "2"}}
    status["conditions"].append({"type": "PodResizePending", "status": "True", "reason": reason})
    pod = w.snapshot().pods["apps", "web"]
    assert pod.requests["cpu"] == pod.scored_requests["cpu"] == 1000 * cores
