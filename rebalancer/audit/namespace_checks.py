"""Namespaces whose node selector or default tolerations do not do what was meant."""

from collections import defaultdict
from collections.abc import Iterator

from rebalancer.audit.catalogue import (
    CONFLICT,
    MALFORMED,
    NOT_ENFORCED,
    SELECTS_NO_NODE,
    UNTAINTED,
    UNTOLERATED,
)
from rebalancer.audit.commands import (
    REQUIRED,
    annotate,
    compact,
    patch,
    patch_pods,
    shell,
    target_of,
    tolerate,
    toleration_for,
)
from rebalancer.audit.platforms import is_system_namespace
from rebalancer.audit.proposals import Diagnosis, NewTaint, Proposal, Step
from rebalancer.audit.survey import Fence, Survey, demands, template_of
from rebalancer.audit.taints import daemon_sets_on, letting_in
from rebalancer.autoscaler.providers import ROLE
from rebalancer.cluster.memory import Subject
from rebalancer.cluster.podspec import PodSpec, Taint, Toleration
from rebalancer.scheduler.admission import DEFAULT_TOLERATIONS
from rebalancer.words import count, some

# A selector on these alone picks a kind of node, and sets none aside.
_GENERAL = ("kubernetes.io/", "beta.kubernetes.io/", "topology.kubernetes.io/", f"{ROLE}worker")


def check_namespaces(survey: Survey) -> Iterator[Diagnosis]:
    sharing: dict[frozenset[str], list[tuple[str, Fence]]] = defaultdict(list)
    unenforced = {found.finding.subject: found for found in _not_enforced(survey)}
    yield from unenforced.values()
    for name in sorted(survey.snapshot.namespaces):
        yield from _malformed(survey, name)
        fence = survey.fence(name)
        if not fence or (fence.inherited and not survey.in_namespace.get(name)):
            continue
        if not (nodes := survey.labelled(fence.labels)):
            yield from _selects_no_node(survey, name, fence)
        elif f"Namespace/{name}" not in unenforced:
            yield from _conflicts(survey, name, fence, nodes)
            if not fence.inherited:
                yield from _untolerated(survey, name, fence, nodes)
                sharing[nodes].append((name, fence))
    for nodes, owners in sharing.items():
        yield from _untainted(survey, [name for name, _ in owners], owners[0][1], nodes)


def _malformed(survey: Survey, name: str) -> Iterator[Diagnosis]:
    if broken := survey.malformed_annotations(name):
        yield MALFORMED.found(
            f"Namespace/{name}",
            f"Namespace {name} has a scheduling annotation that cannot be parsed",
            [f"{key} is {value[:200]!r}" for key, value in broken.items()],
            Proposal(
                "Write a selector as key=value,key=value and tolerations as a JSON list, or "
                "remove the annotation.",
                tuple(annotate(("", "Namespace", name), key, None) for key in broken),
            ),
        )


def _selects_no_node(survey: Survey, name: str, fence: Fence) -> Iterator[Diagnosis]:
    pods = [pod for workload in survey.in_namespace.get(name, []) for pod in workload.pods]
    pending = [pod.name for pod in pods if not pod.node]
    if (survey.grows_from_zero and not pending) or not survey.snapshot.nodes:
        return
    if fence.inherited:
        change = {"spec": {"defaultNodeSelector": None}}
        command = patch(
            ("", "scheduler.config.openshift.io", "cluster"), change, "defaultNodeSelector"
        )
    else:
        command = annotate(("", "Namespace", name), fence.annotation, None)
    yield SELECTS_NO_NODE.found(
        f"Namespace/{name}",
        f"The node selector of namespace {name} matches no node",
        [f"{fence.source} asks for {fence}", *([f"Pending: {some(pending)}"] if pending else [])],
        Proposal("Label the nodes that were meant, or remove the selector.", (command,)),
    )


def _conflicts(
    survey: Survey, name: str, fence: Fence, nodes: frozenset[str]
) -> Iterator[Diagnosis]:
    for workload in survey.patchable(name):
        spec = template_of(workload)
        own = spec.node_selector or {}
        refused = any(own.get(key, value) != value for key, value in fence.labels.items())
        selected = survey.selected(spec)
        if not refused and (not selected or not selected.isdisjoint(nodes)):
            continue
        if workload.kind == "DaemonSet":
            continue  # reported as hemmed in
        inside = [survey.snapshot.nodes[node].labels for node in nodes]
        unmet = [key for key in own if all(labels.get(key) != own[key] for labels in inside)]
        change: dict[str, object] = {"nodeSelector": dict.fromkeys(unmet or own)} if own else {}
        if survey.selected(PodSpec(affinity=spec.affinity)).isdisjoint(nodes):
            change["affinity"] = {"nodeAffinity": {REQUIRED: None}}
        outcome = "The API server refuses its pods" if refused else "Its new pods stay Pending"
        yield CONFLICT.found(
            workload.id,
            f"{workload.kind} {workload.name} asks for nodes that its namespace rules out",
            [f"It asks for {demands(spec)}", f"{fence.source} asks for {fence}", outcome],
            Proposal(
                "Move it to another namespace, or drop its own demand.",
                (patch_pods(target_of(workload), **change),),
            ),
        )


def _not_enforced(survey: Survey) -> Iterator[Diagnosis]:
    """A pod older than the annotation lacks it too, so one pod that was given it clears all."""
    observed = survey.snapshot.memory.active(Subject.NAMESPACE, survey.now)
    lacking: dict[tuple[str, str], list[str]] = defaultdict(list)  # by namespace and plugin
    fixes: dict[str, list[Step]] = defaultdict(list)
    proven = set()
    for name in sorted(survey.snapshot.namespaces):
        fence, defaults = survey.fence(name), survey.default_tolerations(name)
        wanted = fence.labels if fence and not fence.by_openshift else {}
        for workload in survey.patchable(name) if wanted or defaults else ():
            spec, target = template_of(workload), target_of(workload)
            specs = [pod.spec for pod in workload.pods]
            if specs and not _has_selector(spec, wanted):
                if any(_has_selector(live, wanted) for live in specs):
                    proven.add("PodNodeSelector")
                else:
                    lacking[name, "PodNodeSelector"].append(workload.name)
                    fixes[name].append(patch_pods(target, nodeSelector=wanted))
            if specs and (absent := _absent(spec, defaults)):
                if not all(_absent(live, defaults) for live in specs):
                    proven.add("PodTolerationRestriction")
                else:
                    lacking[name, "PodTolerationRestriction"].append(workload.name)
                    # Ahead of the selector, which may send the pods to tainted nodes.
                    fixes[name].insert(0, tolerate(target, spec, absent))
    evidence: dict[str, list[str]] = defaultdict(list)
    for (name, plugin), workloads in lacking.items():
        if plugin not in proven or name in observed:
            evidence[name].append(f"{plugin} has left no trace on the pods of {some(workloads)}")
    for name, lines in evidence.items():
        doubt = "Unless all those pods are older than the annotation, the admission plugin is off"
        yield NOT_ENFORCED.found(
            f"Namespace/{name}",
            f"The API server does not seem to enforce the annotations of namespace {name}",
            [*lines, observed[name].why if name in observed else doubt],
            Proposal(
                "Add the plugin to the API server's --enable-admission-plugins or, as most managed "
                "clusters do not allow that, put the settings in the workloads. They roll out.",
                (*fixes[name],),
            ),
        )


def _has_selector(spec: PodSpec, wanted: dict[str, str]) -> bool:
    return wanted.items() <= (spec.node_selector or {}).items()


def _absent(spec: PodSpec, defaults: tuple[Toleration, ...]) -> list[Toleration]:
    return [
        default
        for default in defaults
        if not any(
            own.tolerates(Taint(default.key, default.effect or own.effect, default.value))
            for own in spec.tolerations
        )
    ]


def _tolerate_all(survey: Survey, name: str, taints: list[Taint]) -> list[Step]:
    """Most API servers ignore the default, so today's workloads get the tolerations themselves."""
    added = tuple(map(toleration_for, taints))
    defaults = compact(survey.default_tolerations(name) + added)
    return [
        annotate(("", "Namespace", name), DEFAULT_TOLERATIONS, defaults),
        *(
            tolerate(target_of(workload), template_of(workload), absent)
            for workload in survey.patchable(name)
            if (absent := _absent(template_of(workload), added))
            and survey.selected(template_of(workload))
        ),
    ]


def _untolerated(
    survey: Survey, name: str, fence: Fence, nodes: frozenset[str]
) -> Iterator[Diagnosis]:
    defaults = survey.default_tolerations(name)
    if not survey.eligible(PodSpec(tolerations=defaults)).isdisjoint(nodes):
        return
    stuck = [
        workload.name
        for workload in survey.patchable(name, daemon_sets=False)
        for spec in [PodSpec(tolerations=defaults + template_of(workload).tolerations)]
        if survey.eligible(spec).isdisjoint(nodes)
    ]
    if not stuck and survey.in_namespace.get(name):
        return  # each brings its own
    taints = min(
        (
            [t for t in survey.own_taints[node] if not any(d.tolerates(t) for d in defaults)]
            for node in sorted(nodes)
        ),
        key=len,
    )
    yield UNTOLERATED.found(
        f"Namespace/{name}",
        f"Namespace {name} selects only nodes whose taints it does not tolerate",
        [
            f"The nodes with {fence} are tainted {some(list(map(str, taints)))}",
            *([f"Without a toleration of their own: {some(stuck)}"] if stuck else []),
        ],
        Proposal(
            "Give the toleration to its workloads, which roll out, and to future pods by default. "
            "The default needs the PodTolerationRestriction admission plugin.",
            (*_tolerate_all(survey, name, taints),),
        ),
    )


def _untainted(
    survey: Survey, owners: list[str], fence: Fence, nodes: frozenset[str]
) -> Iterator[Diagnosis]:
    open_to_all = survey.eligible(PodSpec())
    if all(key.startswith(_GENERAL) for key in fence.labels):
        return
    if open_to_all.isdisjoint(nodes) or open_to_all <= nodes:
        return
    if all(map(is_system_namespace, owners)):
        return  # the pool checks speak of system pools
    strangers = [
        pod
        for node in sorted(nodes)
        for pod in survey.on_node[node]
        if not pod.tied_to_node and pod.namespace not in owners
    ]
    # Where others ask for these nodes as well, they are shared on purpose.
    if any(survey.selected(pod.spec) <= nodes for pod in strangers):
        return
    taint = Taint("dedicated", "NoSchedule", owners[0])
    commands = [command for name in owners for command in _tolerate_all(survey, name, [taint])]
    agents = [agent for agent in daemon_sets_on(survey, nodes) if agent.namespace not in owners]
    commands += letting_in(survey, agents, taint)
    tainting = shell("kubectl", "taint", "nodes", f"--selector={fence}", str(taint), "--overwrite")
    commands.append(Step(tainting, NewTaint(taint, nodes)))
    names = [f"{pod.namespace}/{pod.name}" for pod in strangers]
    yield UNTAINTED.found(
        f"Namespace/{owners[0]}",
        f"Any pod may land on the {count(len(nodes), 'node')} set aside for {some(owners)}",
        [
            f"No taint on {some(sorted(nodes & open_to_all))}, which have {fence}",
            *([f"Already there: {some(names)}"] if names else []),
        ],
        Proposal(
            "Have the namespace and the nodes' DaemonSets tolerate a taint, then set the taint, "
            "also in the pool's own settings.",
            (*commands,),
            "Without the PodTolerationRestriction admission plugin, each future workload of the "
            "namespace must bring the toleration.",
        ),
    )
