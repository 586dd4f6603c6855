# AKS: keep applications off the system pool, and bring the system pods back onto it.
# Add the namespaces of any other add-ons that you run there.
apiVersion: rebalancer/v1
kind: Policy
pools:
  rules:
    - nodes: kubernetes.azure.com/mode=system
      only: [kube-system, gatekeeper-system, calico-system, tigera-operator, app-routing-system]
      homeOf: [kube-system]
