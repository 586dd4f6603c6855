"""A move is not a deploy: finds where a new pod would not run what the old one does."""

from collections.abc import Iterator
from typing import Any

from rebalancer.cluster.pods import Pod
from rebalancer.cluster.podspec import Template
from rebalancer.executor.api import Document
from rebalancer.executor.pods import read_pod
from rebalancer.executor.session import Session
from rebalancer.kube.errors import one_line
from rebalancer.planner.move import Move

# What decides a container's behaviour. Admission often rewrites the rest, such as probes.
_EXACT = ("command", "args", "workingDir")
_ADDED_TO = ("env", "envFrom", "volumeMounts")  # admission adds entries to these


def changed_digests(template: Template, old: Pod, new: Pod) -> Iterator[str]:
    """Of the template's own containers. An injected sidecar is its injector's to update."""
    for container in template.spec.containers + template.spec.init_containers:
        before, after = (pod.image_ids.get(container.name, "") for pod in (old, new))
        # An ID with no "@" is of the image's configuration, which is not its digest.
        comparable = before and after and ("@" in before) == ("@" in after)
        before, after = (image_id.rpartition("sha256:")[2] for image_id in (before, after))
        if comparable and before != after and "@" not in container.image:
            yield one_line(
                f"image {container.image} is now sha256:{after[:12]}, "
                f"and the old pod runs sha256:{before[:12]}"
            )


async def image_drift(session: Session, template: Template, old: Pod, new: Pod) -> str:
    """One tag has different digests for each platform, and runtimes report different ones."""
    if not (why := next(changed_digests(template, old, new), "")) or old.node == new.node:
        return why
    platforms = [_platform(await session.read("Node", "", pod.node)) for pod in (old, new)]
    return why if platforms[0] == platforms[1] else ""


def _platform(node: Document | None) -> tuple[str, ...]:
    info = (node or {}).get("status", {}).get("nodeInfo", {})
    labels = (node or {}).get("metadata", {}).get("labels", {})
    return (
        info.get("architecture") or labels.get("kubernetes.io/arch", ""),
        info.get("containerRuntimeVersion", "").partition(":")[0],
    )


async def template_drift(session: Session, move: Move) -> str:
    """A ReplicaSet that nothing owns replaces no pod when its template is edited.

    Arguments and variables may hold secrets, so they are read here, and neither kept nor shown.
    """
    owner, pod = move.owner, move.preconditions.pod
    if not owner.controller or owner.parent or not owner.replaces_at_once:
        return ""
    controller = await session.read(owner.kind, pod.namespace, owner.controller.reference.name)
    if not controller or any(
        o.get("controller") for o in controller["metadata"].get("ownerReferences", ())
    ):
        return ""
    if not (found := await read_pod(session, pod)):
        return ""
    edited = controller["metadata"].get("generation", 1) > 1
    differences = edited_fields(controller["spec"]["template"]["spec"], found["spec"], edited)
    field = next(differences, "")
    return field and one_line(f"its {owner.kind}'s template differs from the pod in {field}")


def edited_fields(template: Document, pod: Document, may_have_lost: bool) -> Iterator[str]:
    """Both are pod specs. A variable that only the pod has was either injected or taken out of
    the template, so it counts only if the template `may_have_lost` it."""
    if not _within(template.get("volumes", []), pod.get("volumes", [])):
        yield "its volumes"
    for group in ("containers", "initContainers"):
        running = {container["name"]: container for container in pod.get(group, ())}
        for wanted in template.get(group, ()):
            name = wanted["name"]
            if (actual := running.get(name)) is None:
                yield f"container {name}"
                continue
            # A mirror changes an image's registry, and a signature check adds its digest.
            fields = [] if _short(wanted["image"]) in _short_forms(actual["image"]) else ["image"]
            fields += [field for field in _EXACT if wanted.get(field) != actual.get(field)]
            fields += [f for f in _ADDED_TO if not _within(wanted.get(f, []), actual.get(f, []))]
            if may_have_lost:
                fields += [f for f in ("env", "envFrom") if wanted.get(f) != actual.get(f)]
            yield from (f"the {field} of container {name}" for field in fields)


def _within(some: list[Any], others: list[Any]) -> bool:
    return all(entry in others for entry in some)


def _short(image: str) -> str:
    return image.rpartition("/")[2]


def _short_forms(image: str) -> tuple[str, str]:
    return _short(image), _short(image).partition("@")[0]
