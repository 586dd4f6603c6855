# Replace old and crashing pods, and clear away failed ones. Protections and PDBs still hold.
apiVersion: rebalancer/v1
kind: Policy
protections:
  lift: [bare]  # failed pods that have no owner
goals:
  retire:
    rules:
      - olderThan: 7d
        states: [Running]
        scope:
          excludeNamespaces: [kube-system]
      - restarts: 100
        initContainers: true
      - states: [Failed]
        olderThan: 1h
        scope:
          excludeOwnerKinds: [Job]  # their logs say why the Job failed
limits:
  perHour: 30
