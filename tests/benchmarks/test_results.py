from random import Random

import pytest

from benchmarks.results.bounds import fewest_nodes, lowest_cost
from benchmarks.results.catalogue import SCENARIOS, SMALL
from benchmarks.results.census import Census, fullest
from benchmarks.results.contenders import Contender, Ending
from benchmarks.results.scenario import Job, Scenario
from benchmarks.results.trial import score
from testbed.world import World


@pytest.mark.parametrize("name", SMALL)
def test_a_scenario_fits_its_nodes_and_leaves_something_to_do(name):
    scenario = SCENARIOS[name](Random(1))
    census = Census.of_world(scenario.world)
    used = census.used()
    assert all(fullest(used[node], room) <= 1 for node, room in census.rooms().items())
    assert scenario.measure(census) > (scenario.bound or 0)
    assert all(census.homes(app) for app in scenario.must_stay | scenario.slow)


def test_the_bounds_leave_headroom_and_choose_among_pools():
    world = World()
    world.nodes("s1", "s2", "s3", pool="small", cpu=10, memory=10)
    world.node("large", pool="large", cpu=100, memory=100, gpu=1)
    world.deployment("web", ["large"] * 3, cpu=6)  # two small nodes would be 90% full
    assert fewest_nodes(world) == 1
    assert lowest_cost(world) == 1  # three small nodes; the large one costs 4.5


class Vandal(Contender):
    """Evicts a lone replica, and then its replacement before that is Ready."""

    name = "vandal"

    def run(self, cluster, scenario):
        cluster.api.evict(*cluster.pods("web"))
        cluster.wait_for(lambda: cluster.homes("web") == ["only"])
        cluster.api.evict(*cluster.pods("web"))
        return Ending(3)


def test_harm_is_counted(cluster):
    world = World()
    world.node("only")
    world.deployment("web", ["only"])
    scenario = Scenario(world, Job.SPREAD, "Pending pods", Census.pending, must_stay={"web"})
    got = score(cluster, scenario, Vandal())
    assert (got.disruptions, got.wasted, got.outages, got.dips, got.discarded) == (1, 1, 1, 1, 1)
    assert got.moved_again == 1
    assert got.faults == ["exit code: 3", "workloads wrongly moved: 1"]
