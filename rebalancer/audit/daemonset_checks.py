"""DaemonSets that run where they are of no use, or not where they are needed."""

import re
from collections import Counter
from collections.abc import Iterator
from dataclasses import dataclass

from rebalancer.audit.catalogue import GPU_AGENT, HEMMED_IN, NO_NODE, OVERHEAD, UNUSED_DRIVER
from rebalancer.audit.commands import (
    annotate,
    daemon_set_target,
    delete,
    patch_pods,
    require,
    shell,
    target_of,
)
from rebalancer.audit.findings import Overhead
from rebalancer.audit.platforms import DISABLE_DRIVER, STOCK_DRIVERS, is_managed
from rebalancer.audit.proposals import Diagnosis, Proposal, Step
from rebalancer.audit.survey import Survey, demands
from rebalancer.autoscaler.pools import Pool
from rebalancer.autoscaler.providers import CONTROL_PLANE, POOL_LABELS
from rebalancer.cluster.objects import Node, PodOwner
from rebalancer.cluster.quantities import CPU, MEMORY, amounts, is_gpu
from rebalancer.cluster.selectors import Requirement, selector_text
from rebalancer.words import count, some

PARKED = "rebalancer/parked"  # a node selector that stops a DaemonSet without deleting it
_GPU_AGENT = re.compile(r"(nvidia|gpu|k8s)-device-plugin|gpu-plugin|dcgm-exporter")
_GPU_LABELS = (
    "nvidia.com/gpu.present",
    "cloud.google.com/gke-accelerator",
    "k8s.amazonaws.com/accelerator",
    "karpenter.k8s.aws/instance-gpu-name",
    "kubernetes.azure.com/accelerator",
    "feature.node.kubernetes.io/pci-10de.present",
    "accelerator",
)
_PLUGIN_FOLDER = re.compile(r"/kubelet/plugins/([^/]+)")
_HEAVY, _HEAVY_OF_OWN = 30, 10  # per cent


def check_daemon_sets(survey: Survey) -> Iterator[Diagnosis]:
    unused = _unused_drivers(survey)
    for daemon_set in survey.snapshot.daemon_sets.values():
        spec = daemon_set.spec.template.spec
        nodes = survey.eligible(spec)
        names = [daemon_set.name, *(container.image for container in spec.containers)]
        if any(map(_GPU_AGENT.search, names)):
            yield from _gpu_agent(survey, daemon_set, nodes)
        elif not nodes:
            yield from _matches_no_node(survey, daemon_set)
        if nodes:
            yield from _hemmed_in(survey, daemon_set, nodes)
            yield from _unused_driver(survey, daemon_set, nodes, unused)
    yield from _heavy_pools(survey)


def _subject(daemon_set: PodOwner) -> str:
    return "/".join(daemon_set_target(daemon_set))


def _matches_no_node(survey: Survey, daemon_set: PodOwner) -> Iterator[Diagnosis]:
    spec = daemon_set.spec.template.spec
    wants = demands(spec)
    # Providers ship these by the dozen, for node types that may be added; they reserve nothing.
    if is_managed(daemon_set) or PARKED in (spec.node_selector or ()) or not survey.snapshot.nodes:
        return
    if survey.grows_from_zero and "windows" not in wants:
        return
    if matching := sorted(survey.selected(spec)):
        evidence = f"It tolerates the taints of none of the nodes it selects: {some(matching)}"
    else:
        evidence = f"It asks for {wants}, which no node has"
    yield NO_NODE.found(
        _subject(daemon_set),
        f"DaemonSet {daemon_set.name} matches no node",
        [evidence],
        Proposal(
            "Correct its selector or, if no such nodes are to come, delete it.",
            (delete(daemon_set_target(daemon_set)),),
            "Nodes that are added for it later would go without it.",
        ),
    )


def _has_gpus(node: Node) -> bool:
    """A broken plugin advertises no GPUs, so labels count too."""
    advertised = any(is_gpu(r) and n for r, n in amounts(node.status.allocatable).items())
    return advertised or any(node.labels.get(key, "false") != "false" for key in _GPU_LABELS)


def _gpu_agent(survey: Survey, daemon_set: PodOwner, nodes: frozenset[str]) -> Iterator[Diagnosis]:
    everywhere, pools = survey.snapshot.nodes, survey.pool_of
    with_gpus = [everywhere[name] for name in sorted(nodes) if _has_gpus(everywhere[name])]
    # A pool's new node has no GPUs until the plugin has started there.
    gpu_pools = {pools[n.name].name for n in with_gpus if n.labels.keys() & POOL_LABELS}
    idle = nodes.difference(node.name for node in with_gpus)
    without = [everywhere[name] for name in sorted(idle) if pools[name].name not in gpu_pools]
    if not without:
        return
    spec, target = daemon_set.spec.template.spec, daemon_set_target(daemon_set)
    if is_managed(daemon_set):
        fix = Proposal(
            f"{survey.manager} manages this add-on: limit it to GPU nodes in its settings."
        )
    elif rule := _telling_apart(with_gpus, without):
        fix = Proposal(f"Run it only on nodes with {rule}.", (*require(target, spec, rule),))
    else:
        key, names = _GPU_LABELS[0], [node.name for node in with_gpus]
        label = (
            [Step(shell("kubectl", "label", "nodes", *names, f"{key}=true", "--overwrite"))]
            if names
            else []
        )
        fix = Proposal(
            f"Run it only on nodes with {key}=true, and give every future GPU node that label.",
            (*label, *require(target, spec, Requirement(key, "In", ("true",)))),
        )
    yield GPU_AGENT.found(
        _subject(daemon_set),
        f"DaemonSet {daemon_set.name} runs on {count(len(without), 'node')} without GPUs",
        [f"No GPUs on {some([node.name for node in without])}"],
        fix,
    )


def _telling_apart(wanted: list[Node], others: list[Node]) -> Requirement | None:
    for key in (*_GPU_LABELS, *POOL_LABELS) if wanted else ():
        if all(key in node.labels for node in wanted):
            if key in _GPU_LABELS and not any(key in node.labels for node in others):
                return Requirement(key, "Exists")
            rule = Requirement(key, "In", tuple(sorted({node.labels[key] for node in wanted})))
            if not any(rule.accepts(node.labels.get(key)) for node in others):
                return rule
    return None


def _unused_drivers(survey: Survey) -> set[str]:
    snapshot = survey.snapshot
    drivers = {d.name for node in snapshot.csi_nodes.values() for d in node.spec.drivers or ()}
    drivers -= {
        *STOCK_DRIVERS,
        *(v.spec.csi.driver for v in snapshot.volumes.values() if v.spec.csi),
    }
    for claim in snapshot.claims.values():
        if storage_class := snapshot.storage_classes.get(claim.spec.storage_class_name or ""):
            drivers.discard(storage_class.provisioner)
    for pod in snapshot.pods.values() if drivers else ():
        if pod.spec.volumes:
            drivers -= {volume.csi.driver for volume in pod.spec.volumes if volume.csi}
    return drivers


def _unused_driver(
    survey: Survey, daemon_set: PodOwner, nodes: frozenset[str], unused: set[str]
) -> Iterator[Diagnosis]:
    spec = daemon_set.spec.template.spec
    if not any(
        "driver-registrar" in container.name + container.image for container in spec.containers
    ):
        return
    paths = " ".join(f"{volume.host_path.path}/" for volume in spec.volumes if volume.host_path)
    folders = _PLUGIN_FOLDER.findall(paths)
    if "csi-secrets-store" in folders:  # the one common driver whose folder has another name
        folders.append("secrets-store.csi.k8s.io")
    if not (driver := next((folder for folder in folders if folder in unused), None)):
        return
    if not is_managed(daemon_set):
        fix = Proposal(
            "Uninstall the driver, or stop its pods with a selector that no node meets.",
            (patch_pods(daemon_set_target(daemon_set), nodeSelector={PARKED: "true"}),),
            "No volume of the driver can be mounted until that selector is removed.",
        )
    elif driver in DISABLE_DRIVER:
        summary = (
            f"{survey.manager} manages this add-on, and would undo a patch: turn it off there."
        )
        fix = Proposal(summary, (Step(DISABLE_DRIVER[driver]),))
    else:
        return  # the provider's, and not known to be optional
    yield UNUSED_DRIVER.found(
        _subject(daemon_set),
        f"Nothing uses {driver}, which {daemon_set.name} runs on {count(len(nodes), 'node')}",
        [f"No PersistentVolume, claim or inline volume names {driver}"],
        fix,
    )


def _hemmed_in(survey: Survey, daemon_set: PodOwner, nodes: frozenset[str]) -> Iterator[Diagnosis]:
    namespace, fence = daemon_set.namespace, survey.fence(daemon_set.namespace)
    if not fence or is_managed(daemon_set):
        return
    pods = survey.pods_of_daemon_set(daemon_set)
    uncovered = sorted(nodes - survey.labelled(fence.labels) - {pod.node for pod in pods})
    if not uncovered:
        return
    pending = [pod.name for pod in pods if not pod.node]
    pools = Counter(survey.pool_of[name].name for name in uncovered)
    evidence = [
        f"{fence.source} adds {fence} to its pods",
        f"Not covered: {some(uncovered, 20)}",
        f"By pool: {some([f'{name} ({size})' for name, size in sorted(pools.items())])}",
        *([f"Left Pending: {some(pending)}"] if pending else []),
    ]
    others = survey.patchable(namespace, daemon_sets=False)
    commands = [patch_pods(target_of(other), nodeSelector=fence.labels) for other in others]
    commands.append(annotate(("", "Namespace", namespace), fence.annotation, ""))
    if pending:
        words = ("delete", "pod", *pending, "--ignore-not-found")
        commands.append(Step(shell("kubectl", "-n", namespace, *words)))
    pinned = " Its other workloads get the selector first, which rolls them out." if others else ""
    yield HEMMED_IN.found(
        _subject(daemon_set),
        f"DaemonSet {daemon_set.name} is kept off {count(len(uncovered), 'node')}",
        evidence,
        Proposal(f"Give namespace {namespace} an empty node selector.{pinned}", (*commands,)),
    )


@dataclass(frozen=True)
class _Share:
    daemon_set: PodOwner
    percent: dict[str, float]  # of a pool's CPU and memory


def _shares(survey: Survey, pool: Pool) -> list[_Share]:
    size = survey.allocatable(pool.nodes)
    return [
        _Share(daemon_set, {r: 100 * held[r] / max(1, size[r]) for r in (CPU, MEMORY)})
        for daemon_set, held in survey.daemon_requests.get(pool.name, [])
    ]


def overhead(survey: Survey) -> list[Overhead]:
    rows = []
    for pool in survey.pools:
        shares = _shares(survey, pool)
        cpu, memory = (round(sum(s.percent[r] for s in shares), 1) for r in (CPU, MEMORY))
        rows.append(Overhead(pool.name, len(pool.nodes), len(shares), float(cpu), float(memory)))
    return rows


def _heavy_pools(survey: Survey) -> Iterator[Diagnosis]:
    for pool in survey.pools:
        shares = _shares(survey, pool)
        own = [share for share in shares if not is_managed(share.daemon_set)]
        total, resource = max((sum(s.percent[r] for s in shares), r) for r in (CPU, MEMORY))
        if pool.name == CONTROL_PLANE or total < _HEAVY:
            continue
        if sum(share.percent[resource] for share in own) < _HEAVY_OF_OWN:
            continue
        largest = max(own, key=lambda s: (s.percent[resource], s.daemon_set.name)).daemon_set
        ranked = sorted((-s.percent[resource], _subject(s.daemon_set)) for s in shares)
        pods = f"--selector={selector_text(largest.selector)}"
        yield OVERHEAD.found(
            f"Pool/{pool.name}",
            f"DaemonSets reserve {total:.0f}% of the {resource} of pool {pool.name}",
            [f"{subject} reserves {-percent:.0f}%" for percent, subject in ranked[:5]],
            Proposal(
                f"Use fewer, larger nodes, or cut the requests of {largest.name} to what this "
                "shows that it uses.",
                (
                    Step(
                        shell(
                            "kubectl", "-n", largest.namespace, "top", "pods", "--containers", pods
                        )
                    ),
                ),
            ),
        )
