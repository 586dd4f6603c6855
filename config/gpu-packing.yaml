# Gather the pods that use GPUs on as few nodes as they need, so that whole GPU nodes come free.
# Running Jobs, such as training runs, stay where they are.
apiVersion: rebalancer/v1
kind: Policy
pools:
  mode: pack
goals:
  consolidate:
    resources: [nvidia.com/gpu]
    below: {nvidia.com/gpu: 50}
  preferences:
    enabled: false
  apart:
    enabled: false
  balance:
    enabled: false
