"""What a replacement pod looks like, and whether it is let in."""

import json

import msgspec
import pytest

from rebalancer.cluster.podspec import PodSpec
from rebalancer.cluster.workloads import Workloads
from rebalancer.scheduler.admission import (
    DEFAULT_TOLERATIONS,
    NODE_SELECTOR,
    OPENSHIFT_NODE_SELECTOR,
    TOLERATIONS_WHITELIST,
    Admission,
)
from rebalancer.scheduler.quota import quota_shortfall
from testbed.api import ApiError
from testbed.world import World

MIB = 2**20
SPOT = {"key": "spot", "operator": "Exists"}
AUTOMATIC = [
    {"key": f"node.kubernetes.io/{state}", "operator": "Exists"}
    for state in ("not-ready", "unreachable", "memory-pressure")
]


def replacement(w, **options):
    snapshot = w.snapshot()
    (pod,) = snapshot.pods.values()
    return Admission(snapshot, **options).replacement(pod, Workloads(snapshot).of(pod))


def annotated(key, value):
    text = value if isinstance(value, str) else json.dumps(value)
    return lambda w, namespace: w.namespace(namespace, annotations={key: text})


def limited(**limit):
    return lambda w, namespace: w.limit_range(namespace=namespace, **limit)


def quota(hard, used=None, **spec):
    return lambda w, namespace: w.quota(hard, used, namespace=namespace, **spec)


def capped(**limits):
    return {"container": {"resources": {"requests": {"cpu": "100m"}, "limits": limits}}}


NO_REQUESTS = {"cpu": None, "memory": None}
# By name: what the namespace has, the pod, and whether the pod is let in.
CASES = {
    "selector": (annotated(NODE_SELECTOR, "pool=a, disk=ssd"), {}, True),
    "selector-agrees": (annotated(NODE_SELECTOR, "pool=a"), {"nodeSelector": {"pool": "a"}}, True),
    "selector-clash": (annotated(NODE_SELECTOR, "pool=a"), {"nodeSelector": {"pool": "b"}}, False),
    "selector-empty": (annotated(NODE_SELECTOR, ""), {}, True),
    "selector-broken": (annotated(NODE_SELECTOR, "pool"), {}, False),
    "tolerations": (annotated(DEFAULT_TOLERATIONS, [SPOT]), {}, True),
    "tolerations-broken": (annotated(DEFAULT_TOLERATIONS, "[spot"), {}, False),
    "whitelisted": (
        annotated(TOLERATIONS_WHITELIST, [SPOT, *AUTOMATIC]),
        {"tolerations": [SPOT]},
        True,
    ),
    "not-whitelisted": (
        annotated(TOLERATIONS_WHITELIST, AUTOMATIC),
        {"tolerations": [SPOT]},
        False,
    ),
    "whitelist-lacks-automatic": (annotated(TOLERATIONS_WHITELIST, [SPOT]), {}, False),
    "whitelist-lacks-memory-pressure": (annotated(TOLERATIONS_WHITELIST, AUTOMATIC[:2]), {}, False),
    "whitelist-best-effort": (annotated(TOLERATIONS_WHITELIST, AUTOMATIC[:2]), NO_REQUESTS, True),
    "default-request": (limited(defaultRequest={"cpu": "300m"}), NO_REQUESTS, True),
    "own-request-wins": (limited(defaultRequest={"cpu": "300m"}), {"cpu": 1}, True),
    "default-limit-too-low": (limited(default={"cpu": "500m"}), {"cpu": 1}, False),
    "at-minimum": (limited(min={"cpu": "100m"}), {}, True),
    "below-minimum": (limited(min={"cpu": "101m"}), {}, False),
    "at-maximum": (limited(max={"cpu": "1"}), capped(cpu="1"), True),
    "above-maximum": (limited(max={"cpu": "1"}), capped(cpu="1001m"), False),
    "pod-has-no-limit": (limited(type="Pod", max={"cpu": "1"}), {}, False),
    "at-ratio": (limited(maxLimitRequestRatio={"cpu": "2"}), capped(cpu="200m"), True),
    "above-ratio": (limited(maxLimitRequestRatio={"cpu": "2"}), capped(cpu="201m"), False),
    "quota-exact": (quota({"requests.cpu": "1"}, {"requests.cpu": "900m"}), {}, True),
    "quota-full": (quota({"cpu": "1"}, {"cpu": "901m"}), {}, False),
    "quota-pods": (quota({"pods": "1"}, {"pods": "1"}), {}, False),
    "quota-count": (quota({"count/pods": "1"}, {"count/pods": "1"}), {}, False),
    "quota-needs-limit": (quota({"limits.memory": "1Gi"}), {}, False),
    "quota-gpu": (quota({"requests.nvidia.com/gpu": "1"}), {"gpu": 2}, False),
    "quota-gpu-unasked": (quota({"requests.nvidia.com/gpu": "0"}), {}, True),
    "quota-other-kind": (quota({"services": "0"}), {}, True),
    "quota-other-scope": (quota({"pods": "0"}, scopes=["BestEffort"]), {}, True),
    "quota-in-scope": (quota({"pods": "0"}, scopes=["NotTerminating"]), {}, False),
}


def what_matters(spec):
    own = {t.key for t in spec.tolerations if not t.key.startswith("node.kubernetes.io/")}
    return spec.requests, spec.node_selector or {}, own


def judge(name):
    """A pod that was there before its namespace's rule, and the model's verdict on a new one."""
    rule, options, _ = CASES[name]
    w = World()
    w.node("n1")
    w.deployment("web", on=["n1"], namespace=name, **options)
    if (live := w.pods()[0])["status"]["qosClass"] != "BestEffort":
        live["spec"]["tolerations"].append(AUTOMATIC[-1])  # as PodTolerationRestriction did
    rule(w, name)
    new = replacement(w)
    return w, new, new.refused or quota_shortfall(w.snapshot().quotas.values(), new.spec, [])


@pytest.mark.parametrize("name", CASES)
def test_who_is_let_in(name):
    _, _, refusal = judge(name)
    assert (not refusal) == CASES[name][2], refusal


def test_the_api_server_admits_the_same_pods_with_the_same_changes(cluster):
    judged = {name: judge(name) for name in CASES}
    rules = ("Namespace", "LimitRange", "ResourceQuota")
    stored = [obj for w, _, _ in judged.values() for kind in rules for obj in w.all(kind)]
    cluster.load(stored, controllers=False)

    for name, (w, new, _) in judged.items():
        spec = w.get("Deployment", "web")["spec"]["template"]["spec"]
        meta = {"name": "web", "namespace": name}
        pod = {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}
        try:
            admitted = msgspec.convert(cluster.api.create(pod, dry_run=True)["spec"], PodSpec)
        except ApiError as error:
            assert not CASES[name][2], f"{name}: {error}"
        else:
            assert CASES[name][2], name
            assert what_matters(new.spec) == what_matters(admitted), name


@pytest.fixture
def w():
    w = World()
    w.node("n1")
    return w


def test_an_injected_sidecar_is_carried_over(w):
    w.deployment("web", on=["n1"], cpu=0.5)
    proxy = {"name": "proxy", "image": "proxy:1", "resources": {"requests": {"cpu": "250m"}}}
    w.pods()[0]["spec"]["containers"].append(proxy)
    assert replacement(w).spec.requests == {"cpu": 750, "memory": 128 * MIB}


@pytest.mark.parametrize(
    ("annotations", "cpu"),
    [pytest.param({}, 500, id="in-place"), pytest.param({"vpaUpdates": "yes"}, 50, id="vpa")],
)
def test_a_smaller_live_request_lasts_only_if_a_vpa_made_it(w, annotations, cpu):
    w.deployment("web", on=["n1"], cpu=0.5)
    (pod,) = w.pods()
    pod["spec"]["containers"][0]["resources"]["requests"]["cpu"] = "50m"
    pod["metadata"]["annotations"] = annotations
    assert replacement(w).spec.requests["cpu"] == cpu


def test_an_outdated_pod_is_replaced_from_the_new_template(w):
    db = w.statefulset("db", on=["n1"], nodeSelector={"pool": "old"}, tolerations=[SPOT])
    db["spec"]["template"]["spec"] |= {"nodeSelector": {"pool": "new"}, "tolerations": []}
    db["status"]["updateRevision"] = "db-2"
    assert what_matters(replacement(w).spec)[1:] == ({"pool": "new"}, set())


def test_a_selector_that_the_server_ignores_is_not_applied(w):
    w.deployment("web", on=["n1"])
    w.namespace("apps", annotations={OPENSHIFT_NODE_SELECTOR: "pool=a"})
    assert replacement(w).spec.node_selector == {"pool": "a"}
    assert not replacement(w, unenforced=frozenset({"apps"})).spec.node_selector


def test_quota_counts_other_planned_pods_and_the_one_that_leaves_first(w):
    w.deployment("web", on=["n1"])
    w.quota({"pods": "2"}, {"pods": "1"})
    quotas, spec = w.snapshot().quotas.values(), replacement(w).spec
    assert quota_shortfall(quotas, spec, []) == ""
    assert "no room" in quota_shortfall(quotas, spec, [spec])
    assert quota_shortfall(quotas, spec, [spec], freed=spec) == ""
