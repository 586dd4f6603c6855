# GKE: gather the system pods on one pool, so that they keep no application node alive.
# Replace default-pool with the name of yours. Applications may still run there.
apiVersion: rebalancer/v1
kind: Policy
pools:
  rules:
    - nodes: cloud.google.com/gke-nodepool=default-pool
      homeOf: [kube-system, gmp-system, "gke-managed-*"]
