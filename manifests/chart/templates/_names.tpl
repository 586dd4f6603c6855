{{- define "rebalancer.name" -}}
{{- ternary .Release.Name (printf "%s-rebalancer" .Release.Name) (contains "rebalancer" .Release.Name) | trunc 44 | trimSuffix "-" -}}
{{- end }}

{{/* The rebalancer knows its own pods by this name label, and never moves them. */}}
{{- define "rebalancer.labels" -}}
app.kubernetes.io/name: rebalancer
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rebalancer.metadata" -}}
name: {{ include "rebalancer.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "rebalancer.labels" . | nindent 2 }}
{{- end }}

{{- define "rebalancer.monitoringMetadata" -}}
{{ include "rebalancer.metadata" . }}
  {{- with .Values.monitoring.labels }}
  {{- toYaml . | nindent 2 }}
  {{- end }}
{{- end }}

{{- define "rebalancer.user" -}}
system:serviceaccount:{{ .Release.Namespace }}:{{ include "rebalancer.name" . }}
{{- end }}

{{- define "rebalancer.home" -}}
{{- required "policy.stateNamespace must name a namespace" .Values.policy.stateNamespace | quote -}}
{{- end }}
