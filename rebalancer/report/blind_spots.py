"""What an answer cannot know when kinds of object are missing from its input."""

from rebalancer.autoscaler.providers import is_openshift
from rebalancer.cluster.kinds import AUTOSCALER_STATUS
from rebalancer.cluster.rollouts import ROLLOUT_HASH
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.words import some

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
}


def blind_spots(snapshot: Snapshot) -> list[str]:
    missing = snapshot.missing and snapshot.missing - _irrelevant(snapshot)
    return [
        f"No {' or '.join(absent)} was read: if the cluster has any, this cannot know {what}."
        for names, what in _CONSEQUENCES.items()
        if (absent := [name for name in names if name in missing])
    ]


def doubts_about_dump(snapshot: Snapshot) -> list[str]:
    """A dump may hold only a part of a cluster, and nothing in it says so."""
    notes = []
    if not snapshot.autoscaler_status:
        notes.append(
            f"No ConfigMap {AUTOSCALER_STATUS} was read, so this takes it that there is no "
            "cluster autoscaler, unless something else shows one. To add it to a dump: "
            f"kubectl get configmap -A --field-selector metadata.name={AUTOSCALER_STATUS} -o json"
        )
    if not snapshot.rollouts and any(ROLLOUT_HASH in pod.labels for pod in snapshot.pods.values()):
        notes.append(
            "No Argo Rollout was read, so their pods are planned as if they could not surge. "
            "To add them to a dump: kubectl get rollouts -A -o json"
        )
    if absent := {pod.node for pod in snapshot.pods.values()} - {"", *snapshot.nodes}:
        notes.append(f"Pods on nodes that were not read are left out: {some(sorted(absent))}.")
    if len(namespaces := {namespace for namespace, _ in snapshot.pods}) == 1:
        notes.append(
            f"Every pod that was read is in namespace {min(namespaces)}: "
            "unless kubectl was given -A, nodes are fuller than this shows."
        )
    return notes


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
