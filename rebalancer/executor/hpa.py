"""Whether a HorizontalPodAutoscaler would take a detached pod for a need of one more replica.

It wants the usage over its target, times the Ready pods that match its selector. Load that the
pods share, such as CPU, gives the same product with one pod more. Memory does not.
"""

from rebalancer.cluster.objects import Hpa
from rebalancer.executor.api import Document
from rebalancer.executor.session import Session
from rebalancer.planner.move import Move

_KIND = "HorizontalPodAutoscaler"


async def overlap_adds_replica(session: Session, move: Move) -> bool:
    hpas: list[Hpa] = session.live.all(_KIND, move.namespace)
    for hpa in hpas:
        target = hpa.spec.scale_target_ref
        if (
            f"{move.namespace}/{target.kind}/{target.name}" == move.workload
            and hpa.spec.max_replicas > move.owner.replicas
            and (whole := await session.read(_KIND, hpa.namespace, hpa.name))
            and any(map(grows_with_pods, whole["spec"].get("metrics", ())))
        ):
            return True
    return False


def grows_with_pods(metric: Document) -> bool:
    kind = metric["type"]
    source = metric.get(kind[0].lower() + kind[1:], {})
    if kind in ("Resource", "ContainerResource"):
        return bool(source.get("name") != "cpu")
    if kind in ("Object", "External"):  # an average is the value over its target, whatever the pods
        return bool(source.get("target", {}).get("type") != "AverageValue")
    return True  # a pod's own metric may be of either sort
