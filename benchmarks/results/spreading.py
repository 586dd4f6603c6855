"""Clusters that have just gained nodes."""

from collections import Counter
from random import Random

from benchmarks.results.census import Census
from benchmarks.results.furnishing import fill, pool
from benchmarks.results.scenario import Job, Scenario
from testbed.world import World


def doubled(random: Random) -> Scenario:
    """Two nodes hold 40 replicas of one Deployment, and two more nodes join."""
    world = World()
    old = pool(world, "general", 2, zones="a")
    pool(world, "general", 2, zones="a", age="2m")
    world.daemonset("kube-proxy")
    world.deployment("web", old * 20, cpu=random.choice((0.05, 0.1, 0.15)))

    def most(census: Census) -> int:
        return max(Counter(census.homes("web")).values())

    return Scenario(world, Job.SPREAD, "Most replicas on a node", most, bound=10)


def scale_up(random: Random) -> Scenario:
    """Ten nodes join 20 busy ones."""
    return _joined(random, 20, 10)


def grown(random: Random) -> Scenario:
    """As scale-up, in a pool that an autoscaler may shrink again."""
    scenario = scale_up(random)
    scenario.world.autoscaler(general=2)
    return scenario


def spread_300(random: Random) -> Scenario:
    """Thirty nodes join 270 busy ones."""
    return _joined(random, 270, 30)


def _joined(random: Random, busy: int, new: int) -> Scenario:
    world = World()
    old = pool(world, "general", busy)
    pool(world, "general", new, age="2m")
    world.daemonset("kube-proxy")
    fill(world, random, old, 0.6, 0.9)
    return Scenario(world, Job.SPREAD, "Load deviation", Census.load_deviation)
