"""Karpenter's definitions and objects on a real control plane. No controller acts on them."""

import json

from testbed import pins, runs
from testbed.chart import install
from testbed.world import World


def underused():
    w = World()
    w.nodes("n1", "n2")
    w.deployment("lone", ["n1"], cpu=0.3)
    w.pdb("lone", minAvailable=1)
    w.pod("fixed", "n2", cpu=2)
    w.karpenter()
    return w


def test_a_node_that_only_a_budget_holds_is_emptied_once_and_never_tainted(cluster):
    cluster.load(underused())
    pins.install(cluster)
    assert runs.outcomes(runs.run(cluster)) == {"lone": ["done"]}
    assert cluster.homes("lone") == ["n2"] and not cluster.record.outages
    assert not runs.run(cluster).moves
    assert not [write for write in cluster.writes() if write.resource == "nodes"]


def test_the_charts_role_reads_them_and_an_older_role_is_no_error(cluster, tmp_path):
    cluster.load(underused())
    account, file = install(cluster, cronJob={"suspend": True}), tmp_path / "snapshot.json"

    def refusals(*args):
        done = cluster.rebalancer("plan", "-o", "json", *args, kubeconfig=account)
        assert done.returncode == 0, done.stderr
        return [refusal["reason"] for refusal in json.loads(done.stdout)["refusals"]]

    file.write_text(cluster.rebalancer("snapshot", kubeconfig=account).stdout)
    assert refusals() == refusals("--from", file) == ["bad-landing"]
    path = "/apis/rbac.authorization.k8s.io/v1/clusterroles/rebalancer-read"
    rules = [r for r in cluster.api.get(path)["rules"] if r["apiGroups"] != ["karpenter.sh"]]
    cluster.api.patch(path, {"rules": rules})
    cluster.wait_for(lambda: refusals() == ["autoscaler"])
