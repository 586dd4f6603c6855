"""What the differential test cannot reach: leaving pods, steering, other versions, refusals."""

import dataclasses
import random

import numpy as np
import pytest
from msgspec import structs

from rebalancer.cluster.workloads import Workloads
from rebalancer.policy.schema import Scoring
from rebalancer.scheduler import filters
from rebalancer.scheduler.admission import Admission
from rebalancer.scheduler.census import Presence
from rebalancer.scheduler.load_scores import LoadScores
from rebalancer.scheduler.predict import Scheduler
from rebalancer.scheduler.replacement import Replacement
from rebalancer.scheduler.sampling import fewest_in_a_run, sample_size, worst_best
from rebalancer.scheduler.spread import declared
from rebalancer.scheduler.state import ClusterState
from testbed.random_clusters import RandomCluster
from testbed.world import HOST, ZONE, World

WEB = {"labelSelector": {"matchLabels": {"app": "web"}}}
APART = {"requiredDuringSchedulingIgnoredDuringExecution": [WEB | {"topologyKey": HOST}]}
PORT = {"container": {"ports": [{"containerPort": 80, "hostPort": 80}]}}


def spread(key=HOST, **more):
    rule = {"topologyKey": key, "maxSkew": 1, "whenUnsatisfiable": "DoNotSchedule"}
    return {"topologySpreadConstraints": [rule | WEB | more]}


class Case:
    """The first pod of "web", and the one that would replace it."""

    def __init__(self, w, version=None):
        snapshot = dataclasses.replace(w.snapshot(), version=version)
        self.state = ClusterState(snapshot)
        self.table = self.state.table
        self.scheduler = Scheduler(self.state)
        self.old = snapshot.pods["apps", w.pods("web")[0]["metadata"]["name"]]
        self.new = Admission(snapshot).replacement(self.old, Workloads(snapshot).of(self.old))

    def feasible(self):
        return self.table.names_of(self.scheduler.predict(self.new).feasible)

    def likely(self, *avoided):
        prediction = self.scheduler.predict(self.new)
        return self.table.names_of(prediction.likely(self.table.named(avoided)))


@pytest.mark.parametrize(
    ("options", "blocked_while"),
    [
        pytest.param({"cpu": 3}, {Presence.DETACHED, Presence.TERMINATING}, id="room"),
        pytest.param(PORT, {Presence.DETACHED, Presence.TERMINATING}, id="port"),
        pytest.param(
            {"affinity": {"podAntiAffinity": APART}},
            {Presence.DETACHED, Presence.TERMINATING},
            id="anti-affinity",
        ),
        pytest.param(spread(), {Presence.DETACHED}, id="spread"),
        pytest.param(spread(matchLabelKeys=["pod-template-hash"]), set(), id="spread-by-revision"),
    ],
)
@pytest.mark.parametrize("presence", [Presence.DETACHED, Presence.TERMINATING, None])
def test_what_a_leaving_pod_still_holds(options, blocked_while, presence):
    w = World()
    w.nodes("n1", "n2")
    w.deployment("web", on=["n1"], **options)
    case = Case(w)
    with case.state.vacating(case.old, 0, presence):
        assert case.feasible() == (["n2"] if presence in blocked_while else ["n1", "n2"])
    assert case.feasible() == ["n2"]


@pytest.mark.parametrize(
    ("options", "landing"),
    [
        pytest.param({}, ["busy"], id="steered"),
        pytest.param({"tolerations": [{"operator": "Exists"}]}, ["empty"], id="tolerates-all"),
    ],
)
def test_our_taint_steers_a_pod_unless_it_is_tolerated(options, landing):
    w = World()
    w.nodes("busy", "empty")
    w.deployment("web", on=["busy"], cpu=1, **options)
    case = Case(w)
    assert case.likely() == ["empty"]
    assert case.likely("empty") == landing


def test_tied_nodes_are_all_likely_and_a_full_cluster_has_none():
    w = World()
    w.nodes("n1", "n2", "n3")
    w.deployment("web", on=["n1"], cpu=3)
    assert Case(w).likely() == ["n2", "n3"]
    w.deployment("other", on=["n2", "n3"], cpu=2)
    assert Case(w).likely() == []


def test_gke_s_utilisation_scheduler_packs():
    w = World()
    w.nodes("busy", "empty")
    w.pod("ballast", on="busy", cpu=2, memory=8)
    w.deployment("web", on=[None], schedulerName="gke.io/optimize-utilization-scheduler")
    assert Case(w).likely() == ["busy"]


@pytest.mark.parametrize(
    ("options", "word"),
    [
        ({"schedulerName": "volcano"}, "volcano"),
        ({"schedulingGates": [{"name": "example.com/wait"}]}, "example.com/wait"),
        ({"resourceClaims": [{"name": "accelerator"}]}, "accelerator"),
        ({"volumes": [{"name": "scratch", "ephemeral": {}}]}, "scratch"),
        ({"volumes": [{"name": "disk", "gcePersistentDisk": {"pdName": "x"}}]}, "disk"),
    ],
)
def test_what_the_model_cannot_judge_is_named(options, word):
    w = World()
    w.node("n1")
    w.deployment("web", on=["n1"], **options)
    case = Case(w)
    assert word in case.scheduler.doubt(case.new)


@pytest.mark.parametrize(
    ("version", "cpu", "scores"),
    [
        pytest.param((1, 34), 1, [62, 87], id="balance-after"),
        pytest.param((1, 36), 1, [68, 68], id="change-in-balance"),
        pytest.param((1, 32), None, [75, 100], id="best-effort-scored"),
        pytest.param((1, 33), None, [], id="best-effort-skipped"),
    ],
)
def test_the_balance_score_follows_the_server_s_version(version, cpu, scores):
    w = World()
    w.nodes("n1", "n2")
    w.pod("ballast", on="n1", cpu=2, memory=None)
    w.deployment("web", on=[None], cpu=cpu, memory=None)
    case = Case(w, version)
    found = case.scheduler.predict(case.new).scores(case.table.nowhere)
    assert list(found.get("BalancedAllocation", ())) == scores


def test_each_node_is_blamed_on_the_first_filter_that_it_fails():
    w = World()
    w.node("cordoned", cordoned=True, cpu=1)
    w.node("tainted", taints=["db:NoSchedule"], cpu=1)
    w.nodes("small-1", "small-2", cpu=1)
    w.deployment("web", on=[None], cpu=2)
    case = Case(w)
    found = filters.tally(filters.verdicts(case.state, case.new), case.table.everywhere)
    assert found == {"cordoned": 1, "tainted": 1, "short of cpu": 2}


@pytest.mark.parametrize("seed", range(40))
def test_added_excess_is_the_change_that_one_more_pod_makes(seed):
    rng, w = random.Random(seed), World()
    names = [w.node(f"n{n}", zone=rng.choice("abc"))["metadata"]["name"] for n in range(5)]
    rule = spread(ZONE, maxSkew=rng.choice((1, 2)), minDomains=rng.choice((1, 4)))
    w.deployment("web", on=rng.choices(names, k=rng.randint(1, 9)), **rule)
    case = Case(w)
    (before,) = declared(case.state, case.new, Presence.STAYING, hard=True)
    after = [structs.replace(before, pods=np.append(before.pods, n)) for n in range(5)]
    assert before.added_excess().tolist() == [
        a.excess().sum() - before.excess().sum() for a in after
    ]


@pytest.mark.parametrize("seed", range(6))
def test_removing_pods_gives_the_state_that_never_had_them(seed):
    snapshot = RandomCluster(seed, (1, 34), nodes=12).world.snapshot()
    edited = ClusterState(snapshot)
    gone = [(pod, n) for n, residents in enumerate(edited.residents) for pod in residents][::2]
    for pod, node in gone:
        edited.remove(pod, node)
    fresh = ClusterState(snapshot, [p for p in snapshot.pods.values() if p not in dict(gone)])

    for pod in snapshot.pods.values():
        new = Replacement(pod.namespace, pod.labels, pod.spec)
        ours, theirs = (Scheduler(s).predict(new).totals(s.avoided) for s in (edited, fresh))
        assert ours.tolist() == theirs.tolist()


@pytest.mark.parametrize(
    ("nodes", "size"), [(50, 100), (200, 100), (300, 144), (1000, 420), (5000, 500), (8000, 400)]
)
def test_sample_size(nodes, size):
    assert sample_size(nodes) == size


@pytest.mark.parametrize("seed", range(20))
def test_the_worst_sample_agrees_with_trying_every_window(seed):
    rng = random.Random(seed)
    scores = [rng.randrange(100) for _ in range(rng.randint(2, 40))]
    size = rng.randint(1, len(scores))
    windows = [(scores * 2)[start : start + size] for start in range(len(scores))]
    assert worst_best(np.array(scores), size) == min(map(max, windows))
    high = [sum(score > 50 for score in window) for window in windows]
    assert fewest_in_a_run(np.array(scores) > 50, size) == min(high)


@pytest.mark.parametrize("version", [(1, 30), (1, 36)])
def test_scores_that_are_kept_up_to_date_equal_fresh_ones(version):
    dice, w = random.Random(1), World()
    names = [f"n{number}" for number in range(200)]
    for name in names:
        w.node(name, cpu=dice.choice((2, 8)), memory=dice.choice((4, 32)))
    for number in range(40):
        size = {"cpu": dice.choice((0.1, 0.7)), "memory": dice.choice((0.2, 1))}
        w.deployment(f"app{number}", dice.choices(names, k=10), **size)
    state = ClusterState(dataclasses.replace(w.snapshot(), version=version))
    homes = {pod: node for node, pods in enumerate(state.residents) for pod in pods}
    kept = LoadScores(state)
    for pod in dice.choices(list(homes), k=300):
        state.remove(pod, homes[pod])
        homes[pod] = dice.randrange(len(names))
        state.add(pod, homes[pod])
        scoring = dice.choice(list(Scoring))
        fresh = LoadScores(state).of(pod.spec, scoring)
        assert np.array_equal(kept.of(pod.spec, scoring), fresh)
