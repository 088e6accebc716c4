# Every key of certrotor.yaml is a value too, so `-f certrotor.yaml` configures the server.
# With none, it watches over the webhooks of its own cluster, and changes nothing.

image:
  # A published chart names its release's image. In a clone, name a build of infra/Dockerfile.
  repository: certrotor
  # Default: the chart's appVersion. A digest takes its place.
  tag: ''
  digest: ''
  pullPolicy: IfNotPresent
imagePullSecrets: []

# Objects are named RELEASE-NAME. Two copies of this chart in one release need two names.
nameOverride: ''

# What reports, metrics and events call the chart's own cluster. Default: in-cluster.
clusterName: ''

rbac:
  # The role that `discovery` needs to monitor the chart's own cluster, and the binding by which
  # `certrotor enroll` finds the server's account.
  create: true

# Jobs that look after the parent chart's certificates. With no certificates there are none.
hooks:
  # Entries as in certrotor.yaml. A secret or service with no namespace is in the release's.
  # Names may be templates, such as '{{ .Release.Name }}-tls'.
  certificates: []
  # A CronJob that renews them between upgrades, and restarts pods that do not reload.
  # Turn it off only if something else does, such as a central service.
  renewal:
    enabled: true
    schedule: '*/5 * * * *'
  # Run `certrotor cleanup` after uninstall.
  cleanup: true
  backoffLimit: 3
  activeDeadlineSeconds: 280
  # As under `server`, for the pods of the hooks and of renewal. The first hook runs before the
  # release's objects exist.
  env: []
  envFrom: []
  extraVolumes: []
  extraVolumeMounts: []
  initContainers: []
  podLabels: {}
  podAnnotations: {}

# The central service: `certrotor serve`.
server:
  # Default: true, unless cronJob is enabled, or the chart is there for hooks or as a dependency
  # and has no configuration.
  enabled: null
  watch: true
  replicas: 1
  # The content of certrotor.yaml, if it is not given at the top level.
  config: {}
  # Secrets of kubeconfigs. Each is mounted at /etc/certrotor-clusters/NAME, and is a source
  # unless config has its own `clusters`.
  kubeconfigSecrets: []
  # A Secret whose key `token` authenticates events. Default: a random one, kept across upgrades.
  # Not used if config has `events.auth`.
  tokenSecret: ''
  # For certrotor's container, such as HTTPS_PROXY and NO_PROXY.
  env: []
  envFrom: []
  # The volumes `config` and `clusters-N` are the chart's. The mounts are for certrotor's container.
  extraVolumes: []
  extraVolumeMounts: []
  # Each gets certrotor's securityContext, but for the keys that it sets itself.
  initContainers: []
  # For workload identity. The first two are added to those for every pod.
  podLabels: {}
  podAnnotations: {}
  serviceAccountAnnotations: {}
  port: 80
  serviceMonitor:
    enabled: false
    interval: 1m
    labels: {}
    # A Secret whose key `token` lets Prometheus read. Default: a random one, kept across upgrades.
    tokenSecret: ''
  # The alerts of whatever the release runs: the server, the CronJob and the hooks' renewal.
  # Those of a CronJob need kube-state-metrics.
  prometheusRule:
    enabled: false
    labels: {}
    # Where the folder of the manual can be read. Each alert links to its remedy there.
    docsUrl: ''
  # A ConfigMap with the server's dashboard, for Grafana's sidecar.
  grafanaDashboard:
    enabled: false
    # Added to grafana_dashboard: '1', whose value they may replace.
    labels: {}
    annotations: {}

# `certrotor reconcile` on a schedule. It takes config, kubeconfigSecrets, the account and the
# additions to the pod from `server`, which need not be enabled.
cronJob:
  enabled: false
  schedule: '*/5 * * * *'
  activeDeadlineSeconds: 270

# How many pods share the fleet. Above 1, the server is a StatefulSet and the CronJob's Job is
# Indexed. That needs Kubernetes 1.29 or newer.
shards: 1

# For every pod.
resources:
  requests: { cpu: 100m, memory: 256Mi }
  limits: { memory: 512Mi }
podLabels: {}
podAnnotations: {}
nodeSelector: {}
tolerations: []
affinity: {}
priorityClassName: ''
