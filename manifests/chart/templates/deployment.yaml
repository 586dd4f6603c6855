{{- if eq .Values.kind "Deployment" }}
{{- $args := list "watch" (printf "--interval=%s" .Values.deployment.interval) "--listen=:8080" }}
{{- if .Values.dryRun }}
{{- $args = append $args "--dry-run" }}
{{- end }}
apiVersion: apps/v1
kind: Deployment
metadata:
  {{- include "rebalancer.objectMetadata" . | nindent 2 }}
spec:
  replicas: {{ .Values.deployment.replicas }}
  selector:
    matchLabels:
      {{- include "rebalancer.selectorLabels" . | nindent 6 }}
      app.kubernetes.io/component: watch
  template:
    {{- include "rebalancer.pod" (dict "root" . "component" "watch" "args" (concat $args .Values.extraArgs)) | nindent 4 }}
---
apiVersion: v1
kind: Service
metadata:
  {{- include "rebalancer.objectMetadata" . | nindent 2 }}
spec:
  clusterIP: None
  selector:
    {{- include "rebalancer.selectorLabels" . | nindent 4 }}
    app.kubernetes.io/component: watch
  ports:
    - {name: metrics, port: 8080, targetPort: metrics}
{{- end }}
