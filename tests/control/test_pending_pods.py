from itertools import pairwise

import pytest
from msgspec.structs import replace

from rebalancer.cluster.snapshot import Snapshot
from rebalancer.control.pending_pods import PendingPods
from testbed.world import World

TURNED_AWAY = {"type": "PodScheduled", "status": "False", "reason": "Unschedulable"}


def pod(name="job", node=None, status=None, **spec):
    world = World()
    made = world.pod(name, node, **spec)
    if not node:
        made["status"] = {"phase": "Pending", "conditions": [TURNED_AWAY]} | (status or {})
    (found,) = Snapshot.from_objects(world.objects).pods.values()
    return found


def runs_for(events, until=1000, made_room=False, regular=()):
    pending, runs = PendingPods(), []
    for now in range(until):
        if now in events:
            pending.notice("Pod", *events[now], now)
        if (due := pending.due(now)) or now in regular:
            pending.run_starts(now)
            pending.run_ended(now, made_room=made_room)
            runs += [now] * due
    return runs


CASES = {
    "it stays, also after an autoscaler's turn": ({0: (None, pod())}, [10, 305]),
    "the scheduler tries it again": ({0: (None, pod()), 60: (pod(), pod())}, [10, 305]),
    "it finds room by itself": ({0: (None, pod()), 9: (pod(), pod(node="a"))}, []),
    "a node joins for it": ({0: (None, pod()), 90: (pod(), pod(node="a"))}, [10]),
    "it is deleted": ({0: (None, pod()), 5: (pod(), None)}, []),
    "another takes its name": (
        {0: (None, pod()), 5: (pod(), replace(pod(), uid="other"))},
        [15, 310],
    ),
    "it is yet to be tried": ({0: (None, pod(status={"conditions": []}))}, []),
    "it is a placeholder": ({0: (None, pod(priority=-1))}, []),
    "it is preempting": ({0: (None, pod(status={"nominatedNodeName": "a"}))}, []),
}


@pytest.mark.parametrize("case", CASES)
def test_when_a_pod_calls_for_a_run(case):
    events, expected = CASES[case]
    assert runs_for(events) == expected


def stream(end):
    first = pod()
    return {at: (None, replace(first, uid=str(at))) for at in range(0, end, 5)}


def test_where_pods_are_always_waiting_in_vain_runs_thin_out():
    gaps = [later - earlier for earlier, later in pairwise(runs_for(stream(1400), 1400))]
    assert gaps == [30, 60, 120, 240, 300, 300, 300]


def test_runs_that_make_room_keep_their_pace():
    assert runs_for(stream(60), 60, made_room=True) == [10, 25, 40, 55]


def test_a_regular_run_counts_as_a_look_and_a_calm_one_ends_the_thinning():
    assert runs_for({0: (None, pod()), 20: (None, pod("b"))}, 200, regular=[35]) == [10]
    late = {1500: (None, pod()), 1520: (None, pod("b"))}
    assert runs_for(stream(600) | late, 1600, regular=[1490])[-2:] == [1510, 1540]
