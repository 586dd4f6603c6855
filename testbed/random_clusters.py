"""Seeded random clusters and pods that use every default filter and score of kube-scheduler."""

from testbed.api import Obj
from testbed.random_rules import (
    APPS,
    DRIVER,
    FPGA,
    IMAGES,
    NAMESPACES,
    NODE_LABELS,
    RACK,
    TAINTS,
    ZONES,
    RandomRules,
)
from testbed.shapes import HOST, POOL, ZONE, condition, owner_reference, pod_template
from testbed.world import World

_REGION = "topology.kubernetes.io/region"
_BETA_ZONE = "failure-domain.beta.kubernetes.io/zone"
_OVERHEAD = {"cpu": "120m", "memory": "90Mi"}


class RandomCluster(RandomRules):
    """`world` holds the cluster, and `newcomer` makes up pods to schedule onto it."""

    def __init__(self, seed: int, version: tuple[int, int], nodes: int | None = None) -> None:
        self._version = version
        super().__init__(seed, nodes)
        self.world = World()
        for namespace, labels in NAMESPACES.items():
            self.world.namespace(namespace, labels=labels)
        for name in self._nodes:
            self._add_node(name)
        self._claims = [self._add_volume(f"claim-{n}") for n in range(14)]
        self._owners = {(ns, app): self._add_owner(ns, app) for ns in NAMESPACES for app in APPS}
        for number in range(min(150, len(self._nodes) * self._pick((1, 2, 4)))):
            self._add_resident(f"resident-{number}")
        self._nominees = self._pick((0, 0, 3))
        for number in range(self._nominees):
            self._add_nominee(f"nominee-{number}")
        runtime = {"handler": "sandboxed", "overhead": {"podFixed": _OVERHEAD}}
        self.world.make("node.k8s.io/v1", "RuntimeClass", "sandboxed", **runtime)

    def newcomer(self, name: str) -> Obj:
        namespace, owner, template = self._identity(rules=0.3)
        meta = template["metadata"] | {"name": name, "namespace": namespace}
        meta |= {"ownerReferences": [owner_reference(owner)]} if owner else {}
        spec = template["spec"]
        if self._chance(0.1):
            spec["runtimeClassName"] = "sandboxed"
        if self._chance(0.15):
            key = self._pick(("disk", POOL))
            spec["nodeSelector"] = {key: self._pick(self._values(key))}
        if self._chance(0.35):
            spec.setdefault("affinity", {})["nodeAffinity"] = self._node_affinity()
        if self._chance(0.5):
            spec["tolerations"] = [self._toleration() for _ in self._few(3)]
        if self._chance(0.35):
            keys = self._rng.sample((HOST, ZONE, RACK), self._pick((1, 1, 2)))
            rules = [self._spread(key, meta["labels"]) for key in (*keys, keys[0])]
            if self._nominees:  # an empty selector counts only nominees: the model leaves that out
                rules = [rule for rule in rules if rule.get("labelSelector") != {}]
            distinct = {(rule["topologyKey"], rule["whenUnsatisfiable"]): rule for rule in rules}
            spec["topologySpreadConstraints"] = list(distinct.values())
        return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}

    def _add_node(self, name: str) -> None:
        extra = {FPGA: "2"} if self._chance(0.2) else {}
        extra |= {"hugepages-2Mi": "1Gi"} if self._chance(0.3) else {}
        node = self.world.node(
            name,
            cpu=self._pick((1.93, 3.92, 4, 8, 15.89)),
            memory=self._pick(("6031572Ki", "13Gi", "16Gi", "29Gi", "64Gi")),
            gpu=self._pick((0, 0, 0, 1, 4)),
            pods=self._pick((4, 110, 110, 110, 110)),
            pool=self._pick(self._values(POOL)),
            zone=self._pick(ZONES) if self._chance(0.85) else None,
            labels={k: self._pick(v) for k, v in NODE_LABELS.items() if self._chance(0.8)},
            taints=[taint for taint in TAINTS if self._chance(0.12)],
            cordoned=self._chance(0.08),
            allocatable=extra,
        )
        if zone := node["metadata"]["labels"].get(ZONE):
            node["metadata"]["labels"][f"topology.{DRIVER}/zone"] = zone
        if self._chance(0.04):
            del node["metadata"]["labels"][HOST]
        if self._chance(0.1):
            node["metadata"]["labels"][_REGION] = self._pick(("north", "south"))
        if self._chance(0.1):
            node["metadata"]["labels"][_BETA_ZONE] = self._pick(ZONES)
        node["status"]["images"] = [
            {"names": [image], "sizeBytes": size}
            for image, size in IMAGES.items()
            if self._chance(0.4)
        ]
        if self._chance(0.8):
            csi_node = self.world.csi_node(name, self._pick((None, 0, 1, 2, 25)), DRIVER)
            migrated = {"storage.alpha.kubernetes.io/migrated-plugins": "kubernetes.io/aws-ebs"}
            csi_node["metadata"]["annotations"] = migrated

    def _add_volume(self, claim: str) -> str:
        zones = "__".join(self._rng.sample(ZONES, self._pick((1, 2))))
        place = self._pick(
            (
                {},
                {},
                {"zone": self._pick(ZONES)},
                {"local_to": self._pick(self._nodes)},
                {"labels": {ZONE: zones}},
                {"labels": {_BETA_ZONE: zones}},
                {"labels": {ZONE: zones, _REGION: "north"}},
            )
        )
        access = self._pick(("ReadWriteOnce", "ReadWriteMany", "ReadWriteMany", "ReadWriteOncePod"))
        volume, pvc = self.world.volume(claim, access=access, driver=DRIVER, **place)
        if place.keys() <= {"zone"} and self._chance(0.25):
            del volume["spec"]["csi"]
            volume["spec"]["awsElasticBlockStore"] = {"volumeID": f"vol-{claim}"}
        elif "csi" in volume["spec"] and self._version >= (1, 32) and self._chance(0.4):
            source = {"persistentVolumeName": volume["metadata"]["name"]}
            spec = {"attacher": DRIVER, "nodeName": self._pick(self._nodes), "source": source}
            self.world.make("storage.k8s.io/v1", "VolumeAttachment", claim, spec=spec)
        if self._chance(0.08):
            pvc["metadata"]["deletionTimestamp"] = self.world.ago("1m")
            pvc["metadata"]["finalizers"] = ["kubernetes.io/pvc-protection"]
        elif self._chance(0.04):
            pvc["status"]["phase"] = "Lost"
        return claim

    def _add_owner(self, namespace: str, app: str) -> Obj | None:
        if self._chance(0.4):
            selector = self._pick(({"app": app}, {"app": app, "track": "stable"}))
            self.world.service(app, selector, namespace=namespace)
        if self._chance(0.15):
            spec = {"replicas": 0, "selector": {"app": app}, "template": pod_template(app)}
            return self.world.make("v1", "ReplicationController", app, namespace, spec=spec)
        build = self._pick((self.world.replicaset, self.world.statefulset, self.world.job, None))
        return build and build(app, namespace=namespace)

    def _add_resident(self, name: str) -> None:
        namespace, owner, template = self._identity(rules=0.12, stored=True)
        pod = self.world.pod(
            name,
            self._pick(self._nodes),
            namespace=namespace,
            owner=owner,
            labels=template["metadata"]["labels"],
            terminating=self._chance(0.12),
            phase=self._pick(("Succeeded", "Failed")) if self._chance(0.05) else None,
            **template["spec"],
        )
        if self._chance(0.08):
            self._give_ephemeral_volume(pod)
        if self._version >= (1, 33) and self._chance(0.15):
            self._start_resize(pod)

    def _give_ephemeral_volume(self, pod: Obj) -> None:
        meta = pod["metadata"]
        claim = f"{meta['name']}-scratch"
        _, pvc = self.world.volume(claim, namespace=meta["namespace"], driver=DRIVER)
        pvc["metadata"]["ownerReferences"] = [owner_reference(pod)]
        source = {"volumeClaimTemplate": {"spec": pvc["spec"]}}
        pod["spec"].setdefault("volumes", []).append({"name": "scratch", "ephemeral": source})

    def _start_resize(self, pod: Obj) -> None:
        statuses = pod["status"]["containerStatuses"]
        for container, status in zip(pod["spec"]["containers"], statuses, strict=True):
            asked = container["resources"]["requests"]
            had = asked | ({"cpu": self._pick(("50m", "900m"))} if "cpu" in asked else {})
            status |= {"resources": {"requests": had}}
            status["allocatedResources"] = self._pick((had, asked))
        if self._chance(0.4):
            stuck = {"type": "PodResizePending", "reason": self._pick(("Infeasible", "Deferred"))}
            pod["status"]["conditions"].append(condition(pod, "Ready") | stuck)

    def _add_nominee(self, name: str) -> None:
        """A pod that preemption has promised a node, and that waits for ever for its claim."""
        namespace, _, template = self._identity(rules=0.6, stored=True)
        spec = template["spec"] | {"preemptionPolicy": "Never", "priority": self._pick((-1, 0, 1))}
        labels = template["metadata"]["labels"]
        pod = self.world.pod(name, namespace=namespace, labels=labels, claims=["missing"], **spec)
        pod["status"]["nominatedNodeName"] = self._pick(self._nodes)

    def _identity(self, rules: float, stored: bool = False) -> tuple[str, Obj | None, Obj]:
        """What residents and newcomers have in common. `rules` is how often they have affinity."""
        namespace, app = self._pick(("apps", "apps", *NAMESPACES)), self._pick(APPS)
        labels = {"track": self._pick(("stable", "canary"))} if self._chance(0.7) else {}
        spec: Obj = {"containers": [self._container(f"c{n}") for n in self._few(2)]}
        if self._chance(0.25):
            # Older schedulers undercount a sidecar's load, which the model does not copy.
            sidecar = {"restartPolicy": "Always"} if self._version >= (1, 32) else {}
            spec["initContainers"] = [
                self._container(f"i{n}") | self._pick(({}, sidecar)) for n in self._few(3)
            ]
        if stored and self._chance(0.1):
            spec["overhead"] = _OVERHEAD
        if self._version >= (1, 34) and self._chance(0.08):
            self._share_resources(spec)
        affinity = {
            kind: self._pod_affinity(required, stored)
            for kind, required in (("podAffinity", 0.3), ("podAntiAffinity", 0.45))
            if self._chance(rules)
        }
        spec |= {"affinity": affinity} if affinity else {}
        claims = []
        if namespace == "apps" and self._chance(0.3):
            claims = self._rng.sample([*self._claims, "missing"], self._pick((1, 1, 2)))
        ports = {8000 + self._rng.randrange(3) for _ in self._few(2)} if self._chance(0.15) else ()
        # Older schedulers overlook a sidecar's host port. The model counts it, since it does clash.
        inits = spec.get("initContainers", []) if self._version >= (1, 34) else []
        for port in sorted(ports):
            host = self._pick(spec["containers"] + inits)
            entry = {"containerPort": port, "hostPort": port}
            entry |= self._pick(({}, {}, {"protocol": "UDP"}))
            entry |= self._pick(
                ({}, {"hostIP": "0.0.0.0"}, {"hostIP": f"192.0.2.{self._pick((1, 2))}"})
            )
            host.setdefault("ports", []).append(entry)
        owner = self._owners[namespace, app] if self._chance(0.8) else None
        return namespace, owner, pod_template(app, labels=labels, claims=claims, **spec)

    def _share_resources(self, spec: Obj) -> None:
        """Moves CPU, memory or both from the containers to the pod as a whole."""
        cpu, memory = {"cpu": "700m"}, {"memory": "1Gi"}
        spec["resources"] = {"requests": (shared := self._pick((cpu, memory, cpu | memory)))}
        for container in spec["containers"] + spec.get("initContainers", []):
            for side in container["resources"].values():
                for resource in (*shared, "hugepages-2Mi"):
                    side.pop(resource, None)
