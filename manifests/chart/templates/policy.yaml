apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rebalancer.name" . }}-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rebalancer.labels" . | nindent 4 }}
data:
  policy.yaml: |
    {{- include "rebalancer.policy" . | nindent 4 }}
