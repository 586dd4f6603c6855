"""Seeded random clusters and pods that use every default filter and score of kube-scheduler."""

import random
from collections.abc import Sequence
from typing import Any

from testbed.api import Obj
from testbed.shapes import GPU, HOST, POOL, ZONE, clone, owner_reference, pod_template
from testbed.world import World

_APPS = ("web", "api", "cache", "db", "queue", "batch")
_NAMESPACES = {"apps": {"team": "a"}, "shop": {"team": "a"}, "other": {}}
_ZONES = ("a", "b", "c", "d")
_RACK, _FPGA, _DRIVER = "example.com/rack", "example.com/fpga", "disk.csi.example"
_IMAGES = {f"registry.example/big-{n}:{tag}": n * 170 * 2**20 for n, tag in enumerate("12345", 1)}
_IMAGES["registry.example/untagged:latest"] = 900 * 2**20
_NODE_LABELS = {"disk": ("ssd", "hdd"), "size": ("2", "8", "32", "big"), _RACK: tuple("pqrstu")}
_TAINTS = [
    {"key": key, "value": value, "effect": effect}
    for key, value, effect in (
        ("dedicated", "db", "NoSchedule"),
        ("dedicated", "batch", "NoExecute"),
        ("spot", "true", "PreferNoSchedule"),
        ("leaving", "", "PreferNoSchedule"),
        ("slow", "yes", "PreferNoSchedule"),
    )
]


class RandomCluster:
    """`world` holds the cluster, and `newcomer` makes up pods to schedule onto it."""

    def __init__(self, seed: int) -> None:
        self._rng = random.Random(seed)
        self.world = World()
        for namespace, labels in _NAMESPACES.items():
            self.world.namespace(namespace, labels=labels)
        # Under 100 nodes the scheduler scores them all, so its choice can be checked exactly.
        self._nodes = [f"node-{n}" for n in range(self._pick((3, 6, 12, 20, 35, 60, 99)))]
        for name in self._nodes:
            self._add_node(name)
        self._claims = [self._add_volume(f"claim-{n}") for n in range(14)]
        self._owners = {(ns, app): self._add_owner(ns, app) for ns in _NAMESPACES for app in _APPS}
        for number in range(min(150, len(self._nodes) * self._pick((1, 2, 4)))):
            self._add_resident(f"resident-{number}")

    def newcomer(self, name: str) -> Obj:
        namespace, owner, template = self._identity(rules=0.3)
        meta = template["metadata"] | {"name": name, "namespace": namespace}
        meta |= {"ownerReferences": [owner_reference(owner)]} if owner else {}
        spec = template["spec"]
        if self._chance(0.15):
            key = self._pick(("disk", POOL))
            spec["nodeSelector"] = {key: self._pick(self._values(key))}
        if self._chance(0.35):
            spec.setdefault("affinity", {})["nodeAffinity"] = self._node_affinity()
        if self._chance(0.5):
            spec["tolerations"] = [self._toleration() for _ in self._few(3)]
        if self._chance(0.35):
            keys = self._rng.sample((HOST, ZONE, _RACK), self._pick((1, 1, 2)))
            spec["topologySpreadConstraints"] = [self._spread(key, meta["labels"]) for key in keys]
        return {"apiVersion": "v1", "kind": "Pod", "metadata": meta, "spec": spec}

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _pick(self, options: Sequence[Any]) -> Any:
        return self._rng.choice(options)

    def _few(self, most: int) -> range:
        return range(self._rng.randint(1, most))

    def _values(self, key: str) -> Sequence[str]:
        return {**_NODE_LABELS, ZONE: _ZONES, POOL: ("one", "two"), HOST: self._nodes}[key]

    def _add_node(self, name: str) -> None:
        extra = {_FPGA: "2"} if self._chance(0.2) else {}
        extra |= {"hugepages-2Mi": "1Gi"} if self._chance(0.3) else {}
        node = self.world.node(
            name,
            cpu=self._pick((1.93, 3.92, 4, 8, 15.89)),
            memory=self._pick(("6031572Ki", "13Gi", "16Gi", "29Gi", "64Gi")),
            gpu=self._pick((0, 0, 0, 1, 4)),
            pods=self._pick((4, 110, 110, 110, 110)),
            pool=self._pick(self._values(POOL)),
            zone=self._pick(_ZONES) if self._chance(0.85) else None,
            labels={k: self._pick(v) for k, v in _NODE_LABELS.items() if self._chance(0.8)},
            taints=[taint for taint in _TAINTS if self._chance(0.12)],
            cordoned=self._chance(0.08),
            allocatable=extra,
        )
        if self._chance(0.04):
            del node["metadata"]["labels"][HOST]
        if self._chance(0.1):
            node["metadata"]["labels"]["topology.kubernetes.io/region"] = "north"
        node["status"]["images"] = [
            {"names": [image], "sizeBytes": size}
            for image, size in _IMAGES.items()
            if self._chance(0.4)
        ]
        if self._chance(0.8):
            self.world.csi_node(name, self._pick((None, 0, 1, 2, 25)), _DRIVER)

    def _add_volume(self, claim: str) -> str:
        zones = "__".join(self._rng.sample(_ZONES, self._pick((1, 2))))
        place = self._pick(
            (
                {},
                {},
                {"zone": self._pick(_ZONES)},
                {"local_to": self._pick(self._nodes)},
                {"labels": {ZONE: zones}},
                {"labels": {"failure-domain.beta.kubernetes.io/zone": zones}},
            )
        )
        access = self._pick(("ReadWriteOnce", "ReadWriteMany", "ReadWriteMany", "ReadWriteOncePod"))
        self.world.volume(claim, access=access, driver=_DRIVER, **place)
        return claim

    def _add_owner(self, namespace: str, app: str) -> Obj | None:
        if self._chance(0.4):
            selector = self._pick(({"app": app}, {"app": app, "track": "stable"}))
            self.world.service(app, selector, namespace=namespace)
        build = self._pick((self.world.replicaset, self.world.statefulset, self.world.job, None))
        return build and build(app, namespace=namespace)

    def _add_resident(self, name: str) -> None:
        namespace, owner, template = self._identity(rules=0.12, stored=True)
        self.world.pod(
            name,
            self._pick(self._nodes),
            namespace=namespace,
            owner=owner,
            labels=template["metadata"]["labels"],
            terminating=self._chance(0.12),
            phase=self._pick(("Succeeded", "Failed")) if self._chance(0.05) else None,
            **template["spec"],
        )

    def _identity(self, rules: float, stored: bool = False) -> tuple[str, Obj | None, Obj]:
        """What residents and newcomers have in common. `rules` is how often they have affinity."""
        namespace, app = self._pick(("apps", "apps", *_NAMESPACES)), self._pick(_APPS)
        labels = {"track": self._pick(("stable", "canary"))} if self._chance(0.7) else {}
        spec: Obj = {"containers": [self._container(f"c{n}") for n in self._few(2)]}
        if self._chance(0.25):
            spec["initContainers"] = [
                self._container(f"i{n}") | self._pick(({}, {"restartPolicy": "Always"}))
                for n in self._few(3)
            ]
        if stored and self._chance(0.1):
            spec["overhead"] = {"cpu": "120m", "memory": "90Mi"}
        affinity = {
            kind: self._pod_affinity(required, stored)
            for kind, required in (("podAffinity", 0.3), ("podAntiAffinity", 0.45))
            if self._chance(rules)
        }
        spec |= {"affinity": affinity} if affinity else {}
        claims = []
        if namespace == "apps" and self._chance(0.3):
            claims = self._rng.sample([*self._claims, "missing"], self._pick((1, 1, 2)))
        if self._chance(0.06):
            disk = {"targetPortal": "portal.example:3260", "iqn": "iqn.2020-01.example:disk"}
            disk |= {"lun": 0, "readOnly": self._chance(0.5)}
            spec["volumes"] = [{"name": "inline", "iscsi": disk}]
        ports = {8000 + self._rng.randrange(3) for _ in self._few(2)} if self._chance(0.15) else ()
        for port in sorted(ports):
            host = self._pick(spec["containers"] + spec.get("initContainers", []))
            entry = {"containerPort": port, "hostPort": port}
            entry |= self._pick(({}, {}, {"protocol": "UDP"}))
            entry |= self._pick(({}, {"hostIP": "0.0.0.0"}, {"hostIP": f"192.0.2.{port % 2 + 1}"}))
            host.setdefault("ports", []).append(entry)
        owner = self._owners[namespace, app] if self._chance(0.8) else None
        return namespace, owner, pod_template(app, labels=labels, claims=claims, **spec)

    def _container(self, name: str) -> Obj:
        requests, limits = {}, {}
        if self._chance(0.8):
            requests["cpu"] = self._pick(("0", "10m", "100m", "137m", "250m", "0.5", "1100m"))
        if self._chance(0.8):
            requests["memory"] = self._pick(("0", "64Mi", "200M", "512Mi", "1.5Gi", "3Gi"))
        if self._chance(0.02):
            requests["cpu"] = self._pick(("3", "7", "40"))
        if self._chance(0.05):
            requests["ephemeral-storage"] = self._pick(("1Gi", "60Gi"))
        if self._chance(0.05):
            limits[self._pick((GPU, _FPGA))] = "1"
        if "cpu" in requests and self._chance(0.03):
            limits["hugepages-2Mi"] = "600Mi"
        image = self._pick((*_IMAGES, "registry.example/untagged", *["registry.example/new:1"] * 6))
        resources = {"requests": requests | limits, "limits": limits}
        return {"name": name, "image": image, "resources": resources}

    def _node_term(self) -> Obj:
        if self._chance(0.1):
            operator, name = self._pick(("In", "NotIn")), self._pick(self._nodes)
            return {
                "matchFields": [{"key": "metadata.name", "operator": operator, "values": [name]}]
            }
        rules = []
        for _ in self._few(2):
            key = self._pick((*_NODE_LABELS, ZONE))
            rule = {"key": key, "operator": self._pick(("In", "NotIn", "Exists", "DoesNotExist"))}
            if key == "size":
                rule |= {"operator": self._pick(("Gt", "Lt")), "values": [self._pick(("4", "8"))]}
            elif rule["operator"].endswith("In"):
                rule["values"] = self._rng.sample(self._values(key), self._pick((1, 2)))
            rules.append(rule)
        return {"matchExpressions": rules} if self._chance(0.97) else {}

    def _node_affinity(self) -> Obj:
        rules: Obj = {}
        if self._chance(0.5):
            terms = [self._node_term() for _ in self._few(3)]
            rules["requiredDuringSchedulingIgnoredDuringExecution"] = {"nodeSelectorTerms": terms}
        if self._chance(0.7):
            rules["preferredDuringSchedulingIgnoredDuringExecution"] = [
                {"weight": self._rng.randint(1, 100), "preference": self._node_term()}
                for _ in self._few(3)
            ]
        return rules

    def _toleration(self) -> Obj:
        cordon = {"key": "node.kubernetes.io/unschedulable", "value": "", "effect": "NoSchedule"}
        taint = self._pick((*_TAINTS, cordon))
        key, effect = {"key": taint["key"]}, {"effect": taint["effect"]}
        exists = {"operator": "Exists"}
        forms = (taint, key | {"value": taint["value"]}, key | exists, key | effect | exists)
        return clone(
            self._pick((*forms, *forms, key | {"value": "other"}, effect | exists, exists))
        )

    def _pod_selector(self, app: str | None = None) -> Obj:
        """The `labelSelector` field, which is now and then absent or empty."""
        if self._chance(0.06):
            return self._pick(({}, {"labelSelector": {}}))
        if self._chance(0.7):
            return {"labelSelector": {"matchLabels": {"app": app or self._pick(_APPS)}}}
        operator, apps = self._pick(("In", "In", "NotIn")), self._rng.sample(_APPS, 3)
        rule = {"key": "app", "operator": operator, "values": apps}
        return {"labelSelector": {"matchExpressions": [rule]}}

    def _pod_term(self, stored: bool) -> Obj:
        term = {"topologyKey": self._pick((HOST, HOST, ZONE, _RACK)), **self._pod_selector()}
        if self._chance(0.2):
            term["namespaces"] = self._rng.sample(list(_NAMESPACES), self._pick((1, 2)))
        if self._chance(0.2):
            term["namespaceSelector"] = self._pick(({}, {"matchLabels": {"team": "a"}}))
        if not stored and "labelSelector" in term and self._chance(0.15):
            term[self._pick(("matchLabelKeys", "mismatchLabelKeys"))] = ["track"]
        return term

    def _pod_affinity(self, required: float, stored: bool) -> Obj:
        if self._chance(required):
            terms = [self._pod_term(stored) for _ in range(self._pick((1, 1, 1, 2)))]
            return {"requiredDuringSchedulingIgnoredDuringExecution": terms}
        terms = [
            {"weight": self._rng.randint(1, 100), "podAffinityTerm": self._pod_term(stored)}
            for _ in self._few(2)
        ]
        return {"preferredDuringSchedulingIgnoredDuringExecution": terms}

    def _spread(self, key: str, labels: dict[str, str]) -> Obj:
        hard = self._chance(0.5)
        rule = {"topologyKey": key, "maxSkew": self._pick((1, 1, 2, 4))}
        rule["whenUnsatisfiable"] = "DoNotSchedule" if hard else "ScheduleAnyway"
        rule |= self._pod_selector(labels["app"] if self._chance(0.8) else None)
        if hard and self._chance(0.2):
            rule["minDomains"] = self._pick((2, 5))
        for policy in ("nodeAffinityPolicy", "nodeTaintsPolicy"):
            if self._chance(0.35):
                rule[policy] = self._pick(("Honor", "Ignore"))
        if "labelSelector" in rule and self._chance(0.25):
            rule["matchLabelKeys"] = ["track"]
        return rule
