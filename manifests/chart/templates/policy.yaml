apiVersion: v1
kind: ConfigMap
metadata:
  name: {{ include "rebalancer.name" . }}-policy
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rebalancer.labels" . | nindent 4 }}
data:
  policy.yaml: |
    {{- /* A method that is left out gets no rights, so it must not default to on. */}}
    {{- $methods := dict }}
    {{- range list "surge" "steer" "handOver" }}
    {{- $_ := set $methods . (get $.Values.policy.methods . | default false) }}
    {{- end }}
    {{- toYaml (set (deepCopy .Values.policy) "methods" $methods) | nindent 4 }}
