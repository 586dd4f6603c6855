{{- define "rebalancer.name" -}}
{{- $chart := .Values.nameOverride | default "rebalancer" -}}
{{- $name := ternary .Release.Name (printf "%s-%s" .Release.Name $chart) (contains $chart .Release.Name) -}}
{{- .Values.fullnameOverride | default $name | trunc 44 | trimSuffix "-" -}}
{{- end }}

{{/* The rebalancer knows its own pods by this name label, so no value changes it. */}}
{{- define "rebalancer.selectorLabels" -}}
app.kubernetes.io/name: rebalancer
app.kubernetes.io/instance: {{ .Release.Name | quote }}
{{- end }}

{{- define "rebalancer.labels" -}}
{{- merge (include "rebalancer.selectorLabels" . | fromYaml) (.Values.commonLabels | default dict) | toYaml -}}
{{- end }}

{{- define "rebalancer.objectMetadata" -}}
name: {{ include "rebalancer.name" . }}
namespace: {{ .Release.Namespace | quote }}
labels:
  {{- include "rebalancer.labels" . | nindent 2 }}
{{- end }}

{{/* The metadata of the service account. */}}
{{- define "rebalancer.metadata" -}}
{{ include "rebalancer.objectMetadata" . }}
{{- with (.Values.serviceAccount).annotations }}
annotations:
  {{- toYaml . | nindent 2 }}
{{- end }}
{{- end }}

{{/* Takes root (the chart's context), and labels that the object needs. */}}
{{- define "rebalancer.monitoringMetadata" -}}
{{- $meta := include "rebalancer.objectMetadata" .root | fromYaml -}}
{{- $own := include "rebalancer.selectorLabels" .root | fromYaml -}}
{{- set $meta "labels" (merge $own .root.Values.monitoring.labels (.labels | default dict) $meta.labels) | toYaml -}}
{{- end }}

{{- define "rebalancer.user" -}}
system:serviceaccount:{{ .Release.Namespace }}:{{ include "rebalancer.name" . }}
{{- end }}
