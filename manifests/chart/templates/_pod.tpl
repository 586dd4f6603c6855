{{/* A pod template. Takes root (the chart's context), component and args. */}}
{{- define "rebalancer.pod" -}}
{{- $values := .root.Values -}}
{{- $name := include "rebalancer.name" .root -}}
{{- $image := required "set image.repository: build the Dockerfile and push it to your registry" $values.image.repository -}}
metadata:
  labels:
    {{- $own := include "rebalancer.selectorLabels" .root | fromYaml }}
    {{- $_ := set $own "app.kubernetes.io/component" .component }}
    {{- /* A mesh sidecar would keep a Job from finishing. */}}
    {{- $noMesh := dict "sidecar.istio.io/inject" "false" "kuma.io/sidecar-injection" "disabled" }}
    {{- toYaml (merge $own $values.podLabels ($values.commonLabels | default dict) $noMesh) | nindent 4 }}
  annotations:
    {{- $noMesh = dict "linkerd.io/inject" "disabled" "consul.hashicorp.com/connect-inject" "false" }}
    {{- toYaml (merge dict $values.podAnnotations $noMesh) | nindent 4 }}
spec:
  serviceAccountName: {{ $name }}
  restartPolicy: {{ eq .component "watch" | ternary "Always" "Never" }}
  {{- /* Time to put back what a run has changed. */}}
  terminationGracePeriodSeconds: 60
  {{- /* A Service named rebalancer would set REBALANCER_* variables, which are our options. */}}
  enableServiceLinks: false
  securityContext:
    {{- /* The defaults stand here, because `helm upgrade --reuse-values` skips new ones in values.yaml. */}}
    {{- $context := dict "runAsNonRoot" true "seccompProfile" (dict "type" "RuntimeDefault") }}
    {{- toYaml (mergeOverwrite $context ($values.podSecurityContext | default dict)) | nindent 4 }}
  containers:
    - name: rebalancer
      {{- if $values.image.digest }}
      image: {{ printf "%s@%s" $image $values.image.digest | quote }}
      {{- else }}
      image: {{ printf "%s:%s" $image ($values.image.tag | default .root.Chart.AppVersion) | quote }}
      {{- end }}
      imagePullPolicy: {{ $values.image.pullPolicy }}
      args:
        {{- toYaml .args | nindent 8 }}
        - --policy=/etc/rebalancer/policy.yaml
      {{- with $values.extraEnv }}
      env:
        {{- toYaml . | nindent 8 }}
      {{- end }}
      {{- if eq .component "watch" }}
      ports:
        - {name: metrics, containerPort: 8080}
      readinessProbe:
        httpGet: {path: /readyz, port: metrics}
        periodSeconds: 5
        timeoutSeconds: 5
      livenessProbe:
        httpGet: {path: /healthz, port: metrics}
        periodSeconds: 20
        timeoutSeconds: 10
      {{- end }}
      resources:
        {{- toYaml $values.resources | nindent 8 }}
      securityContext:
        {{- $context = dict "allowPrivilegeEscalation" false "readOnlyRootFilesystem" true "capabilities" (dict "drop" (list "ALL")) }}
        {{- toYaml (mergeOverwrite $context ($values.securityContext | default dict)) | nindent 8 }}
      volumeMounts:
        - {name: policy, mountPath: /etc/rebalancer, readOnly: true}
        {{- with $values.extraVolumeMounts }}
        {{- toYaml . | nindent 8 }}
        {{- end }}
  volumes:
    - name: policy
      configMap: {name: {{ $name }}-policy}
    {{- with $values.extraVolumes }}
    {{- toYaml . | nindent 4 }}
    {{- end }}
  {{- range $key := list "imagePullSecrets" "priorityClassName" "nodeSelector" "tolerations" "affinity" }}
  {{- with get $values $key }}
  {{- toYaml (dict $key .) | nindent 2 }}
  {{- end }}
  {{- end }}
{{- end }}

{{/* The spec of a Job that makes one run. */}}
{{- define "rebalancer.jobSpec" -}}
{{- $args := list "run" (.Values.dryRun | ternary "--dry-run" "--yes") -}}
{{- with .Values.job.pushgateway }}
{{- $args = append $args (printf "--pushgateway=%s" .) }}
{{- end -}}
backoffLimit: 0
activeDeadlineSeconds: {{ int .Values.job.activeDeadlineSeconds }}
template:
  {{- include "rebalancer.pod" (dict "root" . "component" "run" "args" (concat $args .Values.extraArgs)) | nindent 2 }}
{{- end }}
