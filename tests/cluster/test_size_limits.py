import pytest

from rebalancer.cluster.kinds import MOST_NODES
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.errors import InputError


def nodes(count):
    return ({"kind": "Node", "metadata": {"name": f"n{number}"}} for number in range(count))


def test_a_cluster_at_the_limit_is_read():
    assert len(Snapshot.from_objects(nodes(MOST_NODES)).nodes) == MOST_NODES


def test_reading_stops_as_soon_as_the_limit_is_passed():
    with pytest.raises(InputError, match="over 20,000 nodes"):
        Snapshot.from_objects(nodes(10**9))
