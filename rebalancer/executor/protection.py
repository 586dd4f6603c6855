"""Notices that someone has asked, in mid-surge, for a pod to be left alone."""

from rebalancer.autoscaler.drain import SAFE_TO_EVICT
from rebalancer.cluster.marks import ALLOW, PROTECT
from rebalancer.cluster.meta import Object
from rebalancer.cluster.pods import Pod

_KARPENTER = "karpenter.sh/do-not-"
# What each of these means is the planner's to say, so any change to one calls for a new plan.
_PROTECTING = (
    PROTECT,
    ALLOW,
    SAFE_TO_EVICT,
    _KARPENTER,
    "descheduler.alpha.kubernetes.io/",
)

Protections = dict[str, str]  # by what carries them, such as "the annotation KEY of its namespace"


def protections(
    pod: Pod, detach_label: str, workload: Object | None, namespace: Object | None
) -> Protections:
    """Labels count too, since a policy can protect pods by them."""
    found = {f"the label {k} of the pod": v for k, v in pod.labels.items() if k != detach_label}
    annotated = {"the pod": pod.annotations}
    if workload:
        annotated["its workload"] = workload.metadata.annotations
    if namespace:
        annotated["its namespace"] = namespace.metadata.annotations
        found |= {
            f"the label {k} of its namespace": v for k, v in namespace.metadata.labels.items()
        }
    for holder, annotations in annotated.items():
        for key, value in annotations.items():
            if key.startswith(_PROTECTING):
                found[f"the annotation {key} of {holder}"] = value
    return found


def without_keep(found: Protections) -> Protections:
    """As they may have been when an earlier run detached the pod."""

    def says_keep(name: str, value: str) -> bool:
        if f"{SAFE_TO_EVICT} " in name:
            return value != "true"
        return (PROTECT in name or _KARPENTER in name) and value != "false"

    return {name: value for name, value in found.items() if not says_keep(name, value)}


def change_between(before: Protections, now: Protections) -> str:
    changed = (name for name in now | before if before.get(name) != now.get(name))
    return next((f"{name} has changed" for name in changed), "")
