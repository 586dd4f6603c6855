"""Installs, checks and removes the objects that pins need."""

import secrets

import anyio
from msgspec.structs import replace

from rebalancer.cluster.kinds import MEMORY_NAME
from rebalancer.cluster.pins import API_VERSION, GROUP, PINS_NAME, RESOURCE
from rebalancer.errors import ClusterError
from rebalancer.executor.api import Api, Document, is_gone
from rebalancer.executor.memory import MemoryKeeper
from rebalancer.executor.pin_objects import objects, title
from rebalancer.executor.pin_results import Check, PinsResult
from rebalancer.executor.pin_set import DISCOVERY, PinsBroken, PinSetWriter
from rebalancer.executor.rights import is_allowed
from rebalancer.executor.timing import Timing
from rebalancer.kube.client import ApiError, Client, api_path
from rebalancer.kube.listing import empty_store, is_served, read_table
from rebalancer.words import moment

_OLDEST = (1, 30)  # the first with ValidatingAdmissionPolicy v1
_COLLECTIONS = {
    "CustomResourceDefinition": "customresourcedefinitions",
    "ValidatingAdmissionPolicy": "validatingadmissionpolicies",
    "ValidatingAdmissionPolicyBinding": "validatingadmissionpolicybindings",
}


class PinSetup:
    def __init__(self, client: Client, home: str, timing: Timing | None = None) -> None:
        self._client, self._timing = client, timing or Timing()
        self._api, self._store = Api(client, self._timing), empty_store(client, home)
        self._writer = PinSetWriter(client, self._timing)

    async def install(self) -> PinsResult:
        if self._store.version and self._store.version < _OLDEST:
            raise ClusterError(f"pins need Kubernetes 1.30 or later, not {self._client.version}")
        definition, *policy = objects()
        changes = [await self._apply(definition)]
        # A policy that comes before its parameter's kind is silent for up to 30 s.
        await self._await_served(True)
        changes += [await self._apply(one) for one in policy]
        await self._writer.connect(2 * DISCOVERY)
        memory = await self._memory()
        memory.edit(lambda stored: replace(stored, pin_fault=None))
        await memory.save()
        return await self.check(changes)

    async def uninstall(self) -> PinsResult:
        """The policy's binding goes first, so that no policy is left without its parameter."""
        changes = []
        for one in reversed(objects()):
            try:
                await self._api.write("DELETE", _path(one), None)
                changes.append(f"{title(one)} deleted")
            except ApiError as error:
                if not is_gone(error):
                    raise
        await self._await_served(False)
        return PinsResult(False, changes, [], 0)

    async def check(self, changes: list[str] | None = None) -> PinsResult:
        """Pins a name that no pod has, and asks in a dry run to bind it."""
        if not await is_served(self._client, API_VERSION):
            absent = Check("objects", False, "not installed: run `rebalancer pins install`")
            return PinsResult(False, [], [absent], 1)
        checks = [await self._check_rights(), *await self._check_policy(), await self._check_runs()]
        return PinsResult(True, changes or [], checks, int(any(c.works is False for c in checks)))

    async def _apply(self, wanted: Document) -> str:
        if not (stored := await self._api.get(_path(wanted))):
            await self._api.write("POST", _path(wanted).rpartition("/")[0], wanted)
            return f"{title(wanted)} created"
        step = {"op": "replace", "path": "/spec", "value": wanted["spec"]}
        now = await self._api.write("PATCH", _path(wanted), [step])
        return f"{title(wanted)} {'unchanged' if now['spec'] == stored['spec'] else 'updated'}"

    async def _await_served(self, served: bool) -> None:
        with anyio.move_on_after(self._timing.lag):
            while await is_served(self._client, API_VERSION) != served:  # noqa: ASYNC110
                await anyio.sleep(self._timing.tick)
            return
        state = "does not serve" if served else "still serves"
        raise ClusterError(f"the API server {state} {RESOURCE}.{GROUP}: try again")

    async def _memory(self) -> MemoryKeeper:
        store = self._store
        listing = await read_table(self._client, store, store.kinds[MEMORY_NAME], consistent=True)
        store.tables[MEMORY_NAME] = listing.table
        return MemoryKeeper(self._api, store, self._timing)

    async def _check_runs(self) -> Check:
        if fault := (await self._memory()).current().active_pin_fault(self._timing.now()):
            until = f"until {moment(fault.until)}, or the next `rebalancer pins install`"
            return Check("runs", False, f"runs do without pins {until}: {fault.why}")
        return Check("runs", True, "no run has lately found pins broken")

    async def _check_rights(self) -> Check:
        if await is_allowed(self._api, "patch", "pods/status"):
            return Check("rights", True, "these credentials may nominate a node for a pod")
        return Check("rights", False, "missing permission: patch pods/status (see docs/pins.md)")

    async def _check_policy(self) -> list[Check]:
        pod = f"rebalancer-check-{secrets.token_hex(8)}"
        key = f"default.{pod}"
        try:
            await self._writer.set({key: ["pinned"]})
            answers = Check("policy", True, f"{PINS_NAME} sees a new pin, and tells the time")
            return [answers, await self._check_binding(pod)]
        except PinsBroken as error:
            return [Check("policy", False, str(error))]
        finally:
            await self._writer.remove([key])

    async def _check_binding(self, pod: str) -> Check:
        if not await is_allowed(self._api, "create", "pods/binding", "default"):
            return Check("binding", None, "a dry run of one needs the right to create pods/binding")
        if not await self._is_refused(pod, "other"):
            return Check("binding", False, "a Binding to another node is not refused")
        if await self._is_refused(pod, "pinned"):
            return Check("binding", False, "a Binding to the pinned node is refused")
        return Check("binding", True, "a pinned pod can be bound only to its own node")

    async def _is_refused(self, pod: str, node: str) -> bool:
        """Admission comes before the pod is looked up, so one that passes is not found."""
        path = api_path("/api/v1/namespaces/default/pods/{}/binding", pod)
        binding = {"metadata": {"name": pod}, "target": {"kind": "Node", "name": node}}
        try:
            await self._api.write("POST", path, binding, dry_run=True)
        except ApiError as error:
            return PINS_NAME in error.message
        return False


def _path(one: Document) -> str:
    return f"/apis/{one['apiVersion']}/{_COLLECTIONS[one['kind']]}/{one['metadata']['name']}"
