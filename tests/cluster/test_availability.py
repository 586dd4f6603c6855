from datetime import timedelta

import pytest

from rebalancer.cluster.pods import available
from testbed.shapes import condition
from testbed.world import World


@pytest.mark.parametrize(
    ("ready_for", "min_ready", "restarted", "expected"),
    [
        pytest.param(3600, 0, None, True, id="long-ready"),
        pytest.param(-5, 0, None, True, id="its-node's-clock-is-ahead"),
        pytest.param(299, 300, None, False, id="ready-but-not-yet-available"),
        pytest.param(300, 300, None, True, id="just-available"),
        pytest.param(3600, 0, 599, False, id="restarted-with-ready-unbroken"),
        pytest.param(3600, 0, 601, True, id="restarted-long-ago"),
        pytest.param(60, 0, "unknown", False, id="restarted-and-lately-ready"),
        pytest.param(3600, 0, "unknown", True, id="restarted-and-long-ready"),
    ],
)
def test_a_pod_is_available_once_it_has_been_steady(ready_for, min_ready, restarted, expected):
    world = World()
    world.node("n1")
    pod = world.pod("web", "n1")
    condition(pod, "Ready")["lastTransitionTime"] = world.ago(timedelta(seconds=ready_for))
    container = {"name": "main", "restartCount": int(restarted is not None)}
    if isinstance(restarted, int):
        ended = {"finishedAt": world.ago(timedelta(seconds=restarted))}
        container["lastState"] = {"terminated": ended}
    pod["status"]["containerStatuses"] = [container]

    (slim,) = world.snapshot().pods.values()

    assert available(slim, min_ready, world.now) is expected
