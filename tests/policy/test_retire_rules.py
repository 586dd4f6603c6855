import pytest

from rebalancer.planner.goals.retire_rules import retirement
from rebalancer.policy.convert import Converter
from rebalancer.policy.schema import RetireRule
from testbed.world import World


def containers(*states, kind="containerStatuses"):
    return {kind: [{"name": "c", "restartCount": 3, "state": state} for state in states]}


CRASHING = {"waiting": {"reason": "CrashLoopBackOff"}}
KILLED = {"terminated": {"reason": "OOMKilled", "exitCode": 137}}
IN_INIT = containers(KILLED, kind="initContainerStatuses")
IN_DEBUG = containers(KILLED, kind="ephemeralContainerStatuses")
INIT, EPHEMERAL = {"initContainers": True}, {"ephemeralContainers": True}
OOM = "container c reports OOMKilled"
READY = "its condition Ready is True"


@pytest.mark.parametrize(
    ("rule", "status", "why"),
    [
        ({}, {}, None),
        ({"olderThan": "23h"}, {}, "it is more than 23h old"),
        ({"olderThan": "24h"}, {}, None),
        ({"restarts": 6}, containers({}, {}), "it has restarted 6 times"),
        ({"restarts": 7}, containers({}, {}), None),
        ({"restarts": 3}, IN_INIT, None),
        ({"restarts": 3} | INIT, IN_INIT, "it has restarted 3 times"),
        ({"restarts": 3} | EPHEMERAL, IN_DEBUG, None),
        ({"states": ["Pending", "Running"]}, {}, "it is Running"),
        ({"states": ["Failed"]}, {}, None),
        ({"states": ["Evicted"]}, {"reason": "Evicted"}, "its status is Evicted"),
        ({"states": ["OOMKilled"]}, containers(CRASHING, KILLED), OOM),
        ({"states": ["OOMKilled"]}, IN_INIT | IN_DEBUG, None),
        ({"states": ["OOMKilled"]} | INIT, IN_INIT, OOM),
        ({"states": ["OOMKilled"]} | EPHEMERAL, IN_DEBUG, OOM),
        ({"reasons": ["Running"]}, {}, None),
        (
            {"states": ["Failed"], "reasons": ["OutOfcpu"]},
            {"phase": "Failed", "reason": "OutOfcpu"},
            "it is Failed and its status is OutOfcpu",
        ),
        ({"states": ["Failed"], "reasons": ["OutOfcpu"]}, {"phase": "Failed"}, None),
        ({"exitCodes": [1, 137]}, containers(KILLED), "container c exited with code 137"),
        ({"exitCodes": [0]}, containers({"terminated": {}}), "container c exited with code 0"),
        ({"exitCodes": [0]}, containers(CRASHING), None),
        ({"exitCodes": [137]}, IN_INIT, None),
        ({"exitCodes": [137]} | INIT, IN_INIT, "container c exited with code 137"),
        ({"exitCodes": [137]} | EPHEMERAL, IN_DEBUG, None),
        ({"conditions": [{"type": "Other"}, {"type": "Ready"}]}, {}, READY),
        ({"conditions": [{"type": "Ready", "status": "False"}]}, {}, None),
        ({"conditions": [{"type": "Ready", "reason": "PodCompleted"}]}, {}, None),
        ({"conditions": [{"type": "Ready", "olderThan": "24h"}]}, {}, READY),
        ({"conditions": [{"type": "Ready", "olderThan": "25h"}]}, {}, None),
        ({"conditions": [{"olderThan": "1s"}]}, {"conditions": [{"type": "Ready"}]}, None),
    ],
)
def test_retirement(rule, status, why):
    world = World()
    world.node("a")
    world.pod("web", "a", age="24h")["status"].update(status)
    (pod,) = world.snapshot().pods.values()
    assert retirement(Converter().read(rule, RetireRule), pod, world.now) == why
