"""New pods that are not as good as the old ones. Each kind meets a surge and an eviction."""

from types import SimpleNamespace

import pytest

from rebalancer.cluster.memory import Subject
from rebalancer.executor.results import Outcome
from testbed import runs
from testbed.shapes import app_of

SOAK = 3
# By app: what becomes of its new pods, and what the result must say.
LIVES = {
    "late-crash": ([(0.2, "Ready"), (1.5, "CrashLoopBackOff")], "OOMKilled, exit code 137"),
    "last-moment": ([(0.2, "Ready"), (SOAK - 0.4, "CrashLoopBackOff")], "was Ready, then"),
    "quick-restart": ([(0.2, "Ready"), (1.5, "Restarted")], "container main restarted"),
    "flaps": ([(0.2, "Ready"), (1.2, "NotReady"), (2.4, "Ready")], "stopped being so"),
    "no-image": ([(0.2, "ImagePullBackOff")], "the kubelet's ImagePullBackOff"),
    "no-config": ([(0.2, "CreateContainerConfigError")], "the kubelet's CreateContainerConfig"),
    "crash-loop": ([(0.2, "CrashLoopBackOff")], "cannot start"),
    "init-crash": ([(0.2, "Init:CrashLoopBackOff")], "container setup is in CrashLoopBackOff"),
    "init-image": ([(0.2, "Init:ErrImagePull")], "the kubelet's ErrImagePull"),
}
INIT = {"initContainers": [{"name": "setup", "image": "registry.example/setup:1"}]}


@pytest.fixture(scope="module")
def tried(module_cluster):
    cluster, world = module_cluster, runs.with_tainted_node()
    # They come first, and show that the node is sound.
    world.deployment("a-sound", on=["old"] * 2)
    world.statefulset("a-sound-set", on=["old"] * 2)
    for app in LIVES:
        extra = INIT if app.startswith("init") else {}
        world.deployment(app, on=["old"] * 2, **extra)
        world.statefulset(f"{app}-set", on=["old"] * 3, **extra)
    cluster.load(world)
    lives = {app: life for app, (life, _) in LIVES.items()}
    cluster.kubelets.life = lambda pod: lives.get(app_of(pod).removesuffix("-set"))
    result = runs.run(cluster, runs.limited(soak=SOAK, failures=50))
    cluster.settle()
    return SimpleNamespace(cluster=cluster, result=result, moves=runs.by_app(result))


def test_only_a_workloads_first_new_pod_soaks(tried):
    for app in ("a-sound", "a-sound-set"):
        first, second = tried.moves[app]
        assert (first.outcome, second.outcome) == (Outcome.DONE, Outcome.DONE)
        assert second.seconds < SOAK <= first.seconds


@pytest.mark.parametrize("app", LIVES)
def test_a_surge_is_undone_at_once_and_keeps_every_original_pod(tried, app):
    (move,) = tried.moves[app]
    assert (move.outcome, move.failed) == (Outcome.UNDONE, True)
    assert LIVES[app][1] in move.detail
    assert move.seconds < 15
    assert tried.cluster.homes(app) == ["old", "old"]
    assert tried.cluster.record.lowest_ready[app] == 2


@pytest.mark.parametrize("app", LIVES)
def test_an_eviction_costs_one_pod_and_no_more(tried, app):
    (move,) = tried.moves[f"{app}-set"]
    assert (move.outcome, move.failed) == (Outcome.UNREADY, True)
    assert LIVES[app][1] in move.detail
    assert move.seconds < 15
    assert tried.cluster.record.lowest_ready[f"{app}-set"] == 2


def test_the_workloads_are_backed_off_and_their_sound_node_is_not(tried):
    backoffs = runs.memory(tried.cluster).backoffs
    assert {backoff.subject for backoff in backoffs} == {Subject.WORKLOAD}
    assert len(backoffs) == 2 * len(LIVES)
    assert runs.marks(tried.cluster) == []
