"""An Argo Rollout's surge, under the chart's account. No controller acts on the Rollout."""

from datetime import UTC, datetime, timedelta

import pytest

from testbed import runs
from testbed.api import Api, ApiError
from testbed.chart import ACCOUNT, install

HASH, DETACHED, EXPIRES = "rollouts-pod-template-hash", "rebalancer/detached", "rebalancer/expires"


def installed(cluster, app):
    w = runs.with_tainted_node()
    rollout = w.rollout(app, ["old"])
    w.pdb(app, minAvailable=1)
    # The server gives the Rollout a new uid, and would collect a ReplicaSet with the old one.
    (owner,) = w.replicaset_of(app)["metadata"].pop("ownerReferences")
    cluster.load(w)
    rollout = cluster.api.get(rollout)
    owner["uid"] = rollout["metadata"]["uid"]
    cluster.api.patch(w.replicaset_of(app), {"metadata": {"ownerReferences": [owner]}})
    return install(cluster, cronJob={"suspend": True}), rollout


def detachment(pod, parent, kind="Rollout", **labels):
    meta = pod["metadata"]
    owner = {"apiVersion": parent["apiVersion"], "kind": kind}
    owner |= {key: parent["metadata"][key] for key in ("name", "uid")}
    soon = (datetime.now(UTC) + timedelta(seconds=20)).isoformat()
    change = {"labels": {HASH: None} | labels, "ownerReferences": [*meta["ownerReferences"], owner]}
    return {"metadata": change | {"annotations": {DETACHED: meta["labels"][HASH], EXPIRES: soon}}}


def test_the_new_pod_comes_first(cluster):
    account, _ = installed(cluster, "app")
    assert runs.outcomes(runs.run(account)) == {"app": ["done"]}
    assert cluster.homes("app") == ["new"]
    assert not cluster.record.outages and not runs.marks(cluster)


@pytest.mark.parametrize("way", ["undo", "cleanup"])
def test_the_old_pod_gets_its_own_label_back(cluster, way):
    account, rollout = installed(cluster, "app")
    (before,) = cluster.pods("app")
    cluster.kubelets.starts = lambda pod: False
    if way == "undo":
        assert runs.outcomes(runs.run(account, runs.limited(start_timeout=1))) == {
            "app": ["undone"]
        }
    else:
        cluster.api.patch(before, detachment(before, rollout))
        cluster.wait_for(lambda: len(cluster.pods("app")) == 2)
        assert cluster.rebalancer("cleanup", "--yes", kubeconfig=account).returncode == 0
    cluster.wait_for(lambda: len(cluster.pods("app")) == 1)
    (after,) = cluster.pods("app")
    for key in ("uid", "labels", "ownerReferences"):
        assert after["metadata"][key] == before["metadata"][key]
    assert not cluster.record.outages and not runs.marks(cluster)


def test_the_policy_allows_just_the_detachment_and_the_next_run_finishes_it(cluster):
    account, rollout = installed(cluster, "app")
    api = Api(cluster.plane.port, cluster.token_for(ACCOUNT), cluster.plane.ca)
    (pod,) = cluster.pods("app")
    for change in (
        detachment(pod, rollout, "Deployment"),
        detachment(pod, rollout, **{"pod-template-hash": "added"}),
        detachment(pod, rollout, **{HASH: "other"}),
        {"metadata": {"labels": {HASH: None}}},
    ):
        with pytest.raises(ApiError, match="may only detach"):
            api.patch(pod, change)
    api.patch(pod, detachment(pod, rollout))
    cluster.wait_for(lambda: len(cluster.pods("app")) == 2)
    assert [change.action for change in runs.run(account).changes] == ["finished"]
    assert cluster.homes("app") == ["new"]
    assert not cluster.record.outages and not runs.marks(cluster)
