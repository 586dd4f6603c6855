"""An undo evicts the new pod to save an original that is not Ready, but only if that saves it."""

from dataclasses import replace

from rebalancer.cluster.marks import DETACHED
from rebalancer.executor.results import Outcome
from testbed import runs

KEEP = {"metadata": {"annotations": {"rebalancer/protect": "true"}}}


def ready(cluster):
    return {
        pod["metadata"]["name"]
        for pod in cluster.pods("web")
        if any(
            (one["type"], one["status"]) == ("Ready", "True")
            for one in pod["status"].get("conditions", ())
        )
    }


def test_the_new_pod_stays_if_the_old_one_has_failed_for_good(cluster):
    world = runs.with_tainted_node()
    world.deployment("web", on=["old", "new"])
    cluster.load(world)
    old = world.pods("web")[0]

    def soaking(move):
        cluster.kubelets.set_state(old, "Rejected")
        cluster.api.patch(old, KEEP)

    result = runs.run(cluster, runs.limited(soak=5), observer=runs.watching(move_soaking=soaking))

    (move,) = result.moves
    assert ready(cluster) == {move.replacement, world.pods("web")[1]["metadata"]["name"]}
    assert runs.marks(cluster) == []


def test_two_undos_at_once_both_spare_an_unready_sibling(cluster):
    world = runs.with_tainted_node()
    world.deployment("web", on=["old"] * 3 + ["new"] * 7)
    cluster.load(world)
    sibling, landed = world.pods("web")[-1], []

    def move_landed(move, node):
        landed.append(move)
        if len(landed) == 3:  # the first has proved itself, so the other two go together
            cluster.settle()
            cluster.kubelets.set_state(sibling, "NotReady")
            for pod in cluster.pods("web"):
                if DETACHED in pod["metadata"].get("annotations", {}):
                    cluster.api.patch(pod, KEEP)

    observer, timing = runs.watching(move_landed=move_landed), replace(runs.QUICK, settle=2)
    result = runs.run(cluster, observer=observer, timing=timing)
    cluster.settle()

    assert sibling["metadata"]["name"] in [pod["metadata"]["name"] for pod in cluster.pods("web")]
    assert runs.outcomes(result) == {"web": [Outcome.DONE, Outcome.UNDONE, Outcome.UNDONE]}
    assert runs.marks(cluster) == []
