"""The printed fix, pasted into a shell, clears the finding on a real control plane."""

import os
import re
import subprocess
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime

import pytest

from rebalancer.audit.audit import audit
from rebalancer.cluster.kinds import kinds
from rebalancer.cluster.snapshot import Snapshot
from testbed.audit_cases import CASES, stage
from testbed.cluster import REBALANCER
from testbed.tools import tool

# These two take a decision, or the provider's own tool.
BY_HAND = ("daemonset-overhead", "pool-at-minimum")
# These would be changed by other cases' pods, or would move them.
APART = {
    "pools": ("apps-on-system-pool", "system-pods-on-autoscaled-pool"),
    "marks": ("detached-pod",),
    "unenforced": ("namespace-annotation-not-enforced",),
}
GROUPS = {name: [case for case in CASES if case.finding in ids] for name, ids in APART.items()}
GROUPS["the-rest"] = [c for c in CASES if c.finding not in sum(APART.values(), BY_HAND)]


@pytest.mark.parametrize("cases", GROUPS.values(), ids=GROUPS)
def test_the_printed_fix_clears_the_finding(cluster, cases, tmp_path):
    world, policy, subjects = stage(cases)
    cluster.load(world)
    wanted = {(case.finding, subject) for case, subject in zip(cases, subjects, strict=True)}
    paths = {kind.path for kind in kinds() if "openshift" not in kind.api_version}
    programs = [str(tool("kubectl").parent), str(REBALANCER.parent), os.environ["PATH"]]
    env = cluster.environment() | {"PATH": os.pathsep.join(programs), "HOME": str(tmp_path)}

    def remaining():
        snapshot = Snapshot.from_objects(obj for path in paths for obj in cluster.api.items(path))
        findings = audit(snapshot, policy, datetime.now(UTC)).findings
        return {(f.id, f.subject): f for f in findings if (f.id, f.subject) in wanted}

    def paste(finding):
        # With no terminal to confirm on, --yes stands in for the answer.
        script = re.sub("rebalancer (run|cleanup)", r"\g<0> --yes", "\n".join(finding.fix.commands))
        done = subprocess.run(
            ["sh", "-ec", script], env=env, stdin=subprocess.DEVNULL, capture_output=True, text=True
        )
        assert done.returncode == 0, f"{script}\n{done.stderr}"

    cluster.settle()
    before = remaining()
    assert before.keys() == wanted
    # Runs of the rebalancer take turns, as each needs the Lease.
    with ThreadPoolExecutor(1 if cases is GROUPS["pools"] else 3) as shells:
        list(shells.map(paste, before.values()))
    try:
        cluster.wait_for(lambda: not remaining(), timeout=40)
    except TimeoutError:
        pytest.fail(f"not cleared: {list(remaining().values())}")
