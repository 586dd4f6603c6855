"""For each audit finding, a cluster that shows it and, with `sick` false, a near twin.

A case keeps to its own namespace and nodes, so that many can share one control plane.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

from rebalancer.autoscaler.drain import SAFE_TO_EVICT, SCALE_DOWN_DISABLED
from rebalancer.policy.schema import Policy, Pools, PoolSettings
from rebalancer.scheduler.admission import DEFAULT_TOLERATIONS, NODE_SELECTOR
from testbed.world import World

POOL = "agentpool"  # names a pool, but no provider, so that the fixes need kubectl alone


class Scene:
    """A `World` whose builders default to one namespace and one pool."""

    def __init__(self, world: World, name: str) -> None:
        self.world, self.name, self.minimum = world, name, None
        self.pinned = {"nodeSelector": {POOL: name}}

    def __getattr__(self, builder: str) -> Callable[..., Any]:
        build = getattr(self.world, builder)
        return lambda *args, **options: build(*args, **{"namespace": self.name} | options)

    def nodes(self, letters: str, pool: str = "", **options: Any) -> list[str]:
        labels = {POOL: self.name + pool, "scene": self.name} | options.pop("labels", {})
        names = [f"{self.name}-{letter}" for letter in letters]
        self.world.nodes(*names, pool=None, labels=labels, **options)
        return names

    def annotate(self, key: str, value: str) -> None:
        self.world.namespace(self.name, annotations={key: value})

    def subject(self, kind: str, name: str) -> str:
        return f"{self.name}/{kind}/{name}"


class Case(NamedTuple):
    name: str
    finding: str
    build: Callable[[Scene, bool], str]  # returns the finding's subject


CASES: list[Case] = []


def shows(finding: str) -> Callable[[Callable[[Scene, bool], str]], None]:
    return lambda build: CASES.append(Case(build.__name__.replace("_", "-"), finding, build))


def stage(cases: list[Case], sick: bool = True) -> tuple[World, Policy, list[str]]:
    """The cases side by side, the policy that goes with them, and each one's subject."""
    world = World()
    scenes = [Scene(world, case.name) for case in cases]
    subjects = [case.build(scene, sick) for case, scene in zip(cases, scenes, strict=True)]
    sizes = (PoolSettings(s.name, min_nodes=s.minimum) for s in scenes if s.minimum is not None)
    return world, Policy(pools=Pools(settings=tuple(sizes))), subjects


@shows("daemonset-matches-no-node")
def windows_agent(s, sick):
    s.nodes("a", labels={} if sick else {"kubernetes.io/os": "windows"})
    s.daemonset("agent", nodeSelector={"kubernetes.io/os": "windows"})
    return s.subject("DaemonSet", "agent")


@shows("daemonset-gpu-without-gpus")
def gpu_plugin(s, sick):
    s.nodes("a", pool="-gpu", gpu=1)
    s.nodes("b", gpu=0 if sick else 1)
    s.daemonset("nvidia-device-plugin", nodeSelector={"scene": s.name})
    return s.subject("DaemonSet", "nvidia-device-plugin")


@shows("daemonset-unused-csi-driver")
def csi_driver(s, sick):
    (node,) = s.nodes("a")
    s.world.csi_node(node, None, "nfs.csi.example")
    s.volume("data", driver="other.csi.example" if sick else "nfs.csi.example")
    socket = {"name": "socket", "hostPath": {"path": "/var/lib/kubelet/plugins/nfs.csi.example"}}
    image = {"image": "registry.example/csi-node-driver-registrar:2"}
    s.daemonset("nfs", container=image, volumes=[socket], **s.pinned)
    return s.subject("DaemonSet", "nfs")


@shows("daemonset-overhead")
def heavy_agent(s, sick):
    s.nodes("ab")
    s.daemonset("agent", cpu=1.3 if sick else 1.1, **s.pinned)
    return f"Pool/{s.name}"


@shows("daemonset-hemmed-in")
def discovery(s, sick):
    (worker,), (infra,) = s.nodes("a"), s.nodes("b", pool="-infra")
    s.annotate(NODE_SELECTOR, f"{POOL}={s.name}" if sick else "")
    s.daemonset("agent", [worker] if sick else [worker, infra], nodeSelector={"scene": s.name})
    s.deployment("server", [worker], **s.pinned)
    if sick:
        s.world.pods("agent")[-1]["spec"]["nodeSelector"][POOL] = s.name
    return s.subject("DaemonSet", "agent")


def fenced(s, *, taints=("dedicated=team:NoSchedule",), tolerated=True):
    """A pool that is set aside for the namespace, and a pool for everyone else."""
    s.nodes("z", pool="-general")
    s.annotate(NODE_SELECTOR, f"{POOL}={s.name}")
    if taints and tolerated:
        s.annotate(DEFAULT_TOLERATIONS, '[{"key": "dedicated", "operator": "Exists"}]')
    return s.nodes("a", taints=taints)


@shows("namespace-selector-matches-no-node")
def selector_typo(s, sick):
    fenced(s)
    if sick:
        s.annotate(NODE_SELECTOR, f"{POOL}=mistyped")
    return f"Namespace/{s.name}"


@shows("namespace-annotation-malformed")
def malformed(s, sick):
    fenced(s)
    if sick:
        s.annotate(NODE_SELECTOR, f"{POOL} in ({s.name})")
    return f"Namespace/{s.name}"


@shows("namespace-selector-conflict")
def selector_conflict(s, sick):
    fenced(s)
    wanted = {POOL: f"{s.name}-general" if sick else s.name}
    s.deployment("web", spec={"replicas": 1}, nodeSelector=wanted)
    return s.subject("Deployment", "web")


@shows("namespace-selector-conflict")
def affinity_conflict(s, sick):
    fenced(s)
    rule = {"key": POOL, "operator": "NotIn" if sick else "In", "values": [s.name]}
    terms = {"nodeSelectorTerms": [{"matchExpressions": [rule]}]}
    affinity = {"nodeAffinity": {"requiredDuringSchedulingIgnoredDuringExecution": terms}}
    s.deployment("web", spec={"replicas": 1}, affinity=affinity)
    return s.subject("Deployment", "web")


@shows("namespace-annotation-not-enforced")
def unenforced(s, sick):
    (home,) = fenced(s)
    s.deployment("web", [f"{s.name}-z" if sick else home])
    if not sick:
        spec = s.world.pods("web")[-1]["spec"]
        spec["nodeSelector"] = {POOL: s.name}
        spec["tolerations"].append({"key": "dedicated", "operator": "Exists"})
    return f"Namespace/{s.name}"


@shows("dedicated-pool-without-taint")
def untainted(s, sick):
    homes = fenced(s, taints=()) if sick else fenced(s)
    own = [] if sick else [{"key": "dedicated", "operator": "Exists"}]
    s.deployment("web", homes, tolerations=own, **s.pinned)
    return f"Namespace/{s.name}"


@shows("dedicated-pool-without-toleration")
def untolerated(s, sick):
    fenced(s, tolerated=not sick)
    return f"Namespace/{s.name}"


@shows("workload-has-no-node")
def tainted_later(s, sick):
    homes = s.nodes("a", taints=["team=data:NoSchedule"])
    own = [] if sick else [{"key": "team", "operator": "Exists"}]
    s.deployment("web", homes, tolerations=own, **s.pinned)
    return s.subject("Deployment", "web")


@shows("apps-on-system-pool")
def intruders(s, sick):
    (system,), (user,) = s.nodes("a", pool="-system"), s.nodes("b")
    s.deployment("dns", [system], namespace="kube-system", nodeSelector={"scene": s.name})
    s.deployment("shop", [system if sick else user], nodeSelector={"scene": s.name})
    return f"Pool/{s.name}-system"


@shows("system-pods-on-autoscaled-pool")
def strays(s, sick):
    (system,), (user,) = s.nodes("a", pool="-system"), s.nodes("b")
    s.minimum, here = 1, {"nodeSelector": {"scene": s.name}}
    s.deployment("metrics", [user if sick else system], namespace="kube-system", **here)
    s.deployment("api", [user], **s.pinned)
    return f"Pool/{s.name}"


def idle_node(s, **options):
    """An idle node beside a busy one, in a pool that may shrink."""
    s.minimum = 1
    s.deployment("busy", s.nodes("b"), cpu=2.5, **s.pinned)
    (node,) = s.nodes("a", **options)
    return node, {"nodeSelector": {"kubernetes.io/hostname": node}}


@shows("karpenter-blocked")
def exempt_node(s, sick):
    exempt = {"karpenter.sh/do-not-disrupt": str(sick).lower()}
    s.world.karpenter(s.nodes("a", annotations=exempt), pool=s.name)
    return f"Node/{s.name}-a"


@shows("pod-pending")
def room_in_pieces(s, sick):
    a, b = s.nodes("ab")
    for name, node in (("left", a), ("right", b)):
        s.deployment(name, [node], cpu=1.5, **s.pinned)
    s.deployment("large", [None] if sick else [], cpu=3, **s.pinned)
    return s.subject("Deployment", "large")


@shows("scale-down-blocked")
def pinned_node(s, sick):
    return f"Node/{idle_node(s, annotations={SCALE_DOWN_DISABLED: str(sick).lower()})[0]}"


@shows("scale-down-blocked")
def system_pod(s, sick):
    node, there = idle_node(s)
    s.deployment("resolver", [node], namespace="kube-system", age="30m", **there)
    if not sick:
        s.pdb("resolver", namespace="kube-system", maxUnavailable=1)
    return f"Node/{node}"


@shows("scale-down-blocked")
def annotated_pod(s, sick):
    node, there = idle_node(s)
    s.deployment("web", [node], annotations={SAFE_TO_EVICT: str(not sick).lower()}, **there)
    return f"Node/{node}"


@shows("scale-down-blocked")
def local_storage(s, sick):
    node, there = idle_node(s)
    cache = {"name": "cache", "emptyDir": {} if sick else {"medium": "Memory"}}
    s.deployment("web", [node], volumes=[cache], **there)
    return f"Node/{node}"


@shows("scale-down-blocked")
def bare_pod(s, sick):
    node, _ = idle_node(s)
    s.pod("debug", node, cpu=0.1 if sick else 2)
    return f"Node/{node}"


@shows("pool-at-minimum")
def high_minimum(s, sick):
    s.minimum = 4
    s.deployment("web", s.nodes("abcd"), cpu=1 if sick else 3, **s.pinned)
    return f"Pool/{s.name}"


@shows("pdb-never-allows")
def lone_replica(s, sick):
    s.deployment("cart", s.nodes("ab")[: 1 if sick else 2], strategy="Recreate", **s.pinned)
    s.pdb("cart", name="web", minAvailable=1)
    return s.subject("PodDisruptionBudget", "web")


@shows("pdb-never-allows")
def rounded_up(s, sick):
    s.statefulset("db", s.nodes("abc"), **s.pinned)
    s.pdb("db", minAvailable="67%" if sick else "66%")
    return s.subject("PodDisruptionBudget", "db")


@shows("pdb-never-allows")
def job_budget(s, sick):
    s.job("batch", s.nodes("ab"))
    s.pdb("batch", **{"maxUnavailable" if sick else "minAvailable": 1})
    return s.subject("PodDisruptionBudget", "batch")


@shows("pdb-overlap")
def twin_budgets(s, sick):
    nodes = s.nodes("ab")
    s.deployment("web", nodes)
    s.deployment("api", nodes)
    s.pdb("web", name="first", maxUnavailable=1)
    s.pdb("web" if sick else "api", name="second", maxUnavailable=1)
    return s.subject("PodDisruptionBudget", "second")


@shows("pdb-overlap")
def wide_budget(s, sick):
    nodes = s.nodes("ab")
    s.deployment("web", nodes)
    s.deployment("api", nodes)
    s.pdb("web", maxUnavailable=1)
    s.pdb("api", name="wide", maxUnavailable=1, **{"selector": {}} if sick else {})
    return s.subject("PodDisruptionBudget", "wide")


@shows("pdb-overlap")
def doubly_wide_budget(s, sick):
    nodes = s.nodes("ab")
    for app in ("web", "api", "queue"):
        s.deployment(app, nodes)
    s.pdb("web", maxUnavailable=1)
    s.pdb("api", maxUnavailable=1)
    s.pdb("queue", name="wide", maxUnavailable=1, **{"selector": {}} if sick else {})
    return s.subject("PodDisruptionBudget", "wide")


@shows("pdb-selects-nothing")
def stale_budget(s, sick):
    s.nodes("a")
    s.deployment("web")  # scaled to zero
    s.pdb("wbe" if sick else "web", name="web", maxUnavailable=1)
    return s.subject("PodDisruptionBudget", "web")


@shows("replicas-on-one-node")
def one_node(s, sick):
    a, b = s.nodes("ab")
    s.deployment("web", [a, a, a if sick else b], **s.pinned)
    return s.subject("Deployment", "web")


@shows("replicas-in-one-zone")
def one_zone(s, sick):
    east = s.nodes("ab", zone="east")
    s.nodes("c", zone="west", taints=[] if sick else ["other=team:NoSchedule"])
    s.deployment("web", east, **s.pinned)
    return s.subject("Deployment", "web")


@shows("detached-pod")
def left_detached(s, sick):
    s.deployment("left", s.nodes("ab"), **s.pinned)
    pod = s.world.pods("left")[-1]["metadata"]
    if sick:
        pod["annotations"]["rebalancer/detached"] = pod["labels"].pop("pod-template-hash")
        pod["ownerReferences"] = []
    return s.subject("Pod", pod["name"])
