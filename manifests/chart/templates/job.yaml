{{- if eq .Values.kind "Job" }}
apiVersion: batch/v1
kind: Job
metadata:
  {{- /* A Job cannot be changed, so each upgrade makes a new one. */}}
  name: {{ include "rebalancer.name" . }}-{{ .Release.Revision }}
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rebalancer.labels" . | nindent 4 }}
spec:
  {{- include "rebalancer.jobSpec" . | nindent 2 }}
{{- end }}
