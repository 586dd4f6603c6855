"""Whether a HorizontalPodAutoscaler would take a detached pod for a need of one more replica.

It wants the usage over its target, times the Ready pods that match its selector. Load that the
pods share, such as CPU, gives the same product with one pod more. Memory does not.
"""

from collections.abc import Iterable

from rebalancer.cluster.objects import Hpa, HpaMetric


def overlap_adds_replica(hpas: Iterable[Hpa], replicas: int) -> bool:
    return any(
        hpa.spec.max_replicas > replicas and any(map(grows_with_pods, hpa.spec.metrics))
        for hpa in hpas
    )


def grows_with_pods(metric: HpaMetric) -> bool:
    if source := metric.resource or metric.container_resource:
        return source.name != "cpu"
    if source := metric.object or metric.external:
        # An average is the value over its target, however many pods there are.
        return not source.target or source.target.type != "AverageValue"
    return True  # a pod's own metric may be of either sort
