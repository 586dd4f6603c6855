{{- if .Values.monitoring.serviceMonitor }}
{{- if ne .Values.kind "Deployment" }}
{{- fail "monitoring.serviceMonitor needs kind=Deployment; for a CronJob or a Job, set job.pushgateway" }}
{{- end }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata:
  {{- include "rebalancer.monitoringMetadata" (dict "root" .) | nindent 2 }}
spec:
  selector:
    matchLabels:
      {{- include "rebalancer.selectorLabels" . | nindent 6 }}
  endpoints:
    - port: metrics
{{- end }}
{{- if .Values.monitoring.prometheusRule }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata:
  {{- include "rebalancer.monitoringMetadata" (dict "root" .) | nindent 2 }}
spec:
  {{- .Files.Get "files/alerts.yaml" | nindent 2 }}
{{- end }}
{{- if .Values.monitoring.dashboard }}
---
apiVersion: v1
kind: ConfigMap
metadata:
  {{- include "rebalancer.monitoringMetadata" (dict "root" . "labels" (dict "grafana_dashboard" "1")) | nindent 2 }}
data:
  rebalancer.json: |
    {{- .Files.Get "files/dashboard.json" | nindent 4 }}
{{- end }}
