import math
import time
import uuid

import anyio
import pytest

from rebalancer.kube.client import ApiError, connect
from rebalancer.kube.lease import NEXT_HOLDER, LeaseHeld, LeaseLost, LeaseTiming, hold_lease
from testbed.proxy import Fault

pytestmark = pytest.mark.anyio
LEASES = "/apis/coordination.k8s.io/v1/namespaces/kube-system/leases"
NODE = "/api/v1/nodes/n1"
STEADY = LeaseTiming(retry=0.1)
BRIEF = LeaseTiming(duration=3, deadline=2, retry=0.1)


class Lease:
    def __init__(self, cluster, client):
        self.api, self.client, self.name = cluster.api, client, uuid.uuid4().hex
        self.path = f"{LEASES}/{self.name}"

    def hold(self, identity="me", timing=STEADY, **options):
        return hold_lease(self.client, "kube-system", self.name, identity, timing, **options)

    @property
    def spec(self):
        return self.api.get(self.path)["spec"]

    async def renewed(self):
        last = self.spec["renewTime"]
        with anyio.fail_after(30):
            while self.spec["renewTime"] == last:  # noqa: ASYNC110
                await anyio.sleep(0.02)


@pytest.fixture
def lease(small, client):
    return Lease(small, client)


async def test_it_is_renewed_released_and_taken_again(lease, client):
    async with lease.hold():
        await lease.renewed()
        assert (lease.spec["holderIdentity"], lease.spec["leaseTransitions"]) == ("me", 0)
        await client.request("PATCH", NODE, {})
    assert lease.spec["holderIdentity"] == ""
    async with lease.hold("next"):
        assert (lease.spec["holderIdentity"], lease.spec["leaseTransitions"]) == ("next", 1)


@pytest.mark.parametrize("identity", ["other", "me"])
async def test_a_live_holder_is_named_and_left_alone(lease, identity):
    async with lease.hold():
        with pytest.raises(LeaseHeld, match="me is rebalancing"):
            async with lease.hold(identity):
                pass
        await lease.renewed()
        assert lease.spec["holderIdentity"] == "me"


async def test_of_several_that_start_at_once_one_acts(lease):
    winners, losers, decided = [], [], anyio.Event()

    async def contend(identity):
        try:
            async with lease.hold(identity):
                winners.append(identity)
                await decided.wait()
        except LeaseHeld as error:
            losers.append(error.holder)
            if len(losers) == 3:
                decided.set()

    with anyio.fail_after(30):
        async with anyio.create_task_group() as group:
            for identity in "abcd":
                group.start_soon(contend, identity)
    assert losers == winners * 3


@pytest.mark.parametrize("year", [2001, 2999])
async def test_a_dead_holder_is_waited_out_whatever_its_clock_said(small, lease, year):
    spec = {"holderIdentity": "dead", "renewTime": f"{year}-01-01T00:00:00.000000Z"}
    record = {"metadata": {"name": lease.name}, "spec": spec | {"leaseDurationSeconds": 1}}
    small.api.call("POST", LEASES, record)
    started = anyio.current_time()
    async with lease.hold():
        assert anyio.current_time() - started >= 1
        assert lease.spec["holderIdentity"] == "me"


@pytest.mark.parametrize("fault", [Fault.LOST_REPLY, Fault.LATE_TIMEOUT, Fault.ERROR, Fault.DROP])
async def test_claims_and_renewals_ride_out(lease, proxy, fault):
    proxy.inject(fault, lambda call: call.is_write)
    async with lease.hold():
        proxy.inject(fault, lambda call: call.is_write, times=2)
        for _ in range(4):
            await lease.renewed()
    assert lease.spec["holderIdentity"] == ""
    assert [call.fault for call in proxy.writes].count(fault) == 3


async def test_when_renewals_hang_the_body_is_cancelled_and_cannot_write(lease, client, proxy):
    with pytest.raises(LeaseLost), anyio.fail_after(30):
        async with lease.hold(timing=BRIEF):
            proxy.inject(Fault.HANG, lambda call: call.is_lease, times=math.inf)
            try:
                await anyio.sleep_forever()
            finally:
                proxy.heal()
                with anyio.CancelScope(shield=True):
                    await client.request("PATCH", NODE, {})
    assert all(call.is_lease for call in proxy.writes)


async def test_a_process_that_was_frozen_does_not_write_on_waking(lease, client, proxy):
    with pytest.raises(LeaseLost):
        async with lease.hold(timing=BRIEF):
            time.sleep(BRIEF.deadline)  # noqa: ASYNC251
            await client.request("PATCH", NODE, {})
    assert all(call.is_lease for call in proxy.writes)


async def test_a_lease_that_was_taken_is_given_up_and_not_released(small, lease):
    with pytest.raises(LeaseLost, match="usurper took it"), anyio.fail_after(30):
        async with lease.hold():
            small.api.patch(lease.path, {"spec": {"holderIdentity": "usurper"}})
            await anyio.sleep_forever()
    assert lease.spec["holderIdentity"] == "usurper"


async def test_a_cancelled_body_keeps_it_while_cleaning_up_and_then_releases(lease, client):
    with anyio.CancelScope() as stop:
        async with lease.hold():
            try:
                stop.cancel()
                await anyio.sleep_forever()
            finally:
                with anyio.CancelScope(shield=True):
                    await lease.renewed()
                    await lease.renewed()
                    await client.request("PATCH", NODE, {})
    assert stop.cancelled_caught
    assert lease.spec["holderIdentity"] == ""


async def test_the_bodys_error_comes_out_as_it_is(lease):
    with pytest.raises(KeyError):
        async with lease.hold():
            raise KeyError
    assert lease.spec["holderIdentity"] == ""


async def test_it_is_handed_to_an_urgent_writer_and_not_taken_back(small, lease):
    asked, wanted, served = [], anyio.Event(), anyio.Event()

    async def hurry():
        async with (
            connect(small.kubeconfig) as own,
            hold_lease(own, "kube-system", lease.name, "drain", STEADY, urgent=True),
        ):
            await served.wait()

    with anyio.fail_after(30):
        async with anyio.create_task_group() as group:
            async with lease.hold(on_wanted=lambda who: (asked.append(who), wanted.set())):
                group.start_soon(hurry)
                await wanted.wait()
            assert (asked[0], lease.spec["holderIdentity"]) == ("drain", "drain")
            with pytest.raises(LeaseHeld, match="drain is rebalancing"):
                async with lease.hold():
                    pass
            served.set()
    assert (lease.spec["holderIdentity"], lease.spec["leaseTransitions"]) == ("", 1)


async def test_an_urgent_writer_that_gives_up_withdraws_its_request(small, lease):
    waiting = anyio.CancelScope()
    async with lease.hold(on_wanted=lambda _: waiting.cancel()), connect(small.kubeconfig) as own:
        with anyio.fail_after(30), waiting:
            async with hold_lease(own, "kube-system", lease.name, "drain", STEADY, urgent=True):
                pytest.fail("the holder has not let go")
    assert lease.spec["holderIdentity"] == ""


@pytest.mark.parametrize("asked", ["2001-01-01T00:00:00.000000Z dead", "nonsense"])
async def test_a_request_that_nobody_follows_up_does_not_last(small, lease, asked):
    async with lease.hold(timing=BRIEF):
        small.api.patch(lease.path, {"metadata": {"annotations": {NEXT_HOLDER: asked}}})
    assert lease.spec["holderIdentity"] == asked.partition(" ")[2]
    async with lease.hold(timing=BRIEF):
        assert "annotations" not in small.api.get(lease.path)["metadata"]


async def test_a_missing_permission_is_reported(lease, proxy):
    proxy.inject(Fault.FORBIDDEN, lambda call: call.is_write)
    with pytest.raises(ApiError, match="missing permission"):
        async with lease.hold():
            pass
