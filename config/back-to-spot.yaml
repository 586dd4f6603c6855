# Return pods to spot nodes once there is room there again, and do little else.
# Each workload says that it prefers them, with a preferred node affinity for your label:
#   GKE        cloud.google.com/gke-spot=true
#   AKS        kubernetes.azure.com/scalesetpriority=spot (and tolerate its taint)
#   EKS        eks.amazonaws.com/capacityType=SPOT
#   Karpenter  karpenter.sh/capacity-type=spot
apiVersion: rebalancer/v1
kind: Policy
protections:
  minAge: 30m  # capacity that has just been taken away is often taken again
goals:
  apart:
    enabled: false
  balance:
    enabled: false
limits:
  perHour: 60
