{{- /* Only a one-off dry run does without a watch cache. */}}
{{- $verbs := and .Values.dryRun (ne .Values.kind "Deployment") | ternary "[list]" "[list, watch]" }}
apiVersion: v1
kind: ServiceAccount
metadata:
  {{- include "rebalancer.metadata" . | nindent 2 }}
---
# All that `plan`, `audit`, `explain`, `history` and `snapshot` need. It can be bound to people too.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: {{ include "rebalancer.name" . }}-read
  labels:
    {{- include "rebalancer.labels" . | nindent 4 }}
rules:
  - apiGroups: [""]
    resources:
      - limitranges
      - namespaces
      - nodes
      - persistentvolumeclaims
      - persistentvolumes
      - pods
      - replicationcontrollers
      - resourcequotas
      - services
    verbs: {{ $verbs }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [cluster-autoscaler-status, rebalancer-memory, rebalancer-pause]
    verbs: {{ $verbs }}
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [rebalancer-history]
    verbs: [list]
  - apiGroups: [apps]
    resources: [daemonsets, deployments, replicasets, statefulsets]
    verbs: {{ $verbs }}
  - apiGroups: [autoscaling]
    resources: [horizontalpodautoscalers]
    verbs: {{ $verbs }}
  - apiGroups: [policy]
    resources: [poddisruptionbudgets]
    verbs: {{ $verbs }}
  - apiGroups: [scheduling.k8s.io]
    resources: [priorityclasses]
    verbs: {{ $verbs }}
  - apiGroups: [storage.k8s.io]
    resources: [csinodes, storageclasses, volumeattachments]
    verbs: {{ $verbs }}
  # These tell an autoscaler's status from one that a tenant has written.
  - apiGroups: [rbac.authorization.k8s.io]
    resources: [clusterrolebindings]
    verbs: {{ $verbs }}
  - apiGroups: [config.openshift.io]
    resources: [schedulers]
    verbs: {{ $verbs }}
  - apiGroups: [argoproj.io]
    resources: [rollouts]
    verbs: {{ $verbs }}
  - apiGroups: [karpenter.sh]
    resources: [nodeclaims, nodepools]
    verbs: {{ $verbs }}
  - apiGroups: [rebalancer.internal]
    resources: [pinsets]
    resourceNames: [rebalancer-pins]
    verbs: {{ $verbs }}
  - apiGroups: [metrics.k8s.io]
    resources: [nodes, pods]
    verbs: [list]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: {{ include "rebalancer.name" . }}-read
  labels:
    {{- include "rebalancer.labels" . | nindent 4 }}
roleRef:
  apiGroup: rbac.authorization.k8s.io
  kind: ClusterRole
  name: {{ include "rebalancer.name" . }}-read
subjects:
  - kind: ServiceAccount
    name: {{ include "rebalancer.name" . }}
    namespace: {{ .Release.Namespace | quote }}
