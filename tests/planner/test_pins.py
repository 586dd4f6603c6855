"""With pins, a pod goes to the node that we choose, with no steering taint and no second try."""

from dataclasses import replace
from random import Random

import pytest
from msgspec import structs

from rebalancer.cluster.meta import Meta
from rebalancer.cluster.pins import PINS_NAME, PinSet
from rebalancer.planner.planner import Planner, make_plan
from rebalancer.planner.request import Request
from rebalancer.policy.schema import Policy
from testbed.outcomes import policy_of
from testbed.world import World


def with_pins(w):
    return replace(w.snapshot(), pins=PinSet(Meta(PINS_NAME)))


def to_pack(**options):
    w = World()
    w.nodes("n1", "n2", "n3")
    w.pod("fixed", "n2", cpu=2.5)
    w.deployment("x", ["n1"], **options)
    w.autoscaler(default=1)
    return w


def test_a_pin_takes_the_place_of_a_steering_taint():
    w = to_pack()
    (steered,) = make_plan(w.snapshot(), Policy(), w.now).moves
    (pinned,) = make_plan(with_pins(w), Policy(), w.now).moves
    assert (steered.steer, steered.pinned) == (("n3",), False)
    assert (pinned.steer, pinned.pinned, pinned.target) == ((), True, "n2")
    off = policy_of({"methods": {"pin": False}})
    assert make_plan(with_pins(w), off, w.now).moves == [steered]


def test_a_pod_that_lands_well_by_itself_is_not_pinned():
    w = World()
    w.node("n1", taints=["retired=yes"])
    w.nodes("n2", "n3")
    w.deployment("x", ["n1"])
    assert [move.pinned for move in make_plan(with_pins(w), Policy(), w.now).moves] == [False]


def test_a_plan_without_pins_says_what_they_would_gain():
    w = to_pack(tolerations=[{"operator": "Exists"}])
    without, pinned = (make_plan(s, Policy(), w.now) for s in (w.snapshot(), with_pins(w)))
    assert (len(without.moves), len(pinned.moves), pinned.notes) == (0, 1, [])
    assert without.notes == ["With `rebalancer pins install`, this plan could move 1 more pod."]
    assert make_plan(to_pack().snapshot(), Policy(), w.now).notes == []


@pytest.mark.parametrize("kind", ["deployment", "replicaset"])
def test_where_the_scheduler_samples_no_move_needs_a_second_try(kind):
    w, random = World(), Random(1)
    names = [f"n{number:03}" for number in range(220)]
    w.nodes(*names)
    for number in range(600):
        getattr(w, kind)(f"app{number}", random.sample(names[:200], 2), cpu=0.4)
    plan = make_plan(with_pins(w), Policy(), w.now)
    assert {(move.tries, move.steer) for move in plan.moves} == {(1, ())}
    assert min(node.after for node in plan.nodes) >= 40


def test_a_move_waits_while_a_pin_that_would_catch_its_pod_is_unbound():
    w = World()
    w.nodes("n1", "n2", "n3")
    w.pod("fixed", "n2", cpu=2.5)
    for name in ("a" * 60 + "-one", "a" * 60 + "-two"):
        w.deployment(name[-3:], ["n1"])
        w.replicaset_of(name[-3:])["metadata"]["name"] = name
        w.pods(name[-3:])[0]["metadata"]["ownerReferences"][0]["name"] = name
    w.autoscaler(default=1)
    planner = Planner(Policy(), Request(), w.now)
    planner.observe(with_pins(w), w.now)
    first = planner.next_move()
    planner.landed(first, imagined := planner.imagine(first, first.target))
    assert planner.next_move() is None
    planner.rebound(first, structs.replace(imagined, uid="real"))
    assert planner.next_move().placement.pin == ("n2",)


@pytest.mark.parametrize(("cpu", "pinned"), [(0.5, False), (2, True)])
def test_a_pod_is_pinned_if_the_target_of_an_unbound_pin_would_wrongly_tempt_it(cpu, pinned):
    w = World()
    w.node("old", cpu=8, taints=["retired=yes"])
    w.node("home", labels={"role": "home"})
    w.node("other")
    w.deployment("a", ["old"], cpu=3)
    w.deployment("b", ["old"], cpu=cpu)
    rule = {"nodes": "role=home", "homeOf": ["apps"], "podSelector": "app=a"}
    planner = Planner(policy_of({"pools": {"rules": [rule]}}), Request(), w.now)
    planner.observe(with_pins(w), w.now)
    first = planner.next_move()
    assert (first.target, first.pinned) == ("home", True)
    planner.landed(first, planner.imagine(first, "home"))
    second = planner.next_move()
    assert (second.target, second.pinned, second.placement.awaits_pins) == ("other", pinned, False)
