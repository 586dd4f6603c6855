"""Clusters for tests, benchmarks and the sandbox. Not part of the wheel.

Describe a cluster once, as API-shaped dicts that look days old:

    from testbed.world import World

    w = World()                                   # or World(now=datetime(..., tzinfo=UTC))
    w.node("n1"); w.node("n2", cpu=8, zone="a", taints=["dedicated=db:NoSchedule"], age="5m")
    w.deployment("web", on=["n1", "n1"], cpu=0.5, nodeSelector={...})    # extras join the pod spec
    w.pdb("web", minAvailable=1)                  # selects app=web; its status is computed
    w.pods("web")[0]["metadata"]["annotations"]["x"] = "y"               # plain dicts: tweak them
    w.snapshot(), w.objects, w.now

Workloads live in namespace "apps" and carry the label app=NAME. Ages are "90s", "5m", "3d" or a
timedelta. `None` in `on` is a Pending pod. See `World` for the other kinds.

Ask for the `cluster` fixture to run it on a real etcd, API server, controller manager and
scheduler. Each pytest worker has one control plane, and every test finds it empty.

    def test_something(cluster):
        cluster.load(w)                           # also: controllers=False, scheduler=False,
                                                  # kubelets=False, default_rate_limit=True,
                                                  # scheduler_config=most_allocated()
        done = cluster.rebalancer("run", "--yes", policy={...})   # a CompletedProcess, as text
        cluster.settle()
        assert cluster.homes("web") == ["n1", "n2"]
        assert not cluster.record.outages         # see testbed.record.Record

    cluster.api          get, items, create, patch, delete, evict; failures raise ApiError
    cluster.kubelets     .start_delay, .stop_delay (seconds), .starts = lambda pod: bool
                         Pods of an app named never-ready* stay unready.
    cluster.kubeconfig   a Path; cluster.kubeconfig_for("ns/name") is a service account's
    cluster.writes()     what those kubeconfigs have written, from the server's audit log
    cluster.pods("web"), .wait_for(predicate), .kubectl(...), .token_for("ns/name"),
    .start_rebalancer(...) (a Popen), .restart_apiserver(), .add(world_or_objects)

`load` may be called again: it wipes the cluster and the record first. To share one loaded cluster
in a module, build a module-scoped fixture on `module_cluster`, and do not also use `cluster` there.

`testbed.tools.tool("helm")` is the path of a program from conda-forge, installed on first use.
TESTBED_KUBERNETES=1.30 picks another Kubernetes; TESTBED_CACHE moves the download folder.
"""
