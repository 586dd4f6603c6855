"""What an answer cannot know when kinds of object are missing from its input."""

from rebalancer.autoscaler.providers import is_openshift
from rebalancer.cluster.kinds import AUTOSCALER_STATUS, MEMORY_NAME, PAUSE_NAME
from rebalancer.cluster.snapshot import Snapshot

HOW_TO_DUMP = (
    "kubectl get nodes,ns,pods,deploy,rs,sts,ds,rc,pdb,hpa,svc,quota,limits,pvc,pv,csinodes,"
    "volumeattachments,sc,pc -A -o json"
)
OWNERS = ("Deployment", "ReplicaSet", "StatefulSet", "ReplicationController")
_STORAGE = ("PersistentVolumeClaim", "PersistentVolume", "CSINode", "VolumeAttachment")
_CONSEQUENCES = {
    OWNERS: "what would replace their pods, and so whether those can move",
    ("PodDisruptionBudget",): "which moves a budget would refuse",
    ("Namespace",): "namespaces' node selectors, labels and annotations",
    ("DaemonSet",): "what is wrong with DaemonSets",
    ("HorizontalPodAutoscaler",): "which workloads are at their most replicas",
    ("Service",): "how the scheduler spreads a Service's pods",
    ("ResourceQuota", "LimitRange"): "whether a new pod would be admitted",
    (*_STORAGE, "StorageClass"): "where volumes can be attached",
    ("PriorityClass",): "the priorities of new pods",
    ("Scheduler",): "OpenShift's default node selector",
    (AUTOSCALER_STATUS,): "which pools can shrink",
    (MEMORY_NAME, PAUSE_NAME): "back-offs, recent moves or the pause switch",
}


def blind_spots(snapshot: Snapshot) -> list[str]:
    missing = snapshot.missing and snapshot.missing - _irrelevant(snapshot)
    return [
        f"No {' or '.join(absent)} was read: if the cluster has any, this cannot know {what}."
        for names, what in _CONSEQUENCES.items()
        if (absent := [name for name in names if name in missing])
    ]


def _irrelevant(snapshot: Snapshot) -> set[str]:
    """Kinds that nothing in the input refers to."""
    specs = {id(pod.spec): pod.spec for pod in snapshot.pods.values()}.values()
    unused: set[str] = set()
    if not any(spec.claims for spec in specs):
        unused |= {*_STORAGE, "StorageClass"}
    if not any(spec.priority_class_name for spec in specs):
        unused.add("PriorityClass")
    if not any(map(is_openshift, snapshot.nodes.values())):
        unused.add("Scheduler")
    return unused
