"""Drains that someone else makes, and that a PodDisruptionBudget would hold up for ever."""

import json
from concurrent.futures import ThreadPoolExecutor

from testbed.api import ApiError
from testbed.chart import install
from testbed.runs import first_pod, limited, marks, outcomes, run, watching
from testbed.world import World

DRAIN = ("drain", "--ignore-daemonsets", "--timeout=55s")  # less than the default soak
EVICTION = {"apiVersion": "policy/v1", "kind": "Eviction"}


def lone_replicas(world, node, count):
    for name in (f"lone-{node}-{index}" for index in range(count)):
        world.deployment(name, [node])
        world.pdb(name, minAvailable=1)


class Watch:
    def __init__(self, cluster, folder, *arguments, **options):
        self._log = folder / "watch.log"
        with self._log.open("w") as log:
            arguments = ("watch", "--listen=127.0.0.1:0", "--interval=1h", *arguments)
            cluster.start_rebalancer(*arguments, stderr=log, **options)

    def events(self, name):
        lines = self._log.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["event"] == name]


def test_a_run_frees_a_held_pod_and_leaves_a_node_that_is_only_cordoned(cluster):
    world = World()
    world.nodes("drained", "debugged", cordoned=True)
    world.node("free")
    lone_replicas(world, "drained", 1)
    lone_replicas(world, "debugged", 1)
    world.deployment("web", ["debugged"])
    cluster.load(world)
    assert outcomes(run(cluster)) == {"lone-drained-0": ["done"]}
    assert cluster.homes("lone-drained-0") == ["free"]
    assert (cluster.record.outages, marks(cluster)) == (set(), [])


def test_with_watch_kubectl_drains_one_node_after_another(cluster, tmp_path):
    world = World()
    world.nodes("a", "b", "new")
    world.daemonset("agent")
    lone_replicas(world, "a", 4)
    lone_replicas(world, "b", 1)
    world.deployment("web", ["a", "b", "new"])
    world.pdb("web", maxUnavailable=1)
    cluster.load(world)
    watch = Watch(cluster, tmp_path, "--only=drain", "--soak=60s", kubeconfig=install(cluster))
    cluster.wait_for(lambda: watch.events("run ended"))
    for node in ("a", "b"):
        cluster.kubectl(*DRAIN, node)
    cluster.wait_for(lambda: len(watch.events("move ended")) == len(watch.events("move started")))
    assert {event["outcome"] for event in watch.events("move ended")} == {"done"}
    apps = (pod for pod in cluster.pods() if pod["metadata"]["namespace"] == "apps")
    assert {pod["spec"]["nodeName"] for pod in apps} == {"new"}
    assert (cluster.record.outages, marks(cluster)) == (set(), [])


def test_a_drain_goes_ahead_of_a_run_that_is_stuck(cluster, tmp_path):
    world = World()
    world.nodes("a", "new")
    world.node("tainted", taints=["retired:NoSchedule"])
    world.deployment("never-ready", ["tainted"])
    lone_replicas(world, "a", 1)
    cluster.load(world)
    watch = Watch(cluster, tmp_path, policy={"kind": "Policy", "limits": {"inFlight": 1}})
    cluster.wait_for(lambda: cluster.record.landings)
    cluster.kubectl("taint", "node", "a", "ToBeDeletedByClusterAutoscaler=1:NoSchedule")
    (ended,) = cluster.wait_for(lambda: watch.events("move ended"))
    assert (ended["goal"], ended["outcome"], ended["landed"]) == ("drain", "done", "new")
    assert (watch.events("run ended"), cluster.record.outages) == ([], set())


def evict_once_allowed(cluster, pod):
    """As a drainer does."""

    def evicted():
        path = f"/api/v1/namespaces/apps/pods/{pod}/eviction"
        try:
            return cluster.api.call("POST", path, {"metadata": {"name": pod}} | EVICTION)
        except ApiError as error:
            assert error.status == 429
            return None

    cluster.wait_for(evicted)


def test_a_soak_that_a_drainer_cuts_short_proves_nothing_and_a_later_crash_is_reported(cluster):
    world = World()
    world.node("drained", cordoned=True)
    world.node("tainted", pool="other", taints=["retired:NoSchedule"])
    world.node("free", pool="other")
    world.deployment("pair", ["drained", "tainted"])
    world.pdb("pair", minAvailable=2)
    cluster.load(world)
    soaked = []
    with ThreadPoolExecutor() as pool:
        drainer = pool.submit(evict_once_allowed, cluster, first_pod("pair"))
        observer = watching(move_soaking=lambda move: soaked.append(move.source))
        result = run(cluster, limited(soak=5), observer=observer)
        drainer.result()
    assert outcomes(result) == {"pair": ["done", "done"]}
    assert soaked == ["drained", "tainted"]

    (new,) = (p for p in cluster.pods() if p["metadata"]["name"] == result.moves[0].replacement)
    cluster.kubelets.set_state(new, "CrashLoopBackOff")
    assert any("crashed within an hour" in note for note in run(cluster).notes)
