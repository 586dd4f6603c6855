# CronJob: `rebalancer run` on a schedule. Deployment: `rebalancer watch`. Job: one run, now.
kind: CronJob

# Report only. The service account then gets no right to write.
dryRun: false

# Set this where nothing may be written in kube-system, as on GKE Autopilot. The Lease, the memory
# and the pause switch then live in the release's namespace, and kube-system's pods are left alone.
kubeSystemClosed: false

# Let a move choose its node. This adds a CRD, and an admission policy in the path of every pod's
# Binding: read docs/pins.md first. Nothing is added with dryRun.
pins: false

image:
  repository: ""  # required: build the Dockerfile, and push it to your registry
  tag: ""  # the chart's appVersion if empty
  digest: ""  # in place of the tag
  pullPolicy: IfNotPresent
imagePullSecrets: []

# The policy file; any of its settings can go here. These also decide the rights that are granted.
policy:
  methods:
    surge: true  # patch pods
    steer: true  # patch nodes
    handOver: true  # create and delete PodDisruptionBudgets in kube-system
  stateNamespace: kube-system  # of the Lease, the memory and the pause switch

cronJob:
  schedule: "*/10 * * * *"
  timeZone: ""
  suspend: false

job:  # of the CronJob too
  activeDeadlineSeconds: 2400  # keep it above policy.limits.deadline, which is 30m
  pushgateway: ""  # URL

deployment:
  replicas: 1
  interval: 5m

# On `helm uninstall`, pause, and then undo everything temporary.
cleanupHook: true

monitoring:
  serviceMonitor: false  # Prometheus Operator; for the Deployment
  prometheusRule: false  # Prometheus Operator; the alerts in files/alerts.yaml
  dashboard: false  # a ConfigMap for Grafana's dashboard sidecar
  labels: {}  # for these three, such as `release: prometheus`

# For up to 1,000 nodes. For 5,000, request 1Gi and limit to 1536Mi.
resources:
  requests: {cpu: 100m, memory: 256Mi}
  limits: {cpu: "1", memory: 512Mi}

# These rename the objects. The label app.kubernetes.io/name stays `rebalancer`.
nameOverride: ""
fullnameOverride: ""
commonLabels: {}  # on every object and pod

serviceAccount:
  annotations: {}  # such as eks.amazonaws.com/role-arn

# These are merged over settings that meet the restricted Pod Security Standard.
podSecurityContext: {}
securityContext: {}  # of the container, whose root is read-only

extraArgs: []
extraEnv: []
extraVolumes: []
extraVolumeMounts: []
podLabels: {}
podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []
affinity: {}
