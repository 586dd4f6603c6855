# Free underused nodes, so that the cluster autoscaler removes them.
#   rebalancer plan --policy config/scale-down.yaml
apiVersion: rebalancer/v1
kind: Policy
goals:
  consolidate:
    ceiling: 80  # leave a fifth of the kept nodes free for the next peak
  balance:
    enabled: false
# Where the autoscaler publishes no status, say which pools it may shrink, and how far:
# pools:
#   settings:
#     - {name: general, minNodes: 3, price: 0.19}
