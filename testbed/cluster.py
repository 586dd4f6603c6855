"""A control plane with a world on it, and the means to drive and observe it."""

import json
import os
import subprocess
import sysconfig
import tempfile
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import Any, NamedTuple

import yaml

from testbed.api import ApiError, Obj, collection_of
from testbed.controlplane import ControlPlane, most_allocated
from testbed.kubelets import Kubelets
from testbed.objects import Objects
from testbed.record import Record
from testbed.shapes import app_of, is_terminating
from testbed.tools import tool
from testbed.waiting import wait_for

__all__ = ["Cluster", "Write", "most_allocated", "running_cluster"]

REBALANCER = Path(sysconfig.get_path("scripts")) / "rebalancer"

_OBSERVED = ("Deployment", "ReplicaSet", "StatefulSet", "DaemonSet", "PodDisruptionBudget")
_GROUPS = ("storage", "scheduling", "coordination", "rbac", "networking", "node")
_POLICY_BINDINGS = "/apis/admissionregistration.k8s.io/v1/validatingadmissionpolicybindings"
# What admission and authorisation read from the server's caches.
_ADMISSION_INPUTS = {
    "/api/v1/namespaces",
    "/api/v1/limitranges",
    "/api/v1/resourcequotas",
    "/apis/rbac.authorization.k8s.io/v1/clusterrolebindings",
    "/apis/rbac.authorization.k8s.io/v1/rolebindings",
}


class Write(NamedTuple):
    verb: str
    resource: str  # such as "nodes", "pods/eviction" or "pods/eviction/dry-run"
    name: str
    status: int


@contextmanager
def running_cluster() -> Iterator["Cluster"]:
    with ControlPlane() as plane:
        cluster = Cluster(plane)
        try:
            yield cluster
        finally:
            cluster.kill_started()
            cluster.kubelets.close()


def environment_for(kubeconfig: Path) -> dict[str, str]:
    """For a subprocess that must reach this cluster and no other. It soaks new pods briefly."""
    foreign = ("KUBERNETES_SERVICE_", "REBALANCER_")
    kept = {key: value for key, value in os.environ.items() if not key.startswith(foreign)}
    return kept | {"KUBECONFIG": str(kubeconfig), "REBALANCER_SOAK": "1s"}


class Cluster:
    wait_for = staticmethod(wait_for)

    def __init__(self, plane: ControlPlane) -> None:
        self.plane = plane
        self.api = plane.api
        self.kubeconfig = plane.kubeconfig
        self.kubelets = Kubelets(plane.api)
        self._started: list[subprocess.Popen[str]] = []
        self._collections = set(_ADMISSION_INPUTS)
        self._audit_start = 0

    @property
    def record(self) -> Record:
        return self.kubelets.record

    def reset(self) -> None:
        """Back to an empty API server, with nothing else running."""
        self.kill_started()
        self.kubelets.use_defaults()
        self._wipe()
        self._wait_for_caches()

    def kill_started(self) -> None:
        for process in self._started:
            with process:
                process.kill()
        self._started.clear()

    def load(
        self,
        world: Objects | list[Obj],
        *,
        controllers: bool = True,
        scheduler: bool | None = None,
        kubelets: bool | None = None,
        default_rate_limit: bool = False,
        scheduler_config: Obj | None = None,
    ) -> None:
        """Replaces all that is stored. The scheduler and kubelets run if the controllers do."""
        objects = world.objects if isinstance(world, Objects) else world
        self._wipe()
        self.add([_unobserved(obj) for obj in objects] if controllers else objects)
        self.kubelets.begin(acting=controllers if kubelets is None else kubelets)
        if controllers if scheduler is None else scheduler:
            self.plane.start_scheduler(scheduler_config, default_rate_limit)
        if controllers:
            self.plane.start_controllers(default_rate_limit)
            self._wait_for_controllers(objects)

    def add(self, world: Objects | list[Obj]) -> None:
        """Stores more objects as they are, such as nodes. Running controllers would race with
        a workload's pods: give those to `load`, or create the workload through `api`."""
        objects = world.objects if isinstance(world, Objects) else world
        built_in = [obj for obj in objects if _is_built_in(obj)]
        self.plane.etcd.store(built_in)
        self._collections |= {collection_of(obj, all_namespaces=True) for obj in built_in}
        self._wait_for_caches()
        for obj in objects:
            if not _is_built_in(obj):
                wait_for(lambda obj=obj: self._create_once_served(obj), what=obj["kind"])

    def settle(self, quiet: float = 0.6, timeout: float = 60) -> None:
        """Returns once no pod is starting or stopping, and none has changed for `quiet` seconds."""
        start = time.monotonic()

        def settled() -> bool:
            self.plane.check()
            calm = time.monotonic() - max(start, self.kubelets.last_change) >= quiet
            return calm and self.kubelets.idle() and self._kubelets_are_current()

        wait_for(settled, timeout, "the pods to settle")

    def pods(self, app: str | None = None) -> list[Obj]:
        """The pods that are not terminating."""
        found = self.api.items("/api/v1/pods")
        return [pod for pod in found if app in (None, app_of(pod)) and not is_terminating(pod)]

    def homes(self, app: str) -> list[str]:
        """The node of each of an app's pods, sorted; "" for a pod that has none."""
        return sorted(pod["spec"].get("nodeName", "") for pod in self.pods(app))

    def writes(self) -> list[Write]:
        """Every write tried since `load` with `kubeconfig` or a service account's token."""
        with self.plane.audit_log.open("rb") as log:
            log.seek(self._audit_start)
            events = [json.loads(line) for line in log if line.endswith(b"\n")]
        return [
            Write(
                event["verb"],
                "/".join(filter(None, (target.get("resource"), target.get("subresource"), dry))),
                target.get("name", ""),
                event["responseStatus"]["code"],
            )
            for event in events
            for target in [event.get("objectRef", {})]
            for dry in ["dry-run" * ("dryRun=" in event["requestURI"])]
        ]

    def start_rebalancer(
        self,
        *args: str,
        policy: Obj | None = None,
        kubeconfig: Path | None = None,
        env: dict[str, str] | None = None,
        **options: Any,
    ) -> subprocess.Popen[str]:
        """Starts the installed command; `options` go to Popen. It is killed when the test ends."""
        command = [str(REBALANCER), *map(str, args)]
        if policy is not None:
            with tempfile.NamedTemporaryFile(
                "w", suffix=".yaml", dir=self.plane.dir, delete=False
            ) as file:
                yaml.safe_dump(policy, file)
            command += ["--policy", file.name]
        pipes = {"stdin": subprocess.DEVNULL, "stdout": subprocess.PIPE, "stderr": subprocess.PIPE}
        process = subprocess.Popen(
            command,
            env=self.environment(kubeconfig) | (env or {}),
            text=True,
            process_group=self.plane.process_group,
            **pipes | options,
        )
        self._started.append(process)
        return process

    def rebalancer(
        self, *args: str, timeout: float = 180, **options: Any
    ) -> subprocess.CompletedProcess[str]:
        """Runs the installed command to its end. Takes what `start_rebalancer` takes."""
        process = self.start_rebalancer(*args, **options)
        out, err = process.communicate(timeout=timeout)
        return subprocess.CompletedProcess(process.args, process.returncode, out, err)

    def kubectl(
        self,
        *args: str,
        input: str | None = None,
        kubeconfig: Path | None = None,
        check: bool = True,
    ) -> subprocess.CompletedProcess[str]:
        done = subprocess.run(
            [tool("kubectl"), f"--cache-dir={self.plane.dir / 'kubectl'}", *args],
            env=self.environment(kubeconfig),
            input=input,
            capture_output=True,
            text=True,
            timeout=120,
        )
        if check and done.returncode:
            raise ChildProcessError(f"kubectl {' '.join(map(str, args))}: {done.stderr}")
        return done

    def environment(self, kubeconfig: Path | None = None) -> dict[str, str]:
        return environment_for(kubeconfig or self.kubeconfig)

    def token_for(self, service_account: str) -> str:
        """A token for "namespace/name". The account is created if it is missing."""
        namespace, name = service_account.split("/")
        accounts = f"/api/v1/namespaces/{namespace}/serviceaccounts"
        try:
            self.api.call("POST", accounts, {"metadata": {"name": name}})
        except ApiError as error:
            if error.status != 409:
                raise
        return self.api.call("POST", f"{accounts}/{name}/token", {"spec": {}})["status"]["token"]

    def kubeconfig_for(self, service_account: str) -> Path:
        name = service_account.replace("/", ".")
        return self.plane.write_kubeconfig(name, self.token_for(service_account))

    def restart_apiserver(self, down_for: float = 0, plugins: Sequence[str] = ()) -> None:
        """Kills the API server, and returns when a new one serves on the same port.

        `plugins` are admission plugins to turn on, until the next restart.
        """
        self.plane.stop("kube-apiserver")
        time.sleep(down_for)
        self.plane.start_apiserver(*plugins)

    def _wipe(self) -> None:
        # New controllers for each world: old ones remember the uids and names that come back.
        self.plane.stop("kube-controller-manager", "kube-scheduler", "hpa-controller")
        self.kubelets.pause()
        had_policies = self.api.items(_POLICY_BINDINGS)
        self.plane.etcd.restore()
        if had_policies:
            time.sleep(1.5)  # the server recompiles admission policies once a second
        log = self.plane.audit_log
        self._audit_start = log.stat().st_size if log.exists() else 0

    def _wait_for_caches(self) -> None:
        """The server's caches learn of a write to etcd a moment after it is made."""
        for path in self._collections:
            wait_for(
                lambda path=path: (
                    self._versions(f"{path}?resourceVersion=0") == self._versions(path)
                ),
                300,
                f"the cache of {path}",
            )
        wait_for(self._kubelets_are_current, 300, "the pod watch")

    def _kubelets_are_current(self) -> bool:
        return self.kubelets.versions() == self._versions("/api/v1/pods")

    def _versions(self, path: str) -> set[str]:
        return {item["metadata"]["resourceVersion"] for item in self.api.items(path)}

    def _create_once_served(self, obj: Obj) -> bool:
        try:
            self.api.create(obj)
        except ApiError as error:
            if error.status != 404:
                raise
            return False
        return True

    def _wait_for_controllers(self, objects: list[Obj]) -> None:
        def caught_up(path: str) -> bool:
            self.plane.check()
            return all(map(_is_observed, self.api.items(path)))

        kinds = {obj["kind"]: collection_of(obj, all_namespaces=True) for obj in objects}
        for kind in kinds.keys() & _OBSERVED:
            wait_for(lambda kind=kind: caught_up(kinds[kind]), 300, f"the {kind} controller")
        if kinds.keys() & {"StatefulSet", "DaemonSet"}:
            self._adopt_revisions()

    def _adopt_revisions(self) -> None:
        """Labels stored pods with the revision that their controller has just computed."""
        label, current = "controller-revision-hash", {}
        for revision in self.api.items("/apis/apps/v1/controllerrevisions"):
            meta = revision["metadata"]
            for owner in meta.get("ownerReferences", []):
                current[owner["uid"]] = meta["labels"].get(label, meta["name"])
        for pod in self.pods():
            for owner in pod["metadata"].get("ownerReferences", []):
                if owner["uid"] in current:
                    self.api.patch(pod, {"metadata": {"labels": {label: current[owner["uid"]]}}})

        def all_updated() -> bool:
            statuses = (item["status"] for item in self.api.items("/apis/apps/v1/statefulsets"))
            return all(s.get("updatedReplicas", 0) == s["replicas"] for s in statuses)

        wait_for(all_updated, what="the StatefulSet controller")


def _is_built_in(obj: Obj) -> bool:
    """Whether its key in etcd is known. Anything else is created through the API."""
    group = obj["apiVersion"].rpartition("/")[0]
    return "." not in group or (group.endswith(".k8s.io") and group.split(".")[0] in _GROUPS)


def _unobserved(obj: Obj) -> Obj:
    """A copy that its controller must write to, which shows when it has caught up."""
    if obj["kind"] not in _OBSERVED or "status" not in obj:
        return obj
    if obj["kind"] == "PodDisruptionBudget":
        return obj | {"status": {}}
    return obj | {"status": obj["status"] | {"observedGeneration": 0}}


def _is_observed(obj: Obj) -> bool:
    status = obj["status"]
    # A budget that cannot be computed gets a condition, but no generation.
    failed = obj["kind"] == "PodDisruptionBudget" and status.get("conditions")
    return bool(status.get("observedGeneration") or failed)
