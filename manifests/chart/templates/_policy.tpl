{{/* The policy as it is installed. The rights and the pause switch follow it. */}}
{{- define "rebalancer.policy" -}}
{{- $policy := deepCopy .Values.policy }}
{{- $_ := required "policy.stateNamespace must name a namespace" $policy.stateNamespace }}
{{- /* A method that is left out gets no rights, so it must not default to on. */}}
{{- $methods := dict }}
{{- range list "surge" "steer" "handOver" }}
{{- $_ = set $methods . (get $policy.methods . | default false) }}
{{- end }}
{{- /* Pins count only where they are installed, which may be done without the chart. */}}
{{- $_ = set $policy "methods" (merge $methods (pick $policy.methods "pin")) }}
{{- if .Values.kubeSystemClosed }}
{{- if eq .Release.Namespace "kube-system" }}
{{- fail "kubeSystemClosed is set, so install the chart in a namespace other than kube-system" }}
{{- end }}
{{- if eq $policy.stateNamespace "kube-system" }}
{{- $_ = set $policy "stateNamespace" .Release.Namespace }}
{{- end }}
{{- $_ = set $methods "handOver" false }}
{{- /* Its pods can be neither evicted nor patched. */}}
{{- $scope := $policy.scope | default dict }}
{{- $_ = set $scope "excludeNamespaces" (append ($scope.excludeNamespaces | default list) "kube-system" | uniq) }}
{{- $_ = set $policy "scope" $scope }}
{{- end }}
{{- toYaml $policy }}
{{- end }}

{{- define "rebalancer.home" -}}
{{- (include "rebalancer.policy" . | fromYaml).stateNamespace | quote -}}
{{- end }}
