from random import Random

import msgspec
import pytest

from benchmarks.results.bounds import fewest_nodes, lowest_cost
from benchmarks.results.catalogue import SCENARIOS, SMALL
from benchmarks.results.census import Census, fullest
from benchmarks.results.contenders import Contender, Ending
from benchmarks.results.least_time import IdealMove, least_for, least_seconds
from benchmarks.results.scenario import Job, Scenario
from benchmarks.results.staging import START_SECONDS
from benchmarks.results.trial import score
from testbed import runs
from testbed.simulation import Delays, play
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


def ideal(count, workload=None, lanes=1, start=2):
    return [
        IdealMove(workload or f"app-{n}", lanes, start, start + 5, start + 6) for n in range(count)
    ]


@pytest.mark.parametrize(
    ("moves", "window", "failures", "seconds"),
    [
        ([], 20, 3, 0),
        (ideal(3), 20, 3, 8),
        (ideal(9), 20, 3, 7 + 8),
        (ideal(10), 20, 3, 7 + 7 + 8),
        (ideal(6), 2, 9, 2 + 2 + 8),
        (ideal(7), 2, 9, 8 + 8),
        (ideal(4, "web"), 20, 9, 4 * 8),
        (ideal(4, "web", lanes=2), 20, 9, 2 * 8),
        (ideal(9) + ideal(1, "slow", start=30), 20, 3, 36),
    ],
)
def test_the_least_time_follows_the_slow_start_the_window_and_workloads(
    moves, window, failures, seconds
):
    assert least_seconds(moves, window, failures) == seconds


def test_a_run_whose_requests_take_no_time_takes_the_least_time():
    world = World()
    world.node("old", cpu=64, memory=256, taints=["retired:NoSchedule"])
    world.nodes(*(f"new-{number}" for number in range(10)), cpu=64, memory=256)
    for number in range(200):
        world.deployment(f"app-{number}", ["old"], cpu=0.1)
    options = {"start": lambda pod: (START_SECONDS, None), "delays": Delays(bind=0.001)}
    run = play(world.snapshot(), runs.limited(soak=5), world.now, **options)
    scenario = Scenario(world, Job.SPREAD, "", Census.pending)
    least = least_for(scenario, msgspec.to_builtins(run.moves))
    assert least <= (run.now - world.now).total_seconds() < 1.05 * least
