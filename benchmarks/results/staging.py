"""Puts a scenario on a cluster, and plays the kubelets and the autoscaler's heartbeat."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from datetime import UTC, datetime, timedelta

import yaml

from benchmarks.results.scenario import Scenario
from testbed.api import Obj
from testbed.cluster import Cluster
from testbed.kubelets import Life
from testbed.objects import timestamp
from testbed.shapes import app_of, condition

START_SECONDS, SLOW_START_SECONDS, STOP_SECONDS = 2, 30, 1
_HEARTBEAT_SECONDS = 10


@contextmanager
def staged(cluster: Cluster, scenario: Scenario) -> Iterator[None]:
    def start_seconds(pod: Obj) -> int:
        return SLOW_START_SECONDS if app_of(pod) in scenario.slow else START_SECONDS

    def life(pod: Obj) -> Life:
        state = "CrashLoopBackOff" if app_of(pod) in scenario.crashing else "Ready"
        return [(start_seconds(pod), state)]

    # The pods that are already there took as long to start as their replacements will.
    for pod in scenario.world.pods():
        if ready := condition(pod, "Ready"):
            created = datetime.fromisoformat(pod["metadata"]["creationTimestamp"])
            ready["lastTransitionTime"] = timestamp(created + timedelta(seconds=start_seconds(pod)))
    cluster.reset()
    cluster.kubelets.life, cluster.kubelets.stop_delay = life, STOP_SECONDS
    cluster.load(scenario.world)
    cluster.settle(timeout=600)

    ended = threading.Event()

    def beat() -> None:
        while not ended.wait(_HEARTBEAT_SECONDS):
            for status in scenario.world.all("ConfigMap"):
                said = yaml.safe_load(status["data"]["status"])
                said["time"] = timestamp(datetime.now(UTC))
                cluster.api.patch(status, {"data": {"status": yaml.safe_dump(said)}})

    heart = threading.Thread(target=beat)
    heart.start()
    try:
        yield
    finally:
        ended.set()
        heart.join()
