"""Notices that someone has asked, in mid-surge, for a pod to be left alone."""

from rebalancer.cluster.marks import ALLOW, PROTECT
from rebalancer.cluster.meta import Object
from rebalancer.cluster.pods import Pod

# What each of these means is the planner's to say, so any change to one calls for a new plan.
_PROTECTING = (
    PROTECT,
    ALLOW,
    "cluster-autoscaler.kubernetes.io/safe-to-evict",
    "karpenter.sh/do-not-",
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
    return {name: v for name, v in found.items() if PROTECT not in name or v == "false"}


def change_between(before: Protections, now: Protections) -> str:
    changed = (name for name in now | before if before.get(name) != now.get(name))
    return next((f"{name} has changed" for name in changed), "")
