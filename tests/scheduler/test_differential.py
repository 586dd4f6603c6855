"""The model against the real kube-scheduler, whose log gives every feasible node's scores."""

import dataclasses
import os
from collections import Counter

import msgspec
import pytest

from rebalancer.cluster.pods import PodFlattener, WirePod
from rebalancer.cluster.workloads import Workloads
from rebalancer.policy.schema import Scoring
from rebalancer.scheduler import filters
from rebalancer.scheduler.predict import Scheduler
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.state import ClusterState
from testbed.controlplane import most_allocated
from testbed.random_clusters import RandomCluster
from testbed.verdicts import RealScheduler

FIRST_SEED = int(os.environ.get("DIFFERENTIAL_SEED", "0"))
LANDINGS, PODS_PER_CLUSTER = 1000, 70
UPSTREAM_NAMES = {
    "LeastAllocated": "NodeResourcesFit",
    "MostAllocated": "NodeResourcesFit",
    "BalancedAllocation": "NodeResourcesBalancedAllocation",
}


@dataclasses.dataclass
class Tally:
    pods: int = 0
    landings: int = 0
    wrong_feasibility: list = dataclasses.field(default_factory=list)
    wrong_landings: list = dataclasses.field(default_factory=list)
    wrong_scores: list = dataclasses.field(default_factory=list)
    exercised: Counter = dataclasses.field(default_factory=Counter)


def above_lowest(by_node):
    """Only the differences between nodes decide anything."""
    lowest = min(by_node.values())
    return {node: score - lowest for node, score in by_node.items() if score > lowest}


def compare(tally, case, scheduler, newcomer, verdict):
    state, table = scheduler.state, scheduler.state.table
    prediction = scheduler.predict(newcomer)
    feasible = table.names_of(prediction.feasible)
    verdicts = filters.verdicts(state, newcomer)
    tally.pods += 1
    tally.landings += bool(verdict.node)
    tally.exercised.update(filters.tally(verdicts, table.everywhere).keys())
    if disputed := sorted(verdict.feasible ^ set(feasible)):
        complaints = filters.tally(verdicts, table.named(disputed))
        tally.wrong_feasibility.append((case, disputed[:3], complaints, verdict.refusal))
        return
    if verdict.node and verdict.node not in table.names_of(prediction.likely(state.avoided)):
        tally.wrong_landings.append(case)
    ours = {
        UPSTREAM_NAMES.get(plugin, plugin): above_lowest(
            dict(zip(feasible, s.tolist(), strict=True))
        )
        for plugin, s in prediction.scores(state.avoided).items()
    }
    for plugin in sorted({*ours, *(name for s in verdict.scores.values() for name in s)}):
        real = above_lowest(
            {node: verdict.scores.get(node, {}).get(plugin, 0) for node in feasible}
        )
        tally.exercised[plugin] += bool(real)
        if real != ours.get(plugin, {}):
            tally.wrong_scores.append((case, plugin))


def trials(cluster, seed, nodes=None, pods=PODS_PER_CLUSTER):
    """Each pod's verdict, while the model is still in the state that the scheduler judged."""
    served = cluster.api.get("/version")
    version = (int(served["major"]), int(served["minor"]))
    made, packs = RandomCluster(seed, version, nodes), seed % 5 == 4
    real = RealScheduler(cluster, made.world, most_allocated() if packs else None)
    state = ClusterState(dataclasses.replace(made.world.snapshot(), version=version))
    scheduler = Scheduler(state, {"default-scheduler": Scoring.MOST_ALLOCATED} if packs else {})
    workloads, flattener = Workloads(state.snapshot), PodFlattener()
    for number in range(pods):
        verdict = real.schedule(made.newcomer(f"pod-{number}"))
        pod = flattener.flatten(msgspec.convert(verdict.pod, WirePod))
        owner = workloads.of(pod).controller
        newcomer = Replacement(pod.namespace, pod.labels, pod.spec, owner.selector if owner else ())
        yield f"seed {seed}, {pod.name}", scheduler, newcomer, verdict
        if verdict.node:
            state.add(pod, state.table.index[verdict.node])


@pytest.fixture(scope="module")
def tally(module_cluster):
    tally, seed = Tally(), FIRST_SEED
    while tally.landings < LANDINGS:
        for trial in trials(module_cluster, seed):
            compare(tally, *trial)
        seed += 1
    print(
        f"{seed - FIRST_SEED} clusters, {tally.pods} pods, {tally.landings} landings;",
        f"wrong: {len(tally.wrong_feasibility)} feasible sets,",
        f"{len(tally.wrong_landings)} landings, {len(tally.wrong_scores)} plugin scores",
    )
    return tally


def test_the_feasible_nodes_are_the_same_every_time(tally):
    assert tally.wrong_feasibility == []


def test_pods_land_on_a_top_scoring_node(tally):
    assert len(tally.wrong_landings) <= tally.landings / 100, tally.wrong_landings


def test_every_plugin_scores_every_node_the_same(tally):
    assert tally.wrong_scores == []


def test_on_a_sampled_cluster_most_pods_land_on_a_likely_node(module_cluster):
    sampled, surprises = 0, []
    for seed, nodes in enumerate((300, 800, 400, 600), FIRST_SEED):
        for case, scheduler, newcomer, verdict in trials(module_cluster, seed, nodes, pods=150):
            state, prediction = scheduler.state, scheduler.predict(newcomer)
            assert verdict.feasible <= set(state.table.names_of(prediction.feasible)), case
            assert len(verdict.feasible) == min(scheduler.sample, len(prediction.nodes)), case
            if prediction.sampled:
                sampled += 1
                if verdict.node not in state.table.names_of(prediction.likely(state.avoided)):
                    surprises.append(case)
    print(f"{sampled} sampled landings, {len(surprises)} not among the likely nodes")
    assert sampled >= 100
    # The scheduler scales affinity and spread over its sample alone, so this cannot be exact.
    assert len(surprises) <= sampled / 10, surprises


@pytest.mark.parametrize(
    "rule",
    [
        "cordoned",
        "tainted",
        "not selected",
        "host port in use",
        "against its topology spread",
        "against its pod affinity",
        "against pod anti-affinity",
        "out of its volume's reach",
        "its ReadWriteOncePod claim is in use",
        "at the limit of attached volumes",
        "short of cpu",
        "short of memory",
        "short of pods",
        "short of nvidia.com/gpu",
        "TaintToleration",
        "NodeAffinity",
        "InterPodAffinity",
        "PodTopologySpread",
        "NodeResourcesFit",
        "NodeResourcesBalancedAllocation",
        "ImageLocality",
    ],
)
def test_the_random_pods_exercise_each_rule(tally, rule):
    assert tally.exercised[rule] >= 10
