{{- if and .Values.pins (not .Values.dryRun) }}
{{- if semverCompare "<1.30.0-0" .Capabilities.KubeVersion.Version }}
{{- fail "pins need a ValidatingAdmissionPolicy, so Kubernetes 1.30 or later: set pins to false" }}
{{- end }}
{{- /* The PinSet is not here: it is state, and the first pinned move creates it. */}}
{{- range splitList "\n---\n" (.Files.Get "files/pins.yaml") }}
{{- $object := fromYaml . }}
{{- $_ := set $object.metadata "labels" (include "rebalancer.labels" $ | fromYaml) }}
---
{{ toYaml $object }}
{{- end }}
{{- include "rebalancer.grant" (dict "root" . "suffix" "pins") }}
rules:
  - apiGroups: [""]
    resources: [pods/status]
    verbs: [patch]
  - apiGroups: [rebalancer.internal]
    resources: [pinsets]
    verbs: [create]
  - apiGroups: [rebalancer.internal]
    resources: [pinsets]
    resourceNames: [rebalancer-pins]
    verbs: [patch]
{{- end }}
