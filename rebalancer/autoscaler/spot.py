"""Nodes that the cloud may take back at any moment, and pods that have agreed to run on them."""

import re
from functools import lru_cache

from rebalancer.autoscaler.providers import POOL_LABELS
from rebalancer.cluster.objects import Node
from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.selectors import Selector, equalities, matches

# Keys are compared by their last part, in lower case and without punctuation, since providers and
# installers put the same few words under domains of their own.
_FLAGS = (  # mean spot unless they are set to false
    "gkespot",
    "gkepreemptible",
    "okeispreemptible",
    "interruptible",  # Cluster API
    "interruptibleinstance",  # OpenShift
    "spotworker",  # kOps
    "spotinstance",
    "spot",
    "preemptible",
)
_KINDS = (  # mean spot if their value does
    "capacitytype",  # EKS and Karpenter
    "scalesetpriority",  # AKS
    "priority",  # AKS
    "gkeprovisioning",
    "computeclass",
    "lifecycle",
    "nodelifecycle",  # eksctl and Spot Ocean
    "instancelifecycle",
    "capacity",
)
_SPOT_VALUES = ("spot", "ec2spot", "preemptible", "autopilot-spot")


def is_spot(node: Node) -> bool:
    return any(_means_spot(key, value) for key, value in node.labels.items()) or any(
        _means_spot(taint.key, taint.value) for taint in node.spec.taints
    )


def accepts_spot(spec: PodSpec, node: Node) -> bool:
    """Whether the pod tolerates, selects or prefers a spot node like this one, in so many words.

    A toleration of every taint does not count, and nor does a selector for the node's zone.
    """
    for toleration in spec.tolerations:
        value = "spot" if toleration.operator == "Exists" else toleration.value
        if _means_spot(toleration.key, value):
            return True
    selectors = [equalities(spec.node_selector or {})]
    if affinity := spec.node_affinity:
        required = (affinity.required and affinity.required.node_selector_terms) or ()
        terms = [*required, *(wish.preference for wish in affinity.preferred)]
        selectors += [term.match_expressions for term in terms]
    return any(_asks_for_spot(selector, node) for selector in selectors)


def _asks_for_spot(selector: Selector, node: Node) -> bool:
    """It fits the node, and names its spot label or its pool."""
    return matches(selector, node.labels) and any(
        (rule.key in POOL_LABELS and rule.operator == "In")
        or (
            rule.key in node.labels
            and _means_spot(rule.key, node.labels[rule.key])
            # Every node has a capacity type, so to ask that it exists is to ask for nothing.
            and (rule.operator != "Exists" or _word(rule.key) in _FLAGS)
        )
        for rule in selector
    )


def _means_spot(key: str, value: str) -> bool:
    if (word := _word(key)) in _FLAGS:
        return value.lower() not in ("false", "no", "0")
    return word in _KINDS and value.lower() in _SPOT_VALUES


@lru_cache(maxsize=4096)
def _word(key: str) -> str:
    return re.sub(r"[-_.]", "", key.rpartition("/")[2].lower())
