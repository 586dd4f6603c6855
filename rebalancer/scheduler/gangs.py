"""Pods that are scheduled as a group. One that left alone could wait for ever, or stop the rest."""

from rebalancer.scheduler.replacement import Replacement

# Labels or annotations whose value names the group.
_GROUP_KEYS = (
    "scheduling.x-k8s.io/pod-group",  # the coscheduling plugin
    "pod-group.scheduling.sigs.k8s.io",
    "pod-group.scheduling.sigs.k8s.io/name",
    "scheduling.k8s.io/group-name",  # Volcano and kube-batch
    "scheduling.volcano.sh/group-name",
    "volcano.sh/job-name",
    "kueue.x-k8s.io/pod-group-name",
    "gang.scheduling.koordinator.sh/name",
    "yunikorn.apache.org/task-group-name",
    "pod-group-name",  # the KAI scheduler
)


def gang_of(pod: Replacement) -> str:
    """The name of its group, or ""."""
    if group := pod.spec.scheduling_group or pod.spec.workload_ref:
        return group.pod_group_name or group.pod_group or group.name or "with no name"
    named = (*map(pod.labels.get, _GROUP_KEYS), *map(pod.annotations.get, _GROUP_KEYS))
    return next(filter(None, named), "")
