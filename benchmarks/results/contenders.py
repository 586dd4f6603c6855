"""The programs that are measured: the rebalancer and its peers."""

import json
import subprocess
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Protocol

from benchmarks.descheduler import flags_for
from benchmarks.results.scenario import Job, Scenario
from testbed.api import Obj
from testbed.cluster import Cluster

SOAK_SECONDS = 5
_LONGEST_RUN = 3600
_KUBECTL_PATIENCE = "15s"  # for each node; a pod starts in 2 s
# The descheduler needs these too where pods are on nodes that their own rules forbid.
_NODE_RULES = {
    "RemovePodsViolatingNodeTaints": {},
    "RemovePodsViolatingNodeAffinity": {
        "nodeAffinityType": ["requiredDuringSchedulingIgnoredDuringExecution"]
    },
}


@dataclass(frozen=True)
class Ending:
    exit_code: int
    estimate: int | None = None  # of the run's seconds, by its own plan
    moves: Sequence[Obj] = ()  # those that it made, as its JSON gives them


class Contender(Protocol):
    @property
    def name(self) -> str: ...

    def takes(self, scenario: Scenario) -> bool: ...

    def prepare(self, cluster: Cluster) -> None:
        """What is done once for a cluster, and so is not timed."""

    def run(self, cluster: Cluster, scenario: Scenario) -> Ending: ...


@dataclass(frozen=True)
class Rebalancer(Contender):
    pins: bool

    @property
    def name(self) -> str:
        return "rebalancer, with pins" if self.pins else "rebalancer"

    def takes(self, scenario: Scenario) -> bool:
        return True

    def prepare(self, cluster: Cluster) -> None:
        if self.pins and (done := cluster.rebalancer("pins", "install", "--yes")).returncode:
            raise ChildProcessError(f"rebalancer pins install: {done.stdout}{done.stderr}")

    def run(self, cluster: Cluster, scenario: Scenario) -> Ending:
        words = ["drain", *scenario.to_drain] if scenario.job is Job.DRAIN else ["run"]
        options = ["--yes", f"--soak={SOAK_SECONDS}s", "--output=json"]
        done = cluster.rebalancer(*words, *options, timeout=_LONGEST_RUN)
        if not done.stdout:
            raise ChildProcessError(f"rebalancer {words[0]}: {done.stderr[-2000:]}")
        result = json.loads(done.stdout)
        moves = [one["move"] for one in result["moves"] if one["outcome"] == "done"]
        return Ending(done.returncode, (result.get("plan") or {}).get("estimatedSeconds"), moves)


class KubectlDrain(Contender):
    name = "kubectl drain"

    def takes(self, scenario: Scenario) -> bool:
        return scenario.job is Job.DRAIN

    def run(self, cluster: Cluster, scenario: Scenario) -> Ending:
        """Node by node, and on to the next when a PDB has held one up for too long."""
        cluster.kubectl("cordon", *scenario.to_drain)
        flags = ["--ignore-daemonsets", f"--timeout={_KUBECTL_PATIENCE}"]
        runs = [cluster.kubectl("drain", node, *flags, check=False) for node in scenario.to_drain]
        return Ending(max(done.returncode for done in runs))


@dataclass(frozen=True)
class Descheduler(Contender):
    binary: Path
    name = "descheduler"

    def takes(self, scenario: Scenario) -> bool:
        return scenario.job is not Job.DRAIN

    def run(self, cluster: Cluster, scenario: Scenario) -> Ending:
        flags = flags_for(cluster.plane, packs=scenario.job is Job.PACK, **_NODE_RULES)
        done = subprocess.run([self.binary, *flags], capture_output=True, text=True)
        if done.returncode:
            raise ChildProcessError(f"{self.binary}: {done.stderr[-2000:]}")
        return Ending(0)
