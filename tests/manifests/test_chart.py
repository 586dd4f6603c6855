"""What the chart renders. No cluster is needed."""

import itertools
import subprocess

import pytest
import yaml

from manifests.generate import KINDS, generated
from rebalancer import __version__
from rebalancer.cli.main import app
from rebalancer.cluster.kinds import kinds
from rebalancer.policy.load import load_policy
from rebalancer.policy.schema import Methods, Policy
from testbed.chart import CHART, ROOT, grants, helm, pod_specs, render
from testbed.tools import tool

METHODS = ("surge", "steer", "handOver")


def policy_of(objects):
    (stored,) = (o for o in objects if o["metadata"]["name"] == "rebalancer-policy")
    return load_policy(stored["data"]["policy.yaml"].encode(), "the chart").policy


def test_generated_files_are_current():
    stale = [str(path) for path, text in generated().items() if path.read_text() != text]
    assert not stale, "run `python -m manifests.generate`"


def test_the_chart_has_the_products_version():
    chart = yaml.safe_load((CHART / "Chart.yaml").read_text())
    assert chart["version"] == chart["appVersion"] == __version__


@pytest.mark.parametrize("kind", KINDS)
def test_lint(kind):
    assert "0 chart(s) failed" in helm("lint", "--strict", CHART, values={"kind": kind})


def test_the_default_is_a_cronjob_with_the_default_policy():
    objects = render()
    (cronjob,) = (o["spec"] for o in objects if o["kind"] == "CronJob")
    assert policy_of(objects) == Policy()
    assert cronjob["concurrencyPolicy"] == "Forbid"
    deadline = cronjob["jobTemplate"]["spec"]["activeDeadlineSeconds"]
    assert deadline > Policy().limits.deadline.total_seconds()


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize("dry_run", [False, True])
def test_every_container_is_locked_down_and_has_a_valid_command(kind, dry_run):
    job = {"pushgateway": "http://pushgateway:9091"}
    specs = pod_specs(render(kind=kind, dryRun=dry_run, job=job))
    assert specs.keys() == {kind} | (set() if dry_run else {"hook"})
    for spec in specs.values():
        (container,) = spec["containers"]
        assert container["securityContext"]["readOnlyRootFilesystem"]
        assert container["resources"].keys() == {"requests", "limits"}
        _, bound, _ = app.parse_args(container["args"])
        assert bound.arguments.get("dry_run", False) == dry_run


def test_pods_keep_their_name_label_and_have_no_mesh_sidecar():
    labels = {"app.kubernetes.io/name": "other", "team": "platform"}
    (deployment,) = (
        o for o in render(kind="Deployment", podLabels=labels) if "replicas" in o.get("spec", ())
    )
    meta = deployment["spec"]["template"]["metadata"]
    assert meta["labels"]["app.kubernetes.io/name"] == "rebalancer"
    assert meta["labels"]["team"] == "platform"
    assert meta["labels"]["sidecar.istio.io/inject"] == "false"
    assert meta["annotations"]["linkerd.io/inject"] == "disabled"


@pytest.mark.parametrize(
    ("kind", "verbs"), [("CronJob", ["list"]), ("Deployment", ["list", "watch"])]
)
def test_a_dry_run_may_read_what_the_code_reads_and_nothing_else(kind, verbs):
    read = {
        (verb, k.api_version.rpartition("/")[0], k.resource, k.only)
        for k in kinds()
        for verb in verbs
    }
    usage = {("list", "metrics.k8s.io", resource, "") for resource in ("nodes", "pods")}
    history = {("list", "", "configmaps", "rebalancer-history")}
    assert grants(render(kind=kind, dryRun=True)) == read | usage | history


@pytest.mark.parametrize(
    "on", [*itertools.product([False, True], repeat=3), (None, None, None)], ids=str
)
def test_rights_follow_the_methods_and_come_with_their_confinement(on):
    objects = render(policy={"methods": dict(zip(METHODS, on, strict=True))})
    granted = {(verb, resource) for verb, _, resource, _ in grants(objects)}
    strong = [("patch", "pods"), ("patch", "nodes"), ("create", "poddisruptionbudgets")]
    assert [right in granted for right in strong] == [*map(bool, on)]
    assert policy_of(objects).methods == Methods(*map(bool, on))

    (confinement,) = (o["spec"] for o in objects if o["kind"] == "ValidatingAdmissionPolicy")
    for obj in objects:
        if "subjects" in obj and not obj["metadata"]["name"].endswith("-read"):
            (subject,) = obj["subjects"]
            assert f"== '{subject['name']}'" in confinement["matchConditions"][0]["expression"]


def test_without_admission_policies_it_installs_only_without_the_strong_rights():
    with pytest.raises(ChildProcessError, match=r"Kubernetes 1\.30 or later"):
        render("1.29.8-gke.100")
    objects = render("1.29.8-gke.100", policy={"methods": dict.fromkeys(METHODS, False)})
    assert "ValidatingAdmissionPolicy" not in {o["kind"] for o in objects}
    assert "ValidatingAdmissionPolicy" in {o["kind"] for o in render("1.30.0-eks-1")}


def test_the_state_namespace_moves_the_lease_rights_and_the_pause():
    objects = render(policy={"stateNamespace": "ops"})
    moved = {
        (o["kind"], o["metadata"]["name"])
        for o in objects
        if o["metadata"].get("namespace") == "ops"
    }
    assert moved == {
        ("Role", "rebalancer-state"),
        ("RoleBinding", "rebalancer-state"),
        ("ConfigMap", "rebalancer-pause"),
    }


@pytest.mark.parametrize("kind", KINDS)
@pytest.mark.parametrize(("given", "home"), [("kube-system", "rebalancer"), ("ops", "ops")])
def test_with_kube_system_closed_nothing_is_put_there_or_moved_there(kind, given, home):
    policy = {"stateNamespace": given, "scope": {"excludeNamespaces": ["db"]}}
    objects = render(kind=kind, kubeSystemClosed=True, policy=policy)
    homes = {o["metadata"]["name"]: o["metadata"].get("namespace") for o in objects}
    assert "kube-system" not in homes.values()
    installed = policy_of(objects)
    assert homes["rebalancer-state"] == homes["rebalancer-pause"] == home
    assert installed.state_namespace == home
    assert installed.scope.exclude_namespaces == ("db", "kube-system")
    assert installed.methods == Methods(hand_over=False)
    assert ("create", "policy", "poddisruptionbudgets", "") not in grants(objects)


@pytest.mark.parametrize(
    ("values", "name"),
    [({"nameOverride": "packer"}, "rebalancer-packer"), ({"fullnameOverride": "packer"}, "packer")],
)
def test_another_name_reaches_the_account_and_its_confinement_but_not_the_name_label(values, name):
    objects = render(kind="Deployment", **values)
    found = {o["kind"]: o for o in objects if o["metadata"]["name"] == name}
    pod = found["Deployment"]["spec"]["template"]
    assert pod["metadata"]["labels"]["app.kubernetes.io/name"] == "rebalancer"
    assert pod["spec"]["serviceAccountName"] == found["ServiceAccount"]["metadata"]["name"]
    user = f"system:serviceaccount:rebalancer:{name}"
    assert {s["name"] for o in objects for s in o.get("subjects", ())} == {name, user}
    (condition,) = found["ValidatingAdmissionPolicy"]["spec"]["matchConditions"]
    assert f"== '{user}'" in condition["expression"]


def test_common_labels_are_on_everything_but_selectors():
    labels = {"team": "platform", "cost": "007", "app.kubernetes.io/name": "other"}
    monitoring = dict.fromkeys(("serviceMonitor", "prometheusRule", "dashboard"), True)
    plain = render(kind="Deployment", monitoring=monitoring)
    objects = render(kind="Deployment", monitoring=monitoring, commonLabels=labels)
    pods = [o["spec"]["template"] for o in objects if "template" in o.get("spec", ())]
    assert len(pods) == 2
    wanted = labels | {"app.kubernetes.io/name": "rebalancer"}
    for obj in objects + pods:
        assert obj["metadata"]["labels"].items() >= wanted.items()
    # A Deployment's selector cannot be changed, so a new label there would fail the upgrade.
    for before, after in zip(plain, objects, strict=True):
        assert before.get("spec", {}).get("selector") == after.get("spec", {}).get("selector")


@pytest.mark.parametrize("kind", KINDS)
def test_the_accounts_annotations_are_on_the_account_alone(kind):
    role = {"eks.amazonaws.com/role-arn": "arn:aws:iam::111122223333:role/rebalancer"}
    objects = render(kind=kind, serviceAccount={"annotations": role})
    annotated = [o["kind"] for o in objects if o["metadata"].get("annotations") == role]
    assert annotated == ["ServiceAccount"]


def test_security_contexts_are_merged_over_the_restricted_ones():
    specs = pod_specs(
        render(
            podSecurityContext={"runAsUser": 1000680000},
            securityContext={"readOnlyRootFilesystem": False},
        )
    )
    assert len(specs) == 2
    for spec in specs.values():
        assert spec["securityContext"] == {
            "runAsUser": 1000680000,
            "runAsNonRoot": True,
            "seccompProfile": {"type": "RuntimeDefault"},
        }
        assert spec["containers"][0]["securityContext"] == {
            "readOnlyRootFilesystem": False,
            "allowPrivilegeEscalation": False,
            "capabilities": {"drop": ["ALL"]},
        }


def test_values_that_an_older_release_lacks_may_be_absent():
    """`helm upgrade --reuse-values` takes no defaults from the new chart."""
    absent = ("kubeSystemClosed", "nameOverride", "fullnameOverride", "commonLabels")
    absent += ("serviceAccount", "podSecurityContext", "securityContext")
    assert render(**dict.fromkeys(absent)) == render()


def test_a_policy_comes_through_as_it_was_written():
    window = {"cron": "0 22 * * 1-5", "duration": "8h", "timeZone": "Europe/Berlin"}
    given = {"limits": {"perHour": 2_000_000}, "goals": {"consolidate": {"windows": [window]}}}
    assert policy_of(render(policy=given)) == load_policy(yaml.dump(given).encode(), "given").policy


def test_monitoring_objects():
    wanted = dict.fromkeys(("serviceMonitor", "prometheusRule", "dashboard"), True)
    objects = render(kind="Deployment", monitoring=wanted | {"labels": {"release": "prom"}})
    found = {o["kind"]: o for o in objects if o["metadata"]["name"] == "rebalancer"}
    monitor, service = found["ServiceMonitor"], found["Service"]
    assert monitor["metadata"]["labels"]["release"] == "prom"
    assert monitor["spec"]["selector"]["matchLabels"] == service["metadata"]["labels"]
    assert monitor["spec"]["endpoints"][0]["port"] == service["spec"]["ports"][0]["name"]
    alerts = yaml.safe_load((CHART / "files/alerts.yaml").read_text())
    assert found["PrometheusRule"]["spec"] == alerts
    dashboard = (CHART / "files/dashboard.json").read_text()
    assert found["ConfigMap"]["data"]["rebalancer.json"].strip() == dashboard.strip()


@pytest.mark.parametrize(
    ("values", "says"),
    [
        ({"image": {"repository": ""}}, "build the Dockerfile"),
        ({"dryrun": True}, "dryrun"),
        ({"dryRun": "false"}, "dryRun"),
        ({"kind": "DaemonSet"}, "kind"),
        ({"policy": {"scope": {"excludeNamespace": ["db"]}}}, "excludeNamespace"),
        ({"monitoring": {"serviceMonitor": True}}, "needs kind=Deployment"),
        ({"nameOverride": "Not A Name"}, "nameOverride"),
        ({"commonLabels": {"tier": 1}}, "commonLabels"),
        ({"serviceAccount": {"annotation": {}}}, "annotation"),
        ({"kubeSystemClosed": "yes"}, "kubeSystemClosed"),
    ],
)
def test_bad_values_are_refused(values, says):
    with pytest.raises(ChildProcessError, match=says):
        render(**values)


def test_an_overlay_cannot_part_the_rights_from_their_confinement(tmp_path):
    (tmp_path / "base").symlink_to(ROOT / "manifests/kustomize/cronjob")
    overlay = {"resources": ["base"], "namespace": "elsewhere", "namePrefix": "my-"}
    (tmp_path / "kustomization.yaml").write_text(yaml.dump(overlay))
    built = subprocess.check_output([tool("kustomize"), "build", tmp_path], text=True)
    objects = {(o["kind"], o["metadata"]["name"]): o for o in yaml.safe_load_all(built)}
    (subject,) = objects["ClusterRoleBinding", "my-rebalancer-move"]["subjects"]
    confinement = objects["ValidatingAdmissionPolicy", "my-rebalancer"]["spec"]
    assert f"== '{subject['name']}'" in confinement["matchConditions"][0]["expression"]
