"""Stands in for every kubelet: starts bound pods, finishes deleted ones, and keeps the record."""

import heapq
import http.client
import itertools
import threading
import time
from collections.abc import Callable
from datetime import UTC, datetime
from functools import partial

from testbed.api import Api, ApiError, Obj
from testbed.objects import timestamp
from testbed.record import Record
from testbed.shapes import app_of, is_terminating, running_status

Delay = float | Callable[[Obj], float]
# What becomes of a new pod: seconds after it is bound, and a state that `status_in` knows.
Life = list[tuple[float, str]]

_PODS = "/api/v1/pods"
_UNREACHABLE = (OSError, http.client.HTTPException)


class Kubelets:
    """One lives as long as its control plane. A delay is seconds, or a function of the pod."""

    def __init__(self, api: Api) -> None:
        self._api = api
        self._changed = threading.Condition()
        self._pods: dict[str, Obj] = {}
        self._order = itertools.count()
        self._closed = False
        self._busy = 0
        self.last_change = time.monotonic()
        self.use_defaults()
        self.pause()
        self._threads = [threading.Thread(target=self._follow, daemon=True)]
        self._threads += [threading.Thread(target=self._work, daemon=True) for _ in range(4)]
        for thread in self._threads:
            thread.start()

    def use_defaults(self) -> None:
        self.start_delay: Delay = 0.3
        self.stop_delay: Delay = 0.3
        self.starts: Callable[[Obj], bool] = lambda pod: not app_of(pod).startswith("never-ready")
        self.life: Callable[[Obj], Life | None] = lambda pod: None  # None: Ready after the delay

    def pause(self) -> None:
        with self._changed:
            self._acting = False
            self._due: list[tuple[float, int, Callable[[Obj], None], Obj]] = []
            self._handled: set[tuple[str, bool]] = set()
            self.record = Record()
            self._changed.wait_for(lambda: not self._busy)

    def begin(self, acting: bool) -> None:
        """Starts a new record from the pods as they are."""
        with self._changed:
            self.record = Record()
            self.record.begin(list(self._pods.values()))
            self._acting = acting
            self.reconsider()

    def reconsider(self) -> None:
        """Asks `starts` again about the pods that it held back."""
        with self._changed:
            for pod in self._pods.values():
                self._act(pod)

    def close(self) -> None:
        with self._changed:
            self._closed = True
            self._changed.notify_all()

    def versions(self) -> set[str]:
        with self._changed:
            return {pod["metadata"]["resourceVersion"] for pod in self._pods.values()}

    def idle(self) -> bool:
        if not all(thread.is_alive() for thread in self._threads):
            raise RuntimeError("the stand-in for kubelets has failed, so its record is incomplete")
        with self._changed:
            return not self._due and not self._busy

    def _follow(self) -> None:
        while not self._closed:
            try:
                listed = self._api.get(_PODS)
                current = {pod["metadata"]["uid"]: pod for pod in listed["items"]}
                for uid in [*current, *self._pods.keys() - current.keys()]:
                    self._see(uid, current.get(uid))
                for change, pod in self._api.watch(_PODS, listed["metadata"]["resourceVersion"]):
                    self._see(pod["metadata"]["uid"], pod)
                    if change == "DELETED":
                        self._see(pod["metadata"]["uid"], None)
            except (ApiError, *_UNREACHABLE):  # the server is restarting
                time.sleep(0.1)

    def _see(self, uid: str, pod: Obj | None) -> None:
        with self._changed:
            self.last_change = time.monotonic()
            self.record.note(self._pods.pop(uid, None), pod)
            if pod:
                self._pods[uid] = pod
                self._act(pod)

    def _act(self, pod: Obj) -> None:
        step = (pod["metadata"]["uid"], is_terminating(pod))
        if not self._acting or not pod["spec"].get("nodeName") or step in self._handled:
            return
        if is_terminating(pod):
            self._later(_seconds(self.stop_delay, pod), self._finish, pod)
        elif pod["status"].get("phase") == "Pending" and self.starts(pod):
            for delay, state in self.life(pod) or [(_seconds(self.start_delay, pod), "Ready")]:
                self._later(delay, partial(self.set_state, state=state), pod)
        else:
            return
        self._handled.add(step)

    def _later(self, delay: float, action: Callable[[Obj], None], pod: Obj) -> None:
        heapq.heappush(self._due, (time.monotonic() + delay, next(self._order), action, pod))
        self._changed.notify_all()

    def _work(self) -> None:
        while True:
            with self._changed:
                while not (self._closed or (self._due and self._due[0][0] <= time.monotonic())):
                    self._changed.wait(self._due[0][0] - time.monotonic() if self._due else None)
                if self._closed:
                    return
                _, _, action, pod = heapq.heappop(self._due)
                self._busy += 1
            again = False
            try:
                action(pod)
            except ApiError as error:  # below 429, the pod is gone or has been replaced
                again = error.status >= 429
            except _UNREACHABLE:
                again = True
            finally:
                with self._changed:
                    self._busy -= 1
                    if again and self._acting:
                        self._later(0.2, action, pod)
                    self._changed.notify_all()

    def set_state(self, pod: Obj, state: str) -> None:
        # A patch replaces the whole list of conditions, so keep an eviction's mark.
        latest = self._pods.get(pod["metadata"]["uid"])
        if latest and not is_terminating(latest):
            status = status_in(state, latest, timestamp(datetime.now(UTC)))
            known = latest["status"].get("conditions", [])
            status["conditions"] += [c for c in known if c["type"] == "DisruptionTarget"]
            change = {"metadata": {"uid": pod["metadata"]["uid"]}, "status": status}
            self._api.patch(f"{_path(pod)}/status", change)

    def _finish(self, pod: Obj) -> None:
        only_this = {"uid": pod["metadata"]["uid"]}
        self._api.delete(_path(pod), gracePeriodSeconds=0, preconditions=only_this)


def _seconds(delay: Delay, pod: Obj) -> float:
    return delay(pod) if callable(delay) else delay


def status_in(state: str, pod: Obj, now: str) -> Obj:
    """As a kubelet would write it. The states are:

    Ready, NotReady       its probe passes, or fails
    Restarted             a container has crashed, and the pod was not seen to be unready
    AnotherImage          Ready, with digests other than those that `World` gives
    Rejected              the kubelet will not take it
    Init:REASON, REASON   why an init container or a container waits, such as ErrImagePull
    """
    status = running_status(pod, now, ready=state in ("Ready", "Restarted", "AnotherImage"))
    before = {c["name"]: c for c in pod["status"].get("containerStatuses", ())}
    reason = state.removeprefix("Init:")
    crashed = reason in ("Restarted", "CrashLoopBackOff")
    if state == "Rejected":
        message = "Pod was rejected: Node didn't have enough resource: cpu"
        return {"phase": "Failed", "reason": "OutOfcpu", "message": message, "conditions": []}
    if state == "Restarted":
        status["conditions"] = list(pod["status"]["conditions"])
    for container in status["containerStatuses"]:
        container["restartCount"] = (
            before.get(container["name"], {}).get("restartCount", 0) + crashed
        )
        if crashed:
            ended = {"reason": "OOMKilled", "exitCode": 137, "finishedAt": now}
            container["lastState"] = {"terminated": ended}
        if state == "AnotherImage":
            container["imageID"] = f"{container['image']}@sha256:{'b' * 64}"
        elif state not in ("Ready", "NotReady", "Restarted"):
            said = {} if reason == "ContainerCreating" else {"message": f"the kubelet's {reason}"}
            container |= {"state": {"waiting": {"reason": reason} | said}, "started": False}
            if not crashed:
                container["imageID"], status["phase"] = "", "Pending"
    if reason != state:
        (first, *_), init = status["containerStatuses"], pod["spec"]["initContainers"][0]["name"]
        status |= {"phase": "Pending", "initContainerStatuses": [first | {"name": init}]}
        status["containerStatuses"] = []
    return status


def _path(pod: Obj) -> str:
    return f"/api/v1/namespaces/{pod['metadata']['namespace']}/pods/{pod['metadata']['name']}"
