import pytest

from rebalancer.autoscaler.pools import hourly_price
from rebalancer.autoscaler.spot import accepts_spot, is_spot
from rebalancer.autoscaler.system_pools import in_system_pool
from rebalancer.policy.schema import Pools, PoolSettings
from testbed.placement import prefers
from testbed.world import POOL, ZONE, World

CAPACITY = "eks.amazonaws.com/capacityType"
AKS = "kubernetes.azure.com/scalesetpriority"


def node(**options):
    w = World()
    w.node("n", **options)
    return w.snapshot().nodes["n"]


def requires(key, operator, *values):
    term = {"matchExpressions": [{"key": key, "operator": operator, "values": values}]}
    rule = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": [term]}}
    return {"affinity": {"nodeAffinity": rule}}


@pytest.mark.parametrize(
    ("mark", "expected"),
    [
        ("cloud.google.com/gke-spot=true", True),
        ("cloud.google.com/gke-preemptible=true", True),
        ("cloud.google.com/gke-provisioning=spot", True),
        (f"{CAPACITY}=SPOT", True),
        (f"{AKS}=spot", True),
        ("karpenter.sh/capacity-type=spot", True),
        ("oci.oraclecloud.com/oke-is-preemptible=true", True),
        ("node-role.kubernetes.io/spot-worker=true", True),
        ("machine.openshift.io/interruptible-instance=", True),
        ("cluster.x-k8s.io/interruptible=", True),
        ("node.kubernetes.io/lifecycle=spot", True),
        ("lifecycle=Ec2Spot", True),
        ("cloud.google.com/gke-spot=false", False),
        (f"{CAPACITY}=ON_DEMAND", False),
        ("karpenter.sh/capacity-type=reserved", False),
        ("spotinst.io/node-lifecycle=od", False),
        ("team=spot", False),
    ],
)
def test_spot_is_read_from_a_label_or_a_taint(mark, expected):
    key, value = mark.split("=")
    assert is_spot(node(labels={key: value})) == expected
    assert is_spot(node(taints=[f"{mark}:NoSchedule"])) == expected


def test_spot_costs_less_unless_the_policy_gives_a_price():
    spot = node(labels={CAPACITY: "SPOT"})
    assert hourly_price(spot, Pools()) == pytest.approx(0.35 * hourly_price(node(), Pools()))
    assert hourly_price(spot, Pools(settings=(PoolSettings("default", price=2),))) == 2


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        ({}, False),
        ({"tolerations": [{"operator": "Exists"}]}, False),
        ({"tolerations": [{"key": "gpu", "operator": "Exists"}]}, False),
        ({"tolerations": [{"key": AKS, "value": "spot"}]}, True),
        ({"tolerations": [{"key": AKS, "operator": "Exists"}]}, True),
        ({"nodeSelector": {CAPACITY: "SPOT"}}, True),
        ({"nodeSelector": {POOL: "default"}}, True),
        ({"nodeSelector": {ZONE: "a"}}, False),
        (requires(CAPACITY, "In", "SPOT", "ON_DEMAND"), True),
        (requires(CAPACITY, "NotIn", "ON_DEMAND"), True),
        (requires(CAPACITY, "NotIn", "SPOT"), False),
        (requires(CAPACITY, "Exists"), False),
        (requires(POOL, "NotIn", "other"), False),
        (prefers(CAPACITY, "SPOT"), True),
        (prefers(CAPACITY, "ON_DEMAND"), False),
    ],
    ids=str,
)
def test_a_pod_accepts_spot_only_if_it_says_so(spec, expected):
    w = World()
    w.pod("pod", "n", **spec)
    (pod,) = w.snapshot().pods.values()
    assert accepts_spot(pod.spec, node(zone="a", labels={CAPACITY: "SPOT"})) == expected


@pytest.mark.parametrize(
    ("options", "expected"),
    [
        ({"labels": {"kubernetes.azure.com/mode": "system"}}, True),
        ({"labels": {"kubernetes.azure.com/mode": "user"}}, False),
        ({"labels": {"node-role.kubernetes.io/infra": ""}}, True),
        ({"labels": {"node-role.kubernetes.io/control-plane": ""}}, True),
        ({"labels": {"node-role.kubernetes.io/worker": ""}}, False),
        ({"pool": "system"}, True),
        ({"pool": "prod-syspool"}, True),
        ({"pool": "analysis"}, False),
        ({"pool": "ecosystem"}, False),
        ({"taints": ["CriticalAddonsOnly=true:PreferNoSchedule"]}, True),
        ({"taints": ["components.gke.io/gke-managed-components=true:NoSchedule"]}, True),
    ],
    ids=str,
)
def test_system_pools(options, expected):
    assert in_system_pool(node(**options), Pools()) == expected
