"""Admission policies such as a platform team puts in place."""

ADMISSION = "/apis/admissionregistration.k8s.io/v1/validatingadmission"


def deny(cluster, resource, expression, probe):
    """An admission policy on creating that resource, in force on return."""
    rule = {"apiGroups": [""], "apiVersions": ["v1"], "operations": ["CREATE"]}
    denial = {"expression": expression, "message": "the platform says no", "reason": "Forbidden"}
    rules = {"resourceRules": [rule | {"resources": [resource]}]}
    specs = {
        "policies": {"matchConstraints": rules, "validations": [denial]},
        "policybindings": {"policyName": "deny", "validationActions": ["Deny"]},
    }
    for kind, spec in specs.items():
        cluster.api.call("POST", ADMISSION + kind, {"metadata": {"name": "deny"}, "spec": spec})
    cluster.wait_for(
        lambda: "says no" in cluster.kubectl(*probe, "--dry-run=server", check=False).stderr
    )
