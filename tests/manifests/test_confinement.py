"""What the installed service account's token may and may not do, on a real API server."""

import pytest

from rebalancer.cluster.marks import GOES_FIRST
from testbed.api import Api, ApiError
from testbed.chart import ACCOUNT, install
from testbed.world import World

OURS = {"key": "rebalancer/avoid", "value": "steer-1", "effect": "PreferNoSchedule"}
THEIRS = {"key": "dedicated", "value": "db", "effect": "NoSchedule"}
HASH, DETACHED, EXPIRES = "pod-template-hash", "rebalancer/detached", "rebalancer/expires"
COST = "controller.kubernetes.io/pod-deletion-cost"
LATER = "2100-01-01T00:00:00Z"
NODE, PODS = "/api/v1/nodes/a", "/api/v1/namespaces/apps/pods"
BUDGETS = "/apis/policy/v1/namespaces/kube-system/poddisruptionbudgets"
CONFIG_MAPS = "/api/v1/namespaces/kube-system/configmaps"
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"

world = World()
world.node("a", taints=[THEIRS])
deployment = world.deployment("web", ["a"] * 3, annotations={"note": "x"})
world.pod("bare", "a")
world.pdb("dns", namespace="kube-system", maxUnavailable=1)
attached, detached, cheap = (p["metadata"] for p in world.all("Pod")[:3])
cheap["annotations"][COST] = GOES_FIRST
digest = attached["labels"][HASH]
owner = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
owner["uid"] = deployment["metadata"]["uid"]
del detached["labels"][HASH]
detached["annotations"] |= {DETACHED: digest, EXPIRES: LATER}
detached["ownerReferences"] = [owner]


def detach(spec=None, labels=None, annotations=None, reference=None, **meta):
    meta = {
        "labels": {HASH: None} | (labels or {}),
        "annotations": {DETACHED: digest, EXPIRES: LATER} | (annotations or {}),
        "ownerReferences": [*attached["ownerReferences"], owner | (reference or {})],
    } | meta
    return "PATCH", f"{PODS}/{attached['name']}", {"metadata": meta, "spec": spec or {}}


def put_back(labels=None, **meta):
    meta = {
        "labels": {HASH: digest} | (labels or {}),
        "annotations": {DETACHED: None, EXPIRES: None},
        "ownerReferences": None,
    } | meta
    return "PATCH", f"{PODS}/{detached['name']}", {"metadata": meta}


def cost(value, name=attached["name"], spec=None, annotations=None, **meta):
    meta["annotations"] = {COST: value} | (annotations or {})
    return "PATCH", f"{PODS}/{name}", {"metadata": meta, "spec": spec or {}}


def budget(labels=None, path=BUDGETS, **spec):
    labels = {"rebalancer/temporary": "true"} if labels is None else labels
    meta = {"name": "new", "labels": labels, "annotations": {EXPIRES: LATER}}
    spec = {"maxUnavailable": 1, "selector": {"matchLabels": {"app": "x"}}} | spec
    return "POST", path, {"metadata": meta, "spec": spec}


def taints(*wanted):
    return "PATCH", NODE, {"spec": {"taints": wanted}}


SPEC = world.all("Pod")[0]["spec"]
IMAGE = {"containers": [SPEC["containers"][0] | {"image": "other:1.0"}]}
TOLERANT = {"tolerations": [*SPEC["tolerations"], {"key": "dedicated", "operator": "Exists"}]}
ALLOWED = {
    "its own taint": taints(THEIRS, OURS),
    "detach": detach(),
    "detach with no new owner": detach(ownerReferences=attached["ownerReferences"]),
    "put back": put_back(),
    "its deletion cost": cost(GOES_FIRST),
    "its deletion cost removed": cost(None, cheap["name"]),
    "the pod's own cost restored": cost("7", cheap["name"]),
    "its own budget": budget(),
    "its memory": ("POST", CONFIG_MAPS, {"metadata": {"name": "rebalancer-memory"}}),
    "its lease": ("POST", LEASES, {"metadata": {"name": "rebalancer"}}),
}
ON_NODE, ON_POD, ON_BUDGET, BY_ROLE = "its own PreferNo", "may only detach", "temporary", " cannot "
REFUSED = {
    "cordon": (("PATCH", NODE, {"spec": {"unschedulable": True}}), ON_NODE),
    "foreign taint": (taints(THEIRS, OURS | {"key": "other"}), ON_NODE),
    "foreign taint removed": (taints(OURS), ON_NODE),
    "its taint made hard": (taints(THEIRS, OURS | {"effect": "NoExecute"}), ON_NODE),
    "node label": (("PATCH", NODE, {"metadata": {"labels": {"x": "y"}}}), ON_NODE),
    "node annotation": (("PATCH", NODE, {"metadata": {"annotations": {"x": "y"}}}), ON_NODE),
    "node owner": (("PATCH", NODE, {"metadata": {"ownerReferences": [owner]}}), ON_NODE),
    "image": (("PATCH", f"{PODS}/{attached['name']}", {"spec": IMAGE}), ON_POD),
    "pod label": (("PATCH", f"{PODS}/bare", {"metadata": {"labels": {"x": "y"}}}), ON_POD),
    "detach with image": (detach(spec=IMAGE), ON_POD),
    "detach with toleration": (detach(spec=TOLERANT), ON_POD),
    "detach with deadline": (detach(spec={"activeDeadlineSeconds": 1}), ON_POD),
    "detach with label added": (detach(labels={"x": "y"}), ON_POD),
    "detach with label removed": (detach(labels={"app": None}), ON_POD),
    "detach with annotation changed": (detach(annotations={"note": "y"}), ON_POD),
    "detach with annotation removed": (detach(annotations={"note": None}), ON_POD),
    "detach with wrong hash": (detach(annotations={DETACHED: "other"}), ON_POD),
    "detach with no expiry": (detach(annotations={EXPIRES: None}), ON_POD),
    "detach with finalizer": (detach(finalizers=["example.com/x"]), ON_POD),
    "detach to a foreign owner": (detach(reference={"kind": "StatefulSet"}), ON_POD),
    "detach and disown": (detach(ownerReferences=[owner]), ON_POD),
    "put back with wrong hash": (put_back({HASH: "other"}), ON_POD),
    "put back with label": (put_back({"app": "db"}), ON_POD),
    "put back with owner": (put_back(ownerReferences=attached["ownerReferences"]), ON_POD),
    "another cost": (cost("-1"), ON_POD),
    "cost on a pod of no ReplicaSet": (cost(GOES_FIRST, "bare"), ON_POD),
    "cost with image": (cost(GOES_FIRST, spec=IMAGE), ON_POD),
    "cost with label": (cost(GOES_FIRST, labels={"x": "y"}), ON_POD),
    "cost with annotation": (cost(GOES_FIRST, annotations={"note": "y"}), ON_POD),
    "cost removed with owner": (cost(None, cheap["name"], ownerReferences=None), ON_POD),
    "detach with cost": (detach(annotations={COST: GOES_FIRST}), ON_POD),
    "unmarked budget": (budget(labels={}), ON_BUDGET),
    "budget that blocks": (budget(maxUnavailable=0), ON_BUDGET),
    "budget on everything": (budget(selector={}), ON_BUDGET),
    "foreign budget deleted": (("DELETE", f"{BUDGETS}/dns", {"dryRun": ["All"]}), ON_BUDGET),
    "foreign budget changed": (("PATCH", f"{BUDGETS}/dns", {"spec": {"maxUnavailable": 5}}), ""),
    "budget elsewhere": (budget(path=BUDGETS.replace("kube-system", "apps")), BY_ROLE),
    "other config map": (("POST", CONFIG_MAPS, {"metadata": {"name": "other"}}), "only its own"),
    "other lease": (("POST", LEASES, {"metadata": {"name": "other"}}), "only its own"),
    "pod deleted": (("DELETE", f"{PODS}/bare", None), BY_ROLE),
    "secrets": (("GET", "/api/v1/secrets", None), BY_ROLE),
    "config maps": (("GET", CONFIG_MAPS, None), BY_ROLE),
}


@pytest.fixture(scope="module")
def account(module_cluster):
    module_cluster.load(world, controllers=False)
    install(module_cluster)
    plane = module_cluster.plane
    return Api(plane.port, module_cluster.token_for(ACCOUNT), plane.ca)


def attempt(api, method, path, body):
    return api.call(method, f"{path}?dryRun=All", body)


@pytest.mark.parametrize("case", ALLOWED)
def test_allowed(account, case):
    assert attempt(account, *ALLOWED[case])["kind"] != "Status"


@pytest.mark.parametrize("case", REFUSED)
def test_refused_to_the_account_and_to_no_one_else(account, module_cluster, case):
    request, says = REFUSED[case]
    with pytest.raises(ApiError, match=says or None) as refusal:
        attempt(account, *request)
    assert refusal.value.status == 403
    if says != BY_ROLE:
        attempt(module_cluster.api, *request)
