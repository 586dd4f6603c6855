{{- if not .Values.dryRun }}
{{- if semverCompare ">=1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- $name := include "rebalancer.name" . }}
# RBAC cannot limit a patch to some fields, or a create to one name. This does.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: {{ $name }}
  labels:
    {{- include "rebalancer.labels" . | nindent 4 }}
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes, pods, pods/status], operations: [UPDATE]}
      - {apiGroups: [""], apiVersions: [v1], resources: [configmaps], operations: [CREATE]}
      - apiGroups: [coordination.k8s.io]
        apiVersions: [v1]
        resources: [leases]
        operations: [CREATE]
      - apiGroups: [policy]
        apiVersions: [v1]
        resources: [poddisruptionbudgets]
        operations: [CREATE, UPDATE, DELETE]
      - apiGroups: [rebalancer.internal]
        apiVersions: [v1]
        resources: [pinsets]
        operations: [CREATE, UPDATE]
  matchConditions:
    - name: only-the-rebalancer
      expression: request.userInfo.username == '{{ include "rebalancer.user" . }}'
  {{- .Files.Get "files/confinement.yaml" | nindent 2 }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: {{ $name }}
  labels:
    {{- include "rebalancer.labels" . | nindent 4 }}
spec:
  policyName: {{ $name }}
  validationActions: [Deny]
{{- else if or .Values.policy.methods.surge .Values.policy.methods.steer .Values.policy.methods.handOver }}
{{- fail "surge, steer and handOver need a ValidatingAdmissionPolicy, so Kubernetes 1.30 or later: set each to false under policy.methods, or set dryRun" }}
{{- end }}
{{- end }}
