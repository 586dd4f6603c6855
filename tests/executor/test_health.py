import pytest

from rebalancer.executor.health import Symptom, lateness, relapse, start_trouble
from testbed.world import World

RUNNING, CRASHED = {"running": {}}, {"terminated": {"reason": "Error", "exitCode": 1}}


def pod_with(state, restarts=0, phase="Running"):
    world = World()
    status = world.pod("web", "n1")["status"]
    status["phase"] = phase
    container = {"name": "main", "state": state, "restartCount": restarts}
    status["containerStatuses"] = [container] if state else []
    (pod,) = world.snapshot().pods.values()
    return pod


@pytest.mark.parametrize(
    ("state", "restarts", "given_up"),
    [
        pytest.param({"waiting": {"reason": "ContainerCreating"}}, 0, False, id="being-created"),
        pytest.param({"waiting": {"reason": "InvalidImageName"}}, 0, True, id="no-such-image"),
        pytest.param(CRASHED, 0, False, id="a-first-crash"),
        pytest.param(RUNNING, 1, False, id="running-after-a-first-crash"),
        pytest.param(CRASHED, 1, True, id="a-second-crash"),
        pytest.param(RUNNING, 2, True, id="running-after-a-second-crash"),
        pytest.param({"terminated": {"exitCode": 0}}, 1, False, id="done-at-the-second-try"),
    ],
)
def test_what_is_given_up_before_it_is_ready(state, restarts, given_up):
    assert (start_trouble(pod_with(state, restarts)) is not None) is given_up


def test_only_a_restart_after_it_was_ready_ends_its_soak():
    first_ready = pod_with(RUNNING, restarts=1)
    assert relapse(first_ready, first_ready) is None
    assert "container main restarted" in relapse(pod_with(RUNNING, restarts=2), first_ready).why


@pytest.mark.parametrize(
    ("state", "phase", "symptom"),
    [
        pytest.param(None, "Pending", Symptom.STUCK, id="its-kubelet-is-silent"),
        pytest.param({"waiting": {"reason": "ContainerCreating"}}, "Pending", Symptom.STUCK),
        pytest.param(RUNNING, "Pending", Symptom.NOT_READY, id="an-init-container-runs"),
        pytest.param(RUNNING, "Running", Symptom.NOT_READY, id="its-probe-fails"),
    ],
)
def test_a_late_pod_is_stuck_only_if_nothing_of_it_has_run(state, phase, symptom):
    assert lateness(pod_with(state, phase=phase)).symptom is symptom
