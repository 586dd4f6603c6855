"""Seeded random containers and scheduling rules, over a small shared vocabulary."""

import random
from collections.abc import Sequence
from typing import Any

from rebalancer.cluster.marks import TAINT_KEY
from testbed.api import Obj
from testbed.shapes import GPU, HOST, POOL, ZONE, clone

APPS = ("web", "api", "cache", "db", "queue", "batch")
NAMESPACES = {"apps": {"team": "a"}, "shop": {"team": "a"}, "other": {}}
ZONES = ("a", "b", "c", "d")
RACK, FPGA, DRIVER = "example.com/rack", "example.com/fpga", "ebs.csi.aws.com"
IMAGES = {f"registry.example/big-{n}:{tag}": n * 170 * 2**20 for n, tag in enumerate("12345", 1)}
IMAGES["registry.example/untagged:latest"] = 900 * 2**20
NODE_LABELS = {"disk": ("ssd", "hdd"), "size": ("2", "8", "32", "big"), RACK: (*"pqrst", "")}
TAINTS = [
    {"key": key, "value": value, "effect": effect}
    for key, value, effect in (
        ("dedicated", "db", "NoSchedule"),
        ("dedicated", "batch", "NoExecute"),
        ("spot", "true", "PreferNoSchedule"),
        ("leaving", "", "PreferNoSchedule"),
        (TAINT_KEY, "drain-4102444800", "PreferNoSchedule"),
        ("slow", "yes", "PreferNoSchedule"),
    )
]


class RandomRules:
    def __init__(self, seed: int, nodes: int | None) -> None:
        self._rng = random.Random(seed)
        # Under 100 nodes the scheduler scores them all, so its choice can be checked exactly.
        count = nodes or self._pick((3, 6, 12, 20, 35, 60, 99))
        self._nodes = [f"node-{n}" for n in range(count)]

    def _chance(self, probability: float) -> bool:
        return self._rng.random() < probability

    def _pick(self, options: Sequence[Any]) -> Any:
        return self._rng.choice(options)

    def _few(self, most: int) -> range:
        return range(self._rng.randint(1, most))

    def _values(self, key: str) -> Sequence[str]:
        return {**NODE_LABELS, ZONE: ZONES, POOL: ("one", "two"), HOST: self._nodes}[key]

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
            limits[self._pick((GPU, FPGA))] = "1"
        if "cpu" in requests and self._chance(0.03):
            limits["hugepages-2Mi"] = "600Mi"
        image = self._pick((*IMAGES, "registry.example/untagged", *["registry.example/new:1"] * 6))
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
            key = self._pick((*NODE_LABELS, ZONE))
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
        taint = self._pick((*(t for t in TAINTS if t["key"] != TAINT_KEY), cordon))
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
            return {"labelSelector": {"matchLabels": {"app": app or self._pick(APPS)}}}
        operator, apps = self._pick(("In", "In", "NotIn")), self._rng.sample(APPS, 3)
        rule = {"key": "app", "operator": operator, "values": apps}
        return {"labelSelector": {"matchExpressions": [rule]}}

    def _pod_term(self, stored: bool) -> Obj:
        term = {"topologyKey": self._pick((HOST, HOST, ZONE, RACK)), **self._pod_selector()}
        if self._chance(0.2):
            term["namespaces"] = self._rng.sample(list(NAMESPACES), self._pick((1, 2)))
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
