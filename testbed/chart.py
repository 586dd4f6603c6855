"""Renders and installs the Helm chart, and stands in for the containers that it describes."""

import itertools
import json
import os
import subprocess
import tempfile
from pathlib import Path

import yaml

from testbed.api import Obj
from testbed.cluster import Cluster
from testbed.tools import tool
from testbed.waiting import wait_for

ROOT = Path(__file__).parent.parent
CHART = ROOT / "manifests/chart"
ACCOUNT = "rebalancer/rebalancer"
IMAGE = {"image": {"repository": "registry.example/rebalancer"}}


def helm(*args: str | Path, values: Obj | None = None, cluster: Cluster | None = None) -> str:
    with tempfile.TemporaryDirectory() as home:
        settings = {f"HELM_{part}_HOME": home for part in ("CACHE", "CONFIG", "DATA")}
        settings["KUBECONFIG"] = str(cluster.kubeconfig if cluster else Path(home, "none"))
        command = [tool("helm"), *args, "--namespace=rebalancer"]
        done = subprocess.run(
            command if values is None else [*command, "--values=-"],
            input=json.dumps(IMAGE | (values or {})),
            env={"PATH": os.environ["PATH"], "KUBECACHEDIR": home} | settings,
            capture_output=True,
            text=True,
            timeout=180,
        )
    if done.returncode:
        raise ChildProcessError(done.stdout + done.stderr)
    return done.stdout


def render_text(values: Obj, kubernetes: str = "1.34.0") -> str:
    return helm("template", "rebalancer", CHART, f"--kube-version={kubernetes}", values=values)


def render(kubernetes: str = "1.34.0", **values: object) -> list[Obj]:
    return [obj for obj in yaml.safe_load_all(render_text(values, kubernetes)) if obj]


def install(cluster: Cluster, **values: object) -> Path:
    """Returns the service account's kubeconfig, once its rights and their limits are in force."""
    restricted = {f"pod-security.kubernetes.io/{how}": "restricted" for how in ("enforce", "warn")}
    meta = {"name": "rebalancer", "labels": restricted}
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": meta}
    cluster.kubectl("apply", "-f", "-", input=json.dumps(namespace))
    helm("upgrade", "--install", "rebalancer", CHART, values=values, cluster=cluster)
    kubeconfig = cluster.kubeconfig_for(ACCOUNT)
    if not values.get("dryRun"):
        wait_until_confined(cluster, kubeconfig)
    return kubeconfig


def wait_until_confined(cluster: Cluster, kubeconfig: Path) -> None:
    def refused() -> bool:
        probe = ("-n", "kube-system", "create", "configmap", "probe", "--dry-run=server")
        return "only its own" in cluster.kubectl(*probe, kubeconfig=kubeconfig, check=False).stderr

    wait_for(refused, what="the admission policy")


def container_args(cluster: Cluster, pod_spec: Obj, folder: Path) -> list[str]:
    """The container's arguments, with its ConfigMap mounted in `folder`."""
    (container,) = pod_spec["containers"]
    (mount,), (volume,) = container["volumeMounts"], pod_spec["volumes"]
    stored = cluster.api.get(
        f"/api/v1/namespaces/rebalancer/configmaps/{volume['configMap']['name']}"
    )
    for name, text in stored["data"].items():
        (folder / name).write_text(text)
    return [arg.replace(mount["mountPath"], str(folder)) for arg in container["args"]]


def pod_specs(objects: list[Obj]) -> dict[str, Obj]:
    """By the kind of their owner; "hook" for the Job that runs on uninstall."""
    found = {}
    for obj in objects:
        spec = obj.get("spec", {})
        if template := spec.get("jobTemplate", obj).get("spec", {}).get("template"):
            is_hook = "helm.sh/hook" in obj["metadata"].get("annotations", {})
            found["hook" if is_hook else obj["kind"]] = template["spec"]
    return found


def grants(objects: list[Obj]) -> set[tuple[str, str, str, str]]:
    """Verb, API group, resource and name ("" for any) of all that the roles allow."""
    return {
        grant
        for obj in objects
        for rule in obj.get("rules", ())
        for grant in itertools.product(
            rule["verbs"], rule["apiGroups"], rule["resources"], rule.get("resourceNames", [""])
        )
    }
