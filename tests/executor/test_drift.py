"""A move is not a deploy."""

import pytest

from rebalancer.executor.drift import changed_digests, edited_fields
from rebalancer.executor.results import Outcome
from rebalancer.planner.reasons import Reason
from testbed import runs
from testbed.shapes import app_of, clone
from testbed.world import World

A, B = (f"sha256:{letter * 64}" for letter in "ab")


@pytest.mark.parametrize(
    ("image", "before", "after", "differs"),
    [
        pytest.param("app:1", f"r/app@{A}", f"r/app@{B}", True, id="the-tag-moved"),
        pytest.param("app:1", A, B, True, id="by-configuration-id"),
        pytest.param("app:1", f"r/app@{A}", f"docker-pullable://m/app@{A}", False, id="a-mirror"),
        pytest.param("app:1", A, f"r/app@{B}", False, id="ids-of-two-sorts"),
        pytest.param("app:1", f"r/app@{A}", "", False, id="not-pulled-yet"),
        pytest.param(f"app@{A}", f"r/app@{A}", f"r/app@{B}", False, id="named-by-digest"),
    ],
)
def test_digests(image, before, after, differs):
    world = World()
    world.deployment("app", on=["n1", "n1"], container={"image": image})
    for pod, image_id in zip(world.pods(), (before, after), strict=True):
        injected = {"name": "proxy", "imageID": f"r/proxy@sha256:{pod['metadata']['uid']}"}
        pod["status"]["containerStatuses"] = [{"name": "main", "imageID": image_id}, injected]
    snapshot = world.snapshot()
    (replica_set,) = snapshot.replica_sets.values()
    assert any(changed_digests(replica_set.spec.template, *snapshot.pods.values())) is differs


MODE, TOKEN = {"name": "MODE", "value": "a"}, {"name": "TOKEN_FILE", "value": "/t"}
SPEC = {"containers": [{"name": "main", "image": "r/app:1", "args": ["-v"], "env": [MODE]}]}


@pytest.mark.parametrize(
    ("running", "ever_edited", "field"),
    [
        pytest.param({}, True, None, id="the-same"),
        pytest.param({"image": f"mirror/r/app:1@{A}"}, True, None, id="rewritten-by-admission"),
        pytest.param({"env": [MODE, TOKEN]}, False, None, id="an-injected-variable"),
        pytest.param({"env": [MODE, TOKEN]}, True, "env", id="perhaps-a-removed-variable"),
        pytest.param({"env": [MODE | {"value": "b"}]}, False, "env", id="another-value"),
        pytest.param({"args": None}, False, "args", id="new-arguments"),
        pytest.param({"image": "r/app:0"}, False, "image", id="another-tag"),
    ],
)
def test_a_template_against_its_pod(running, ever_edited, field):
    pod = clone(SPEC)
    pod["containers"] = [pod["containers"][0] | running, {"name": "proxy", "image": "proxy:1"}]
    found = next(edited_fields(SPEC, pod, ever_edited), None)
    assert found == (field and f"the {field} of container main")


def test_what_would_change_stays_unless_it_must_leave_its_node(cluster):
    world = World()
    for name, architecture in (("n1", "amd64"), ("n2", "amd64"), ("arm", "arm64")):
        info = {"architecture": architecture, "containerRuntimeVersion": "containerd://2.0"}
        world.node(name, cpu=16, labels={"on": name})["status"]["nodeInfo"] = info
    world.node("old", taints=["retired:NoSchedule"])["status"]["nodeInfo"] = info

    def prefers(node):
        term = {"matchExpressions": [{"key": "on", "operator": "In", "values": [node]}]}
        wish = [{"weight": 100, "preference": term}]
        return {
            "affinity": {"nodeAffinity": {"preferredDuringSchedulingIgnoredDuringExecution": wish}}
        }

    surged = world.deployment("surged", on=["n1"] * 2, **prefers("n2"))
    world.deployment("evicted", on=["n1"] * 2, strategy=runs.EVICTS, **prefers("n2"))
    world.deployment("to-arm", on=["n1"] * 2, **prefers("arm"))
    world.deployment("must-leave", on=["old"] * 2, **prefers("arm"))
    world.replicaset("as-it-was", on=["n1"] * 2, **prefers("n2"))
    edited = world.replicaset("edited", on=["n1"] * 2, **prefers("n2"))
    edited["spec"]["template"]["spec"]["containers"][0]["env"] = [
        {"name": "KEY", "value": "s3cret"}
    ]
    cluster.load(world)
    cluster.kubelets.life = lambda pod: app_of(pod) != "as-it-was" and [(0.2, "AnotherImage")]

    first = runs.run(cluster, runs.limited(failures=1))

    assert runs.outcomes(first) == {
        "surged": [Outcome.UNDONE],
        "evicted": [Outcome.DONE],
        "to-arm": [Outcome.DONE] * 2,
        "must-leave": [Outcome.DONE] * 2,
        "as-it-was": [Outcome.DONE] * 2,
        "edited": [Outcome.SKIPPED],
    }
    drifted = {app for app, moves in runs.by_app(first).items() if moves[0].drifted}
    assert drifted == {"surged", "evicted", "must-leave", "edited"}
    assert any("apps/Deployment/evicted differs" in note for note in first.notes)
    assert first.exit_code == 0
    assert cluster.homes("surged") == cluster.homes("edited") == ["n1", "n1"]
    assert "s3cret" not in f"{first} {cluster.api.get(runs.MEMORY)}"

    second = runs.run(cluster, timing=runs.later(days=3))
    assert second.moves == []
    left = {r.workload.rpartition("/")[2] for r in second.plan.refusals if r.reason is Reason.DRIFT}
    assert left == {"surged", "evicted", "edited"}

    cluster.api.patch(surged, {"spec": {"template": {"metadata": {"labels": {"v": "2"}}}}})
    cluster.wait_for(lambda: cluster.homes("surged") == ["n2", "n2"])
    assert "apps/Deployment/surged" in runs.memory(cluster).drifted
    cluster.api.delete(surged)
    cluster.wait_for(lambda: not cluster.pods("surged"))
    runs.run(cluster)
    assert "apps/Deployment/surged" not in runs.memory(cluster).drifted
