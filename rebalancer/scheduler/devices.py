"""Extended resources that dynamic resource allocation (DRA) provides, and nodes do not list."""

from rebalancer.scheduler.state import ClusterState

DEVICE_CLASS = "deviceclass.resource.kubernetes.io/"


def is_extended(resource: str) -> bool:
    return "/" in resource


def backed_by_dra(state: ClusterState) -> set[str]:
    """Those that a running pod holds on a node that has none to give, by its own account.

    A node whose device plugin is down lists 0, which proves nothing while other nodes list some.
    """
    found = set()
    for node, pods in zip(state.table.nodes, state.residents, strict=True):
        for pod in pods:
            for resource, amount in pod.requests.items():
                listed = resource in node.status.allocatable and resource in state.row
                if amount and not listed and is_extended(resource):
                    found.add(resource)
    return found
