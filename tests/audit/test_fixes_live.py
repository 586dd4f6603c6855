"""The printed fix, pasted into a shell, clears the finding on a real control plane."""

import os
import random
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from rebalancer.audit.audit import audit
from rebalancer.cluster.kinds import kinds
from rebalancer.cluster.snapshot import Snapshot
from rebalancer.policy.schema import Policy
from rebalancer.scheduler.admission import NODE_SELECTOR
from testbed.api import ApiError
from testbed.audit_cases import CASES, stage
from testbed.cluster import REBALANCER
from testbed.shapes import is_ready
from testbed.stock import stock_cluster
from testbed.tools import tool
from testbed.world import POOL, World

# These two take a decision, or the provider's own tool.
BY_HAND = ("daemonset-overhead", "pool-at-minimum")
POOLS = ("apps-on-system-pool", "system-pods-on-autoscaled-pool")
# These would be changed by other cases' pods, or would move them.
APART = {
    "pools": POOLS,
    "marks": ("detached-pod",),
    "karpenter": ("karpenter-blocked",),
    "pending": ("pod-pending",),
    "unenforced": ("namespace-annotation-not-enforced",),
}
GROUPS = {name: [case for case in CASES if case.finding in ids] for name, ids in APART.items()}
GROUPS["the-rest"] = [c for c in CASES if c.finding not in sum(APART.values(), BY_HAND)]


# Stands in for the provider's tool, which taints a node group's nodes.
AWS = """aws() {
  taint=$(echo "$8" | sed -E 's/.*key=([^,]*),value=([^,]*),.*/\\1=\\2:NoSchedule/')
  kubectl taint nodes -l "eks.amazonaws.com/nodegroup=$6" "$taint" --overwrite
}
"""


def findings_in(cluster, policy):
    def served(path):
        try:
            return cluster.api.items(path)
        except ApiError as error:
            if not str(error).startswith("404"):
                raise
            return []

    paths = {kind.path for kind in kinds()}
    snapshot = Snapshot.from_objects(obj for path in paths for obj in served(path))
    return audit(snapshot, policy, datetime.now(UTC)).findings


@pytest.fixture
def paste(cluster, tmp_path):
    def run(fix):
        programs = [str(tool("kubectl").parent), str(REBALANCER.parent), os.environ["PATH"]]
        env = cluster.environment() | {"PATH": os.pathsep.join(programs), "HOME": str(tmp_path)}
        # With no terminal to confirm on, --yes stands in for the answer.
        script = re.sub("rebalancer (run|cleanup)", r"\g<0> --yes", "\n".join(fix.commands))
        script = AWS + script.replace("rebalancer run", "rebalancer run --soak 0s")
        done = subprocess.run(
            ["sh", "-ec", script],
            env=env | {"CLUSTER": "test"},
            stdin=subprocess.DEVNULL,
            capture_output=True,
            text=True,
        )
        assert done.returncode == 0, f"{script}\n{done.stdout}\n{done.stderr}"

    return run


@pytest.mark.parametrize("cases", GROUPS.values(), ids=GROUPS)
def test_the_printed_fix_clears_the_finding(cluster, cases, paste):
    world, policy, subjects = stage(cases)
    cluster.load(world)
    wanted = {(case.finding, subject) for case, subject in zip(cases, subjects, strict=True)}

    def remaining():
        return [f for f in findings_in(cluster, policy) if (f.id, f.subject) in wanted]

    cluster.settle()
    before = remaining()
    assert {(finding.id, finding.subject) for finding in before} == wanted
    # Runs of the rebalancer take turns, as each needs the Lease.
    with ThreadPoolExecutor(1 if cases is GROUPS["pools"] else 3) as shells:
        list(shells.map(paste, [finding.fix for finding in before]))
    try:
        cluster.wait_for(lambda: not remaining(), timeout=40)
    except TimeoutError:
        pytest.fail(f"not cleared: {remaining()}")


@pytest.mark.parametrize("order", ["as printed", "backwards", "shuffled"])
def test_all_of_an_audits_fixes_are_safe_in_any_order(cluster, paste, order):
    cluster.load(stock_cluster())
    cluster.settle()
    original = {pod["metadata"]["name"] for pod in cluster.pods()}
    findings = findings_in(cluster, Policy())
    assert {finding.id for finding in findings} >= set(POOLS)
    fixes = list(dict.fromkeys(finding.fix for finding in findings if finding.fix.commands))
    if order == "backwards":
        fixes.reverse()
    elif order == "shuffled":
        random.Random(1).shuffle(fixes)
    for fix in fixes:
        paste(fix)
        cluster.settle(quiet=0.2)
    # An earlier fix's rollout may have put a pod on the system pool that is too young to move.
    for stray in (f for f in findings_in(cluster, Policy()) if f.id == "apps-on-system-pool"):
        assert original.isdisjoint(re.findall(r"/([\w-]+)", stray.evidence[0]))
        assert stray.fix.commands == (), stray.fix
    # The real scheduler has to find a node for a new pod of every workload.
    before = {pod["metadata"]["uid"] for pod in cluster.pods()}
    owned = {}
    for pod in cluster.pods():
        owner = pod["metadata"]["ownerReferences"][0]
        if owner["kind"] in ("ReplicaSet", "StatefulSet", "DaemonSet"):
            owned[owner["uid"]] = pod["metadata"]
    for meta in owned.values():
        cluster.api.delete(f"/api/v1/namespaces/{meta['namespace']}/pods/{meta['name']}")

    def replaced():
        ready = [pod for pod in cluster.pods() if is_ready(pod)]
        new = [pod for pod in ready if pod["metadata"]["uid"] not in before]
        return len(ready) == len(cluster.pods()) and len(new) >= len(owned)

    cluster.wait_for(replaced, timeout=60)
    left = {finding.id for finding in findings_in(cluster, Policy())}
    assert not left & {"workload-has-no-node", "pdb-selects-nothing"}
    assert len(cluster.pods("aws-for-fluent-bit")) == 19


def test_two_fixes_that_add_a_toleration_keep_each_others(cluster, paste):
    world = World()
    for team in ("data", "search"):
        world.node(f"{team}-node", pool=team)
        world.namespace(team, annotations={NODE_SELECTOR: f"{POOL}={team}"})
        world.deployment(team, [f"{team}-node"], namespace=team, nodeSelector={POOL: team})
    world.node("shared")
    world.daemonset("logs", namespace="logging", tolerations=[])
    cluster.load(world)
    for finding in findings_in(cluster, Policy()):
        paste(finding.fix)
    agent = cluster.api.get("/apis/apps/v1/namespaces/logging/daemonsets/logs")
    tolerations = agent["spec"]["template"]["spec"]["tolerations"]
    assert [toleration["value"] for toleration in tolerations] == ["data", "search"]
