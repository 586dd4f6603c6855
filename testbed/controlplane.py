"""Runs etcd, kube-apiserver, kube-controller-manager and kube-scheduler, on loopback only."""

import json
import os
import secrets
import socket
import subprocess
import tempfile
from collections.abc import Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Self

from testbed.api import Api, ApiError, Obj
from testbed.etcd import Etcd
from testbed.tools import tool
from testbed.waiting import wait_for

# No node lifecycle controller: with no kubelet heartbeats it would mark every node NotReady.
_CONTROLLERS = (
    "deployment,replicaset,replicationcontroller,statefulset,daemonset,job,cronjob,disruption,"
    "garbagecollector,namespace,resourcequota,horizontalpodautoscaling,persistentvolume-binder,podgc"
)
_AUDIT_POLICY = {
    "apiVersion": "audit.k8s.io/v1",
    "kind": "Policy",
    "omitStages": ["RequestReceived"],
    "rules": [
        {"level": "None", "users": ["testbed", "system:apiserver"]},
        {"level": "Metadata", "verbs": ["create", "update", "patch", "delete", "deletecollection"]},
    ],
}


def most_allocated(scheduler_name: str = "default-scheduler") -> Obj:
    """A scheduler configuration in which the named profile packs; the default one stays."""
    strategy = {"scoringStrategy": {"type": "MostAllocated"}}
    packing = {"pluginConfig": [{"name": "NodeResourcesFit", "args": strategy}]}
    profiles = {"default-scheduler": {}, scheduler_name: packing}
    return {"profiles": [{"schedulerName": name, **rest} for name, rest in profiles.items()]}


def free_ports(count: int) -> list[int]:
    with ExitStack() as stack:
        probes = [stack.enter_context(socket.create_server(("127.0.0.1", 0))) for _ in range(count)]
        return [probe.getsockname()[1] for probe in probes]


class ControlPlane:
    """etcd and the API server run from entry to exit; the other two start and stop on request."""

    def __init__(self) -> None:
        self.dir = Path(tempfile.mkdtemp(prefix="testbed-"))
        self.ca = self.dir / "certs/apiserver.crt"
        self.audit_log = self.dir / "audit.log"
        self.token = secrets.token_hex(16)  # for the program under test, so its writes stand out
        self._own_token = secrets.token_hex(16)
        self._children: dict[str, subprocess.Popen[bytes]] = {}

    def __enter__(self) -> Self:
        # However this process ends, the pipe closes and the guard kills its own process group.
        self._guard = subprocess.Popen(
            ["sh", "-c", 'read -r _; rm -rf "$0"; kill -s KILL 0', self.dir],
            stdin=subprocess.PIPE,
            process_group=0,
        )
        self.process_group = self._guard.pid
        try:
            self._start()
        except BaseException:
            self.__exit__()
            raise
        return self

    def __exit__(self, *_: object) -> None:
        self.stop(*reversed(self._children))
        self._guard.communicate()

    def write_kubeconfig(self, name: str, token: str) -> Path:
        cluster = {"server": self.server, "certificate-authority": str(self.ca)}
        config = {
            "apiVersion": "v1",
            "kind": "Config",
            "current-context": "testbed",
            "clusters": [{"name": "testbed", "cluster": cluster}],
            "users": [{"name": name, "user": {"token": token}}],
            "contexts": [{"name": "testbed", "context": {"cluster": "testbed", "user": name}}],
        }
        return self._write(f"{name}.kubeconfig", config)

    def start_controllers(self, default_rate_limit: bool = False) -> None:
        limits = () if default_rate_limit else ("--kube-api-qps=500", "--kube-api-burst=1000")
        self._spawn(
            "kube-controller-manager",
            f"--controllers={_CONTROLLERS}",
            f"--kubeconfig={self._own_kubeconfig}",
            "--leader-elect=false",
            "--secure-port=0",
            *limits,
        )

    def start_hpa_controller(self, kubeconfig: Path) -> None:
        """Alone, quick, and behind a proxy that serves metrics. The other one finds no metrics."""
        self._spawn(
            "kube-controller-manager",
            "--controllers=horizontalpodautoscaling",
            f"--kubeconfig={kubeconfig}",
            "--kube-api-content-type=application/json",
            "--horizontal-pod-autoscaler-sync-period=300ms",
            "--horizontal-pod-autoscaler-cpu-initialization-period=0s",
            "--horizontal-pod-autoscaler-initial-readiness-delay=0s",
            "--leader-elect=false",
            "--secure-port=0",
            name="hpa-controller",
        )

    def start_scheduler(
        self, config: Obj | None = None, default_rate_limit: bool = False, flags: Sequence[str] = ()
    ) -> None:
        """`config` joins the KubeSchedulerConfiguration."""
        limits = {} if default_rate_limit else {"qps": 500, "burst": 1000}
        base = {
            "apiVersion": "kubescheduler.config.k8s.io/v1",
            "kind": "KubeSchedulerConfiguration",
            "clientConnection": {"kubeconfig": str(self._own_kubeconfig), **limits},
            "leaderElection": {"leaderElect": False},
        }
        path = self._write("scheduler.json", base | (config or {}))
        self._spawn("kube-scheduler", f"--config={path}", "--secure-port=0", *flags)

    def start_apiserver(self, *admission_plugins: str) -> None:
        plugins = ("PodNodeSelector", "PodTolerationRestriction", *admission_plugins)
        self._spawn(
            "kube-apiserver",
            f"--etcd-servers=http://127.0.0.1:{self._etcd_port}",
            "--bind-address=127.0.0.1",
            "--advertise-address=127.0.0.1",
            "--endpoint-reconciler-type=none",
            f"--secure-port={self.port}",
            "--cert-dir=certs",
            "--token-auth-file=tokens.csv",
            "--authorization-mode=RBAC",
            "--service-account-issuer=https://127.0.0.1",
            # The server makes this key before it reads these flags, so no other tool is needed.
            "--service-account-key-file=certs/apiserver.key",
            "--service-account-signing-key-file=certs/apiserver.key",
            "--service-cluster-ip-range=10.96.0.0/16",
            f"--enable-admission-plugins={','.join(plugins)}",
            "--disable-admission-plugins=ServiceAccount,TaintNodesByCondition",
            f"--audit-policy-file={self._write('audit.json', _AUDIT_POLICY)}",
            f"--audit-log-path={self.audit_log}",
        )
        wait_for(self._serving, 300, "the API server to start")

    def stop(self, *programs: str) -> None:
        for program in programs:
            if child := self._children.pop(program, None):
                child.kill()
                child.wait()

    def check(self) -> None:
        """Raises, with the end of its log, if a program has stopped by itself."""
        for program, child in self._children.items():
            if child.poll() is not None:
                raise ChildProcessError(f"{program} stopped:\n{self.log(program)[-2000:]}")

    def log(self, program: str) -> str:
        return (self.dir / f"{program}.log").read_text(errors="replace")

    def _start(self) -> None:
        etcd = tool("etcd")
        tool("kube-apiserver")  # install now, so that the ports are not left unclaimed for long
        self._etcd_port, peer_port, self.port = free_ports(3)
        self.server = f"https://127.0.0.1:{self.port}"
        self.etcd = Etcd(self._etcd_port)
        users = {"admin": self.token, "testbed": self._own_token}
        lines = [f"{token},{user},{user},system:masters\n" for user, token in users.items()]
        (self.dir / "tokens.csv").write_text("".join(lines))
        self.kubeconfig = self.write_kubeconfig("admin", self.token)
        self._own_kubeconfig = self.write_kubeconfig("testbed", self._own_token)
        clients, peer = f"http://127.0.0.1:{self._etcd_port}", f"http://127.0.0.1:{peer_port}"
        self._spawn(
            etcd.name,
            "--data-dir=etcd",
            "--unsafe-no-fsync",
            "--max-request-bytes=10000000",
            "--quota-backend-bytes=8000000000",
            f"--listen-client-urls={clients}",
            f"--advertise-client-urls={clients}",
            f"--listen-peer-urls={peer}",
            f"--initial-advertise-peer-urls={peer}",
            f"--initial-cluster=default={peer}",
        )
        self.start_apiserver()
        self.etcd.remember()

    def _serving(self) -> bool:
        self.check()
        try:
            self.api = Api(self.port, self._own_token, self.ca)
            self.api.raw("GET", "/readyz")
            for namespace in ("default", "kube-system", "kube-public", "kube-node-lease"):
                self.api.get(f"/api/v1/namespaces/{namespace}")
            self.api.get("/api/v1/namespaces/default/services/kubernetes")
        except (OSError, ApiError):
            return False
        return True

    def _write(self, name: str, content: Obj) -> Path:
        (self.dir / name).write_text(json.dumps(content))
        return self.dir / name

    def _spawn(self, program: str, *flags: str, name: str = "") -> None:
        # Fewer garbage collections save CPU. etcd 3.4 needs leave to run on Arm.
        environment = os.environ | {"GOGC": "300", "ETCD_UNSUPPORTED_ARCH": "arm64"}
        with (self.dir / f"{name or program}.log").open("wb") as log:
            self._children[name or program] = subprocess.Popen(
                [tool(program), *flags],
                stdin=subprocess.DEVNULL,
                stdout=log,
                stderr=log,
                cwd=self.dir,
                env=environment,
                process_group=self.process_group,
            )
