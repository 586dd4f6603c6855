"""Each of the descheduler's strategies, from its own policy to the right pods moved."""

import pytest

from testbed.descheduler import descheduler_policy, profile
from testbed.world import HOST, ZONE, World

# Most cases run the same workload twice: as web, and as kept in a namespace that is excluded.
TWINS = {"web": "apps", "kept": "vault"}
EXCLUDED = {"namespaces": {"exclude": ["vault"]}}
REQUIRED = "requiredDuringSchedulingIgnoredDuringExecution"


@pytest.fixture
def world():
    return World()


@pytest.fixture
def run(cluster, world):
    def run(**plugins):
        cluster.load(world)
        done = cluster.rebalancer("run", "--yes", policy=descheduler_policy(profile(**plugins)))
        assert done.returncode == 0, done.stderr
        cluster.settle()
        record = cluster.record
        assert not (record.outages or record.not_by_eviction or record.unschedulable)
        return sorted(w.name for w in cluster.writes() if w.resource == "pods/eviction")

    return run


def apps(pods):
    return [name.partition("-")[0] for name in pods]


def test_remove_duplicates(cluster, world, run):
    world.nodes("a", "b")
    for app, namespace in TWINS.items():
        world.deployment(app, ["a"] * 4, namespace=namespace)
    assert apps(run(RemoveDuplicates=EXCLUDED)) == ["web", "web"]
    assert cluster.homes("web") == ["a", "a", "b", "b"]


def test_low_node_utilization(cluster, world, run):
    world.nodes("a", "b")
    for app, namespace in TWINS.items():
        world.deployment(app, ["a"] * 3, namespace=namespace, cpu=0.5)
    args = {"thresholds": {"cpu": 20}, "targetThresholds": {"cpu": 50}}
    args["evictableNamespaces"] = EXCLUDED["namespaces"]
    assert apps(run(LowNodeUtilization=args)) == ["web", "web"]
    assert cluster.homes("web") == ["a", "b", "b"]


def test_high_node_utilization(cluster, world, run):
    world.nodes("a", "b", "c")
    world.deployment("small", ["a"], cpu=0.4)
    world.deployment("big", ["b", "c"], cpu=1.2)  # would fit on one node, but is over the threshold
    assert apps(run(HighNodeUtilization={"thresholds": {"cpu": 20}})) == ["small"]
    assert cluster.homes("small") in (["b"], ["c"])


def test_topology_spread(cluster, world, run):
    world.node("a", zone="east")
    world.node("b", zone="west")
    for app, when in {"hard": "DoNotSchedule", "soft": "ScheduleAnyway"}.items():
        spread = {"maxSkew": 1, "topologyKey": ZONE, "whenUnsatisfiable": when}
        spread["labelSelector"] = {"matchLabels": {"app": app}}
        world.deployment(app, ["a"] * 4, topologySpreadConstraints=[spread])
    assert apps(run(RemovePodsViolatingTopologySpreadConstraint={})) == ["hard", "hard"]
    assert cluster.homes("hard") == ["a", "a", "b", "b"]


def test_node_affinity(cluster, world, run):
    world.node("a")
    world.node("b", labels={"disk": "ssd"})
    term = {"matchExpressions": [{"key": "disk", "operator": "In", "values": ["ssd"]}]}
    preferred = "preferredDuringSchedulingIgnoredDuringExecution"
    needs = {"nodeAffinity": {REQUIRED: {"nodeSelectorTerms": [term]}}}
    likes = {"nodeAffinity": {preferred: [{"weight": 100, "preference": term}]}}
    for app, namespace in TWINS.items():
        world.deployment(app, ["a", "b"], namespace=namespace, affinity=needs)
    world.deployment("keen", ["a", "b"], affinity=likes)
    args = EXCLUDED | {"nodeAffinityType": [REQUIRED, preferred]}
    assert apps(run(RemovePodsViolatingNodeAffinity=args)) == ["keen", "web"]
    assert cluster.homes("web") == cluster.homes("keen") == ["b", "b"]


def test_node_taints(cluster, world, run):
    world.node("a", taints=["dedicated=db:NoSchedule"])
    world.node("b", taints=["old=true:PreferNoSchedule"])
    world.node("c", taints=["dedicated=cache:NoSchedule"])
    world.node("d")
    world.deployment("web", ["a", "b", "c"])
    args = {"includePreferNoSchedule": True, "excludedTaints": ["dedicated=cache"]}
    assert len(run(RemovePodsViolatingNodeTaints=args)) == 2
    assert cluster.homes("web") == ["c", "d", "d"]


def test_inter_pod_anti_affinity(cluster, world, run):
    world.nodes("a", "b")
    for app, namespace in TWINS.items():
        term = {"topologyKey": HOST, "labelSelector": {"matchLabels": {"app": app}}}
        affinity = {"podAntiAffinity": {REQUIRED: [term]}}
        world.deployment(app, ["a", "a"], namespace=namespace, affinity=affinity)
    assert apps(run(RemovePodsViolatingInterPodAntiAffinity=EXCLUDED)) == ["web"]
    assert cluster.homes("web") == ["a", "b"]


def test_too_many_restarts(cluster, world, run):
    world.nodes("a", "b")
    world.deployment("web", ["a", "b", "a", "b"], ready=3)
    pods = world.pods("web")
    for pod, restarts in zip(pods, (0, 9, 10, 50), strict=True):
        pod["status"]["containerStatuses"][0]["restartCount"] = restarts
    pods[3]["status"]["containerStatuses"][0]["state"] = {"waiting": {"reason": "CrashLoopBackOff"}}
    evicted = run(RemovePodsHavingTooManyRestarts={"podRestartThreshold": 10})
    assert evicted == [pod["metadata"]["name"] for pod in pods[2:]]
    assert cluster.record.ready["web"] == 4


def test_failed_pods(cluster, world, run):
    world.nodes("a", "b")
    world.deployment("web", ["a"])
    owned = {"owner": world.replicaset_of("web")}
    owned["labels"] = world.pods("web")[0]["metadata"]["labels"]
    for name, reason, more in [
        ("owned", "OutOfcpu", owned),
        ("bare", "OutOfcpu", {}),
        ("recent", "OutOfcpu", {"age": "30m"}),
        ("other", "Evicted", {}),
    ]:
        world.pod(name, "a", phase="Failed", **more)["status"]["reason"] = reason
    evicted = run(
        DefaultEvictor={"evictFailedBarePods": True}, RemoveFailedPods={"reasons": ["OutOfcpu"]}
    )
    assert evicted == ["bare", "owned"]
    assert len(cluster.pods()) == 3


def test_pod_life_time(cluster, world, run):
    world.nodes("a", "b")
    for app, namespace in TWINS.items():
        world.deployment(app, ["a"], namespace=namespace, age="48h")
    world.deployment("young", ["b"], age="2h")
    assert apps(run(PodLifeTime=EXCLUDED | {"maxPodLifeTimeSeconds": 86400})) == ["web"]
    assert cluster.record.lowest_ready["web"] == 1  # the descheduler would have taken it down
