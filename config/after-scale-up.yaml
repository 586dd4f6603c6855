# Spread the load onto nodes that have just been added, even in a pool that could shrink.
#   rebalancer run --policy config/after-scale-up.yaml
apiVersion: rebalancer/v1
kind: Policy
pools:
  mode: spread
goals:
  consolidate:
    enabled: false
  balance:
    start: 5  # act on a smaller difference than the usual 10 points
    stop: 3
