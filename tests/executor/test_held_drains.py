"""When the watch alone says that someone's drain needs a look."""

import msgspec
import pytest

from rebalancer.cluster.snapshot import Store
from rebalancer.executor.held_drains import HeldDrains
from testbed.world import World


def cluster(*, cordoned=True, others=False, replicas=1):
    world = World()
    world.node("n1", cordoned=cordoned)
    world.deployment("held", ["n1"] * replicas)
    world.pdb("held", minAvailable=1)
    world.deployment("web", ["n1"] * others)
    return world


def looks(*states):
    """The seconds at which a look is due, if the cluster takes each state 100 s after the last."""
    store, found = Store(), []
    held = HeldDrains(store)
    for now in range(100 * len(states)):
        if now % 100 == 0:
            for obj in (objects := states[now // 100].objects):
                if kind := store.kind_of(obj["kind"], obj["metadata"]["name"]):
                    store.put(kind, [msgspec.convert(obj, kind.wire)])
            names = {obj["metadata"]["name"] for obj in objects}
            for key in [key for key in store.pods if key[1] not in names]:
                held.notice("Pod", store.pods.pop(key), None)
            held.notice("Node", None, store.tables["Node"]["", "n1"])
        if held.due(now):
            held.looked(now)
            found.append(now)
    return found


@pytest.mark.parametrize("state", [{"cordoned": False}, {"others": True}, {"replicas": 2}])
def test_no_look_is_due_unless_a_budget_holds_up_a_drain(state):
    assert looks(cluster(**state)) == []


@pytest.mark.parametrize("before", [{"cordoned": False}, {"others": True}])
def test_a_look_is_due_at_once_and_then_ever_less_often(before):
    assert looks(cluster(**before), cluster()) == [101, 111, 121, 141, 181]


def test_an_uncordon_ends_the_looks():
    assert max(looks(cluster(), cluster(cordoned=False))) < 100
