"""Runs a descheduler binary, with a policy as near to our defaults as it allows."""

import json
import shutil
import subprocess
import time
from argparse import ArgumentTypeError, Namespace
from pathlib import Path

from benchmarks.table import Cost, Section, cpu_seconds, peak_kib
from testbed.api import Obj
from testbed.controlplane import ControlPlane
from testbed.descheduler import descheduler_policy, profile

_MARGIN = {"cpu": 10, "memory": 10}
_SPREADING: Obj = {
    "RemoveDuplicates": {},
    "RemovePodsViolatingInterPodAntiAffinity": {},
    "RemovePodsViolatingTopologySpreadConstraint": {},
    "LowNodeUtilization": {
        "useDeviationThresholds": True,
        "thresholds": _MARGIN,
        "targetThresholds": _MARGIN,
    },
}
_PACKING: Obj = {"HighNodeUtilization": {"thresholds": {"cpu": 40, "memory": 40}}}
_START, _END = "Resetting pod evictor counters", "totalEvicted="  # what 0.36 logs of a cycle


def binary(text: str) -> Path:
    """Reads the value of --descheduler."""
    if not (found := shutil.which(Path(text).absolute())):
        raise ArgumentTypeError(f"there is no program at {text}")
    return Path(found)


def flags_for(plane: ControlPlane, packs: bool, **strategies: Obj) -> list[str]:
    """`strategies` join those that spread."""
    chosen = profile(
        DefaultEvictor={"nodeFit": True}, **_PACKING if packs else _SPREADING | strategies
    )
    policy = plane.dir / "descheduler.json"
    policy.write_text(json.dumps(descheduler_policy(chosen)))
    flags = [f"--kubeconfig={plane.kubeconfig}", f"--policy-config-file={policy}"]
    return [*flags, "--disable-metrics", "--secure-port=0"]


def time_descheduler(
    section: Section, plane: ControlPlane, packs: bool, options: Namespace
) -> None:
    """Its second cycle, so its reading is left out: the first may see only some of the pods."""
    flags = [*flags_for(plane, packs), "--dry-run", f"--descheduling-interval={options.seconds}s"]
    command = [options.descheduler, *flags, "-v=1", "--vmodule=descheduler=3"]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:

        def word_after(text: str) -> str:
            line = ""
            for line in process.stderr or ():
                if text in line:
                    return line.partition(text)[2].split(" ")[0]
            raise ChildProcessError(f"the descheduler ended early: {line}")

        try:
            word_after(_END)
            word_after(_START)
            began, used = time.monotonic(), cpu_seconds(process.pid)
            evictions = word_after(_END)
            wall, cpu = time.monotonic() - began, cpu_seconds(process.pid) - used
            cost = Cost(wall, cpu, peak_kib(process.pid))
        finally:
            process.kill()
    section.row("descheduler dry run, once it has read all", cost, f"{evictions} evictions")
