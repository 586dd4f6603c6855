"""The real HPA controller counts a detached pod. A move must leave the replica count as it was."""

import threading
from contextlib import contextmanager
from datetime import UTC, datetime

import msgspec
import pytest

from rebalancer.cluster.hpas import grows_with_pods
from rebalancer.cluster.objects import HpaMetric
from rebalancer.executor.results import Outcome
from testbed import runs
from testbed.proxy import FaultProxy
from testbed.shapes import app_of, condition, is_ready

SOAK = 5
FIRST_READING = 3  # seconds after a pod is Ready; metrics-server takes 15 or more
APPS = ("cpu", "memory", "unaware")


@pytest.mark.parametrize(
    ("metric", "grows"),
    [
        ({"type": "Resource", "resource": {"name": "cpu"}}, False),
        ({"type": "ContainerResource", "containerResource": {"name": "memory"}}, True),
        ({"type": "External", "external": {"target": {"type": "AverageValue"}}}, False),
        ({"type": "Object", "object": {"target": {"type": "Value"}}}, True),
        ({"type": "Pods", "pods": {"target": {"type": "AverageValue"}}}, True),
    ],
)
def test_which_metrics_count_an_extra_pod_as_more_load(metric, grows):
    assert grows_with_pods(msgspec.convert(metric, HpaMetric)) is grows


@contextmanager
def serving_metrics(cluster, metrics):
    """An app's pods share 120m of CPU, and each takes 60% of its memory, for targets of 80%."""
    done = threading.Event()

    def serve():
        while not done.wait(0.1):
            ready = list(filter(is_ready, cluster.pods()))
            for pod in ready:
                since = datetime.fromisoformat(condition(pod, "Ready")["lastTransitionTime"])
                if (datetime.now(UTC) - since).total_seconds() >= FIRST_READING:
                    app, name = app_of(pod), pod["metadata"]["name"]
                    cpu = 120 // sum(app_of(other) == app for other in ready)
                    metrics.set_pod("apps", name, f"{cpu}m", "77Mi", app=app)

    thread = threading.Thread(target=serve)
    thread.start()
    try:
        yield
    finally:
        done.set()
        thread.join()


def test_a_move_leaves_the_replica_count_as_it_was(cluster):
    world = runs.with_tainted_node()
    for app in APPS:
        world.deployment(app, on=["old", "old"])
        resource = world.hpa(app)["spec"]["metrics"][0]["resource"]
        resource["name"] = "cpu" if app == "cpu" else "memory"
    # It gets its HPA only in mid-surge, and so shows what a long overlap does.
    world.objects.remove(late := world.get("HorizontalPodAutoscaler", "unaware"))
    cluster.load(world)
    soaked = []

    def soaking(move):
        soaked.append(move.workload)
        if move.workload.endswith("unaware"):
            cluster.api.create(late)

    def replicas(app):
        return cluster.api.get(world.get("Deployment", app))["spec"]["replicas"]

    def is_measured(app):
        return cluster.api.get(world.get("HorizontalPodAutoscaler", app))["status"].get(
            "currentMetrics"
        )

    with (
        FaultProxy(cluster.kubeconfig, anonymous=True) as proxy,
        serving_metrics(cluster, proxy.metrics),
    ):
        cluster.plane.start_hpa_controller(proxy.kubeconfig)
        cluster.wait_for(lambda: "averageUtilization" in str(is_measured("memory")))
        result = runs.run(
            cluster, runs.limited(soak=SOAK), observer=runs.watching(move_soaking=soaking)
        )
        cluster.plane.stop("hpa-controller")

    assert {app: replicas(app) > 2 for app in APPS} == {
        "cpu": False,
        "memory": False,
        "unaware": True,
    }
    for app in ("cpu", "memory"):
        first, second = runs.by_app(result)[app]
        assert (first.outcome, second.outcome) == (Outcome.DONE, Outcome.DONE)
        assert first.seconds >= SOAK
        assert cluster.record.lowest_ready[app] == 2
