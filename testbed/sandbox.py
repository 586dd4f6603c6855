"""A throw-away cluster to try the rebalancer on. It runs on loopback until Ctrl-C."""

import argparse
import shlex
import signal

from testbed.cluster import REBALANCER, running_cluster
from testbed.tools import KUBERNETES, tool
from testbed.world import World

_STORY = """\
Kubernetes {version} is running, with a stand-in for its kubelets. Three nodes are crowded, three
have just been added, and "db-1" has been tainted for the database but still holds other pods.

In another terminal:

  export KUBECONFIG={kubeconfig}
  export PATH={programs}:"$PATH"

  kubectl get pods -n shop -o wide
  rebalancer plan
  rebalancer run

Press Ctrl-C here to stop the cluster and delete it."""


def crowded_shop() -> World:
    w = World()
    old, shop = ["old-1", "old-2", "old-3"], {"namespace": "shop"}
    for index, zone in enumerate("abc", start=1):
        w.node(f"old-{index}", pool="general", zone=zone)
        w.node(f"new-{index}", pool="general", zone=zone, age="15m")
    w.node("db-1", pool="database", zone="a", taints=["dedicated=database:NoSchedule"])
    w.daemonset("kube-proxy")
    w.deployment("coredns", on=old[:2], namespace="kube-system")
    w.deployment("web", on=old * 2, cpu=0.5, memory="1Gi", **shop)
    w.deployment("api", on=["old-1"] * 3, cpu=0.4, memory="1Gi", **shop)
    w.deployment("worker", on=["old-2", "old-2", "old-3", "old-3"], cpu=0.6, memory="2Gi", **shop)
    w.deployment("search", on=["db-1", "old-2"], cpu=0.5, memory="2Gi", **shop)
    w.deployment("checkout", on=["db-1"], cpu=0.25, memory="512Mi", **shop)
    pinned = {"cluster-autoscaler.kubernetes.io/safe-to-evict": "false"}
    w.deployment("ledger", on=["db-1"], cpu=0.25, annotations=pinned, **shop)
    w.job("report", on=["old-3"], cpu=0.5, **shop)
    w.volume("data", zone="a", **shop)
    tolerations = [{"key": "dedicated", "value": "database", "effect": "NoSchedule"}]
    w.statefulset("postgres", on=["db-1"], cpu=2, claims=["data"], tolerations=tolerations, **shop)
    w.pdb("web", maxUnavailable=1, **shop)
    w.pdb("checkout", minAvailable=1, **shop)
    return w


def main() -> None:
    argparse.ArgumentParser("scripts/sandbox", description=__doc__).parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    try:
        programs = f"{REBALANCER.parent}:{tool('kubectl').parent}"
        with running_cluster() as cluster:
            cluster.kubelets.start_delay, cluster.kubelets.stop_delay = 2, 1
            cluster.load(crowded_shop())
            paths = {"kubeconfig": str(cluster.kubeconfig), "programs": programs}
            quoted = {name: shlex.quote(path) for name, path in paths.items()}
            print(_STORY.format(version=KUBERNETES, **quoted), flush=True)
            signal.pause()
    except KeyboardInterrupt:
        pass


if __name__ == "__main__":
    main()
