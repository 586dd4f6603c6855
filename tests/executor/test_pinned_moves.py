"""Pinned moves under the real scheduler, which by itself would choose the roomy system node."""

from datetime import UTC, datetime, timedelta

import pytest
from msgspec.structs import replace

from rebalancer.executor.results import Outcome
from rebalancer.policy.schema import Limits
from testbed import pins, runs
from testbed.placement import avoids
from testbed.proxy import FaultProxy

ONE_BY_ONE = replace(runs.SYSTEM_POOL, limits=Limits(in_flight=1))
DEPLOYMENTS = "/apis/apps/v1/namespaces/apps/deployments"


def load(cluster, *apps, world=None):
    world = world or runs.with_system_pool()
    for app in apps:
        world.deployment(app, on=["system"], cpu=1)
    cluster.load(world)
    pins.install(cluster)


def assert_clean(cluster, result):
    assert result.exit_code == 0, result.why
    assert not cluster.record.outages
    assert not cluster.record.unschedulable
    assert (runs.marks(cluster), result.marks) == ([], [])


def tainted(cluster):
    return any(write.resource == "nodes" for write in cluster.writes())


def test_surges_evictions_and_a_slow_statefulset_land_on_their_target(cluster):
    world = runs.with_system_pool()
    world.deployment("evicts", on=["system", "work"], cpu=1, strategy=runs.EVICTS)
    world.deployment("several", on=["system", "system", "work", "work"], cpu=1)
    world.statefulset("db", on=["work", "system"], cpu=1)
    for pod in world.pods("several"):  # so the new pods' references will differ from these
        pod["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = False
    load(cluster, "lone", world=world)
    cluster.kubelets.stop_delay = lambda pod: 12 if pod["metadata"]["name"] == "db-1" else 0.3

    result = runs.run(cluster, runs.SYSTEM_POOL)

    assert_clean(cluster, result)
    assert [(m.outcome, m.move.pinned) for m in result.moves] == [(Outcome.DONE, True)] * 5
    assert [landing.node for landing in cluster.record.landings] == ["work"] * 5
    assert not tainted(cluster)
    assert (pins.stored(cluster), result.notes) == ({}, [])
    events = cluster.api.items("/api/v1/namespaces/apps/events")
    told = [event["message"] for event in events if event["reason"] == "FailedScheduling"]
    assert len(told) >= 5
    assert all("the rebalancer is choosing this pod's node" in message for message in told)


@pytest.mark.parametrize("rules", [{}, avoids("z-free", hard=False)], ids=["plain", "with rules"])
def test_moves_start_beside_pinned_ones_unless_they_have_rules_about_other_pods(cluster, rules):
    world = runs.with_system_pool()
    world.node("spare", cpu=2, labels={"spare": "yes"})
    world.deployment("z-free", on=["system"], cpu=0.05, nodeSelector={"spare": "yes"}, **rules)
    load(cluster, "a", "b", "c", world=world)
    seen = []
    observer = runs.watching(
        move_started=lambda move: seen.append(("started", move.pinned)),
        move_landed=lambda move, node: seen.append(("landed", move.pinned)),
    )
    policy = replace(runs.SYSTEM_POOL, limits=Limits(in_flight=4, failures=4))

    assert_clean(cluster, runs.run(cluster, policy, observer=observer))

    landed_before = [("landed", True)] * 3 * bool(rules)
    assert seen[: seen.index(("started", False))] == [("started", True)] * 3 + landed_before


def test_workloads_whose_names_share_58_characters_take_turns(cluster):
    apps = ["x" * 58 + suffix for suffix in ("-a", "-b")]
    world = runs.with_system_pool()
    for app, node in zip(apps, ("left", "right"), strict=True):
        world.node(node, labels={"for": app})
        terms = [
            {"matchExpressions": [{"key": key, "operator": "In", "values": [value]}]}
            for key, value in (("for", app), ("role", "system"))
        ]
        rule = {"requiredDuringSchedulingIgnoredDuringExecution": {"nodeSelectorTerms": terms}}
        world.deployment(app, on=["system"], cpu=1, affinity={"nodeAffinity": rule})
    load(cluster, world=world)

    result = runs.run(cluster, runs.SYSTEM_POOL)

    assert_clean(cluster, result)
    assert [(m.outcome, m.move.pinned) for m in result.moves] == [(Outcome.DONE, True)] * 2
    assert [cluster.homes(app) for app in apps] == [["left"], ["right"]]


def test_if_the_target_fills_up_the_pod_is_let_go_and_pins_are_not_blamed(cluster):
    load(cluster, "web")
    container = {"name": "c", "image": "c", "resources": {"requests": {"cpu": "16"}}}
    spec = {"nodeName": "work", "containers": [container]}
    filler = {"apiVersion": "v1", "kind": "Pod", "metadata": {"name": "big", "namespace": "apps"}}

    def fill(call):
        if pins.is_nomination(call):
            proxy.before_write = None
            cluster.api.create(filler | {"spec": spec})

    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.before_write = fill
        result = runs.run(proxy, runs.SYSTEM_POOL)

    assert_clean(cluster, result)
    [move] = result.moves
    assert (move.outcome, move.landed) == (Outcome.UNDONE, "system")
    assert move.seconds < 20
    assert [pod["metadata"]["name"] for pod in cluster.pods("web")] == [runs.first_pod("web")]
    assert runs.memory(cluster).pin_fault is None


def test_a_scale_up_and_a_rollout_at_the_same_moment_get_all_their_pods(cluster):
    load(cluster, "grows", "rolls")
    changes = {
        "grows": {"replicas": 4},
        "rolls": {"template": {"metadata": {"annotations": {"release": "2"}}}},
    }

    def meddle(call):
        app = call.path.rpartition("/")[2].partition("-")[0]
        if app in changes and runs.is_detaching(call):
            cluster.api.patch(f"{DEPLOYMENTS}/{app}", {"spec": changes.pop(app)})

    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.after_write = meddle
        result = runs.run(proxy, replace(runs.SYSTEM_POOL, limits=Limits(moves=2)))

    assert not changes
    cluster.wait_for(lambda: cluster.record.ready == {"grows": 4, "rolls": 1}, 20)
    assert_clean(cluster, result)
    assert [pod["metadata"]["annotations"]["release"] for pod in cluster.pods("rolls")] == ["2"]
    assert (pins.stored(cluster), runs.memory(cluster).pin_fault) == ({}, None)


@pytest.mark.parametrize("deleted", ["BINDING", "DEFINITION", "PIN_SET"])
def test_if_an_object_is_deleted_in_mid_run_the_rest_is_steered_with_taints(cluster, deleted):
    load(cluster, "a", "b", "c")
    paths = [getattr(pins, deleted)]

    def delete(move, node):
        for path in paths[:]:
            cluster.api.delete(paths.pop())
            cluster.wait_for(lambda path=path: not pins.is_answering(cluster), what=path)

    result = runs.run(cluster, ONE_BY_ONE, observer=runs.watching(move_landed=delete))

    assert_clean(cluster, result)
    done = [move.move.pinned for move in result.moves if move.outcome is not Outcome.SKIPPED]
    assert done == [True, False, False]
    assert [cluster.homes(app) for app in "abc"] == [["work"]] * 3
    assert sum("Pins do not work" in note for note in result.notes) == 1
    assert runs.memory(cluster).pin_fault


def test_an_ignored_nomination_is_remembered_until_pins_are_installed_again(cluster):
    load(cluster, "web", "later")

    def misdirect(call):
        if pins.is_nomination(call):
            call.body["status"]["nominatedNodeName"] = "nowhere"

    with FaultProxy(cluster.kubeconfig) as proxy:
        proxy.before_write = misdirect
        result = runs.run(proxy, runs.SYSTEM_POOL, request=runs.only("web"))

    assert_clean(cluster, result)
    made = [(move.move.pinned, move.outcome, move.failed) for move in result.moves]
    assert made == [(True, Outcome.UNDONE, False), (False, Outcome.DONE, False)]
    [note] = result.notes
    assert "did not follow a nomination" in note
    assert runs.memory(cluster).pin_fault.until > datetime.now(UTC) + timedelta(hours=23)

    second = runs.run(cluster, runs.SYSTEM_POOL)
    assert ([move.move.pinned for move in second.moves], second.notes) == ([False], [])
    checked = cluster.rebalancer("pins", "check")
    assert checked.returncode == 1
    assert "did not follow a nomination" in " ".join(checked.stdout.split())
    pins.install(cluster)
    assert runs.memory(cluster).pin_fault is None


def test_a_pod_that_is_bound_past_its_pin_turns_pins_off(cluster):
    load(cluster, "web")
    edit = {"spec": {"matchResources": {"excludeResourceRules": [pins.BINDING_RULE]}}}
    cluster.api.patch(pins.BINDING, edit)
    cluster.wait_for(lambda: "not refused" in cluster.rebalancer("pins", "check").stdout)

    result = runs.run(cluster, runs.SYSTEM_POOL)

    assert_clean(cluster, result)
    assert runs.outcomes(result) == {"web": [Outcome.UNDONE, Outcome.DONE]}
    assert "be bound to system" in runs.memory(cluster).pin_fault.why
