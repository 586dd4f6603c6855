# Made from manifests/chart by manifests/generate.py. Change it in an overlay.
apiVersion: kustomize.config.k8s.io/v1alpha1
kind: Component
resources:
- resources.yaml
