import pytest

from rebalancer.cluster.memory import DATA_KEY, load_memory
from rebalancer.cluster.meta import Meta
from rebalancer.cluster.objects import ConfigMap
from rebalancer.errors import ClusterError

BACKOFF = '{"subject": "pool", "name": "p", "why": "", "until": "2027-01-01T00:00:00"}'


@pytest.mark.parametrize(
    "text",
    ["{", '{"version": 1, "x": ' + "[" * 100_000, f'{{"version": 1, "backoffs": [{BACKOFF}]}}'],
    ids=["cut short", "nested deeply", "a time with no zone"],
)
def test_a_memory_that_was_edited_badly_is_named_with_the_remedy(text):
    stored = ConfigMap(Meta("rebalancer-memory", "ops"), data={DATA_KEY: text})
    with pytest.raises(ClusterError, match=r"ops/rebalancer-memory cannot be read .* delete"):
        load_memory(stored)
