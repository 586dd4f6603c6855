"""Installs pins, and looks at them without the product's code."""

import anyio

from rebalancer.executor.pin_setup import PinSetup
from rebalancer.kube.client import connect
from testbed.api import ApiError, Obj
from testbed.cluster import Cluster
from testbed.proxy import Call

PIN_SET = "/apis/rebalancer.internal/v1/pinsets/rebalancer-pins"
DEFINITION = "/apis/apiextensions.k8s.io/v1/customresourcedefinitions/pinsets.rebalancer.internal"
POLICY = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicies/rebalancer-pins"
BINDING = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings/rebalancer-pins"
BINDING_RULE = {
    "apiGroups": [""],
    "apiVersions": ["v1"],
    "resources": ["pods/binding"],
    "operations": ["CREATE"],
}


def install(cluster: Cluster) -> None:
    async def work() -> None:
        async with connect(cluster.kubeconfig) as client:
            result = await PinSetup(client, "kube-system").install()
        assert result.exit_code == 0, result

    anyio.run(work)


def stored(cluster: Cluster) -> Obj:
    return cluster.api.get(PIN_SET).get("pins", {})


def is_refused(cluster: Cluster, pod: str, node: str) -> bool:
    """Whether a pin bars this Binding of a pod in `apps`, which need not exist."""
    binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
    try:
        cluster.api.call("POST", f"/api/v1/namespaces/apps/pods/{pod}/binding?dryRun=All", binding)
    except ApiError as error:
        return "choosing this pod's node" in str(error)
    return False


def is_nomination(call: Call) -> bool:
    return call.method == "PATCH" and call.path.endswith("/status")


def is_answering(cluster: Cluster) -> bool:
    try:
        cluster.api.patch(f"{PIN_SET}?dryRun=All&fieldManager=rebalancer-probe", {"probe": "?"})
    except ApiError as error:
        return "sees PinSet" in str(error)
    return False
