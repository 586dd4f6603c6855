{{- if and .Values.cleanupHook (not .Values.dryRun) }}
# Helm removes the pause once the Job has ended, so the next install starts unpaused.
apiVersion: v1
kind: ConfigMap
metadata:
  name: rebalancer-pause
  namespace: {{ include "rebalancer.home" . }}
  labels:
    {{- include "rebalancer.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "0"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded,hook-failed
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ include "rebalancer.name" . }}-cleanup
  namespace: {{ .Release.Namespace | quote }}
  labels:
    {{- include "rebalancer.labels" . | nindent 4 }}
  annotations:
    helm.sh/hook: pre-delete
    helm.sh/hook-weight: "1"
    helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
spec:
  # It fails while a run still holds the Lease, and is tried again.
  backoffLimit: 6
  activeDeadlineSeconds: 280
  template:
    {{- include "rebalancer.pod" (dict "root" . "component" "cleanup" "args" (list "cleanup" "--yes")) | nindent 4 }}
{{- end }}
