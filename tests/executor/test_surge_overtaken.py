"""What a surge relied on changes while its new pod starts."""

from msgspec.structs import replace

from rebalancer.executor.results import Outcome
from rebalancer.planner.planner import Planner
from testbed import runs
from testbed.proxy import FaultProxy
from testbed.shapes import app_of


def test_old_pod_does_not_stay_beside_a_version_that_is_to_run_alone(cluster):
    world = runs.with_tainted_node()
    deployment = world.deployment("web", on=["old"])
    cluster.load(world)
    cluster.kubelets.starts = lambda pod: False  # as if it waited for the old pod's lock
    recreate = {
        "strategy": {"type": "Recreate", "rollingUpdate": None},
        "template": {"spec": {"containers": [{"name": "main", "image": "app:2"}]}},
    }

    def landed(move, node):
        cluster.api.patch(deployment, {"spec": recreate})

    observer = runs.watching(move_landed=landed)
    result = runs.run(cluster, runs.limited(start_timeout=5), observer=observer)
    cluster.settle()

    assert runs.outcomes(result)["web"] == [Outcome.UNDONE]
    assert "Recreate" in result.moves[0].detail
    assert [pod["spec"]["containers"][0]["image"] for pod in cluster.pods("web")] == ["app:2"]
    assert (runs.marks(cluster), result.exit_code) == ([], 0)


def test_new_pod_is_not_discarded_once_the_old_one_has_stopped_serving(cluster, monkeypatch):
    world = runs.with_tainted_node()
    world.deployment("web", on=["old"])
    cluster.load(world)
    cluster.kubelets.start_delay = 2
    next_move = Planner.next_move

    def with_tries(planner, caution):
        move = next_move(planner, caution)
        nowhere = move and replace(move.likely, bits=bytes(len(move.likely.bits)))
        return move and replace(move, placement=replace(move.placement, tries=3, sought=nowhere))

    def before_write(call):
        if runs.is_eviction(call) and not cluster.record.evicted:
            unready = {"status": {"conditions": [{"type": "Ready", "status": "False"}]}}
            path = f"/api/v1/namespaces/apps/pods/{runs.first_pod('web')}/status"
            cluster.api.patch(path, unready)

    monkeypatch.setattr(Planner, "next_move", with_tries)
    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.before_write = before_write
        result = runs.run(proxy)

    assert [(move.outcome, move.discarded) for move in result.moves] == [(Outcome.DONE, 1)]
    assert cluster.homes("web") == ["new"]


def test_a_surge_that_is_resized_before_its_pod_is_bound_holds_up_no_other_move(cluster):
    world = runs.with_tainted_node()
    deployment = world.deployment("first", on=["old"])
    world.deployment("second", on=["old"])
    cluster.load(world, scheduler=False)
    cluster.kubelets.life = lambda pod: (
        app_of(pod) == "first" and [(0.2, "Ready"), (1, "Restarted")]
    )

    def after_write(call):
        if runs.is_detaching(call) and "/first" in call.path:
            cluster.api.patch(deployment, {"spec": {"replicas": 2}})
        elif runs.is_detaching(call):
            cluster.plane.start_scheduler()

    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.after_write = after_write
        result = runs.run(proxy, runs.limited(start_timeout=20, soak=2))

    assert runs.outcomes(result) == {"first": [Outcome.UNDONE], "second": [Outcome.DONE]}
    assert "restarted" in runs.by_app(result)["first"][0].detail
    assert (cluster.homes("first"), runs.marks(cluster)) == (["new", "old"], [])


def test_a_crash_that_a_stalled_watch_hides_does_not_cost_the_old_pod(cluster):
    world = runs.with_tainted_node()
    world.deployment("web", on=["old", "new", "new"])
    cluster.load(world)

    with FaultProxy(cluster.kubeconfig) as proxy:

        def crash_unseen(move):
            proxy.stall_watches(2)
            (new,) = (p for p in cluster.pods("web") if "generateName" in p["metadata"])
            cluster.kubelets.set_state(new, "Restarted")

        result = runs.run(proxy, observer=runs.watching(move_soaking=crash_unseen))

    assert runs.outcomes(result) == {"web": [Outcome.UNDONE]}
    assert not cluster.record.evicted
