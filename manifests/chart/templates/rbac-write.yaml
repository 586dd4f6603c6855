{{- /* A role and its binding. Takes root, suffix, rules and, for a Role, a quoted namespace. */}}
{{- define "rebalancer.grant" }}
{{- $kind := empty .namespace | ternary "ClusterRole" "Role" }}
{{- $name := printf "%s-%s" (include "rebalancer.name" .root) .suffix }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
  labels:
    {{- include "rebalancer.labels" .root | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: {{ $kind }}
  name: {{ $name }}
subjects:
  # The very name that the admission policy matches, so no renaming can part the two.
  - apiGroup: rbac.authorization.k8s.io
    kind: User
    name: {{ include "rebalancer.user" .root }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ $name }}
  {{- with .namespace }}
  namespace: {{ . }}
  {{- end }}
  labels:
    {{- include "rebalancer.labels" .root | nindent 4 }}
{{- end }}

{{- if not .Values.dryRun }}
{{- include "rebalancer.grant" (dict "root" . "suffix" "move") }}
rules:
  - apiGroups: [""]
    resources: [pods/eviction]
    verbs: [create]
  - apiGroups: [events.k8s.io]
    resources: [events]
    verbs: [create]
  # A StatefulSet says only in an Event that its new pod was refused.
  - apiGroups: [""]
    resources: [events]
    verbs: [list]
  - apiGroups: [""]
    resources: [pods]
    verbs: [get{{ if .Values.policy.methods.surge }}, patch{{ end }}]
  {{- if .Values.policy.methods.steer }}
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
  {{- end }}
{{- include "rebalancer.grant" (dict "root" . "suffix" "state" "namespace" (include "rebalancer.home" .)) }}
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames: [rebalancer]
    verbs: [get, update]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [rebalancer-history, rebalancer-memory]
    verbs: [patch]
{{- if (include "rebalancer.policy" . | fromYaml).methods.handOver }}
{{- include "rebalancer.grant" (dict "root" . "suffix" "hand-over" "namespace" "kube-system") }}
rules:
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: [create, delete]
{{- end }}
{{- end }}
