{{- $server := .Values.server }}
{{- $cronJob := .Values.cronJob | default dict }}
{{- if or $server.enabled $cronJob.enabled }}
{{- $shards := include "certrotor.shards" . | int }}
{{- $sharded := gt $shards 1 }}
{{- $name := include "certrotor.name" . }}
{{- $us := list . "certrotor-server" }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" (include "certrotor.labels" $us | fromYaml) }}

{{- $config := deepCopy $server.config }}
{{- if not (or $config.certificates (hasKey $config "discovery") (hasKey $config "certManager")) }}
{{- fail "server.config.certificates is required: list the certificates to keep valid, or set discovery or certManager there" }}
{{- end }}
{{- if and $server.kubeconfigSecrets (not $config.clusters) }}
{{- $sources := list }}
{{- range $server.kubeconfigSecrets }}
{{- $sources = append $sources (dict "kubeconfig" (print "/etc/certrotor-clusters/" .)) }}
{{- end }}
{{- $_ := set $config "clusters" $sources }}
{{- end }}

{{- $volumes := list (dict "name" "config" "configMap" (dict "name" $name)) }}
{{- $mounts := list }}
{{- range $index, $secret := $server.kubeconfigSecrets }}
{{- $volume := printf "clusters-%d" $index }}
{{- $volumes = append $volumes (dict "name" $volume "secret" (dict "secretName" $secret)) }}
{{- $mounts = append $mounts (dict "name" $volume "mountPath" (print "/etc/certrotor-clusters/" $secret) "readOnly" true) }}
{{- end }}

{{- /* Beyond loopback, serve does not start without a way to authenticate events. */}}
{{- $env := list }}
{{- $events := $config.events | default dict }}
{{- if and $server.enabled (not $events.auth) }}
{{- $_ := set $config "events" (set $events "auth" (dict "token" (dict "env" "CERTROTOR_TOKEN"))) }}
{{- $secret := $server.tokenSecret | default (print $name "-token") }}
{{- $env = append $env (dict "name" "CERTROTOR_TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" "token"))) }}
{{- if not $server.tokenSecret }}
---
apiVersion: v1
kind: Secret
metadata: {{ merge (dict "name" $secret) $metadata | toJson }}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace $secret | dig "data" "token" (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
{{- end }}

{{- /* Without a credential a scrape names no cluster, and the alerts would have nothing to go by. */}}
{{- $readSecret := $server.serviceMonitor.tokenSecret }}
{{- if and $readSecret (eq $readSecret ($server.tokenSecret | default "")) }}
{{- fail "server.serviceMonitor.tokenSecret must differ from server.tokenSecret: its token can only read" }}
{{- end }}
{{- if and $server.enabled $server.serviceMonitor.enabled (not (or $events.auth.readToken $events.auth.insecureAllowAnonymous)) }}
{{- $_ := set $events.auth "readToken" (dict "env" "CERTROTOR_READ_TOKEN") }}
{{- $readSecret = $readSecret | default (print $name "-read-token") }}
{{- $env = append $env (dict "name" "CERTROTOR_READ_TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" $readSecret "key" "token"))) }}
{{- if not $server.serviceMonitor.tokenSecret }}
---
apiVersion: v1
kind: Secret
metadata: {{ merge (dict "name" $readSecret) $metadata | toJson }}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace $readSecret | dig "data" "token" (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ merge (dict "annotations" $server.serviceAccountAnnotations) $metadata | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  certrotor.yaml: {{ toPrettyJson $config | toJson }}
{{- if $server.enabled }}
---
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  selector:
    {{- include "certrotor.selector" $us | nindent 4 }}
  ports:
    - { name: http, port: {{ int $server.port }}, targetPort: http }
---
apiVersion: apps/v1
kind: {{ $sharded | ternary "StatefulSet" "Deployment" }}
metadata: {{ toJson $metadata }}
spec:
  replicas: {{ mul $shards (int $server.replicas) }}
  {{- if $sharded }}
  {{- $env = append $env (include "certrotor.shardIndex" "metadata.labels['apps.kubernetes.io/pod-index']" | fromJson) }}
  serviceName: {{ quote $name }}
  {{- /* A shard that cannot start must not keep the later ones from starting. */}}
  podManagementPolicy: Parallel
  {{- end }}
  selector:
    matchLabels:
      {{- include "certrotor.selector" $us | nindent 6 }}
  template:
    metadata:
      {{- /* The configuration is read once, so a change has to roll the pods. */}}
      {{- include "certrotor.podMetadata" (list . "server" (last $us) (dict "checksum/config" (toJson $config | sha256sum))) | nindent 6 }}
    spec:
      serviceAccountName: {{ quote $name }}
      {{- include "certrotor.pod" (list . "server" $volumes) | nindent 6 }}
      containers:
        - name: certrotor
          args: [serve, --host, 0.0.0.0, --port, "8080"{{ if $server.watch }}, --watch{{ end }}{{ if $sharded }}, --shard, "$(SHARD_INDEX)/{{ $shards }}"{{ end }}]
          {{- include "certrotor.container" (list . "server" $env $mounts) | nindent 10 }}
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
{{- if $server.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ mergeOverwrite (deepCopy $metadata) (dict "labels" $server.serviceMonitor.labels) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "certrotor.selector" $us | nindent 6 }}
  endpoints:
    - port: http
      path: /metrics
      interval: {{ toJson $server.serviceMonitor.interval }}
      {{- with $readSecret }}
      authorization: { credentials: { name: {{ toJson . }}, key: token } }
      {{- end }}
{{- end }}
{{- $rule := $server.prometheusRule | default dict }}
{{- if $rule.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ mergeOverwrite (deepCopy $metadata) (dict "labels" ($rule.labels | default dict)) | toJson }}
spec: {{ .Files.Get "alerts.yaml" | replace `certrotorDocs "docs"` (print "certrotorDocs " ($rule.docsUrl | default "docs" | trimSuffix "/" | quote)) | fromYaml | toJson }}
{{- end }}
{{- end }}
{{- if $cronJob.enabled }}
{{- $us = list . "certrotor-sweep" }}
{{- $env = list }}
{{- $schedule := required "cronJob.schedule is required" $cronJob.schedule }}
{{- include "certrotor.requirePace" (list $schedule $config "cronJob.schedule") }}
---
apiVersion: batch/v1
kind: CronJob
metadata: {{ merge (dict "labels" (include "certrotor.labels" $us | fromYaml)) $metadata | toJson }}
spec:
  schedule: {{ toJson $schedule }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 240
  jobTemplate:
    spec:
      {{- /* A run may stop anywhere, and the next one is the retry. */}}
      activeDeadlineSeconds: {{ int $cronJob.activeDeadlineSeconds }}
      {{- if $sharded }}
      {{- $env = append $env (include "certrotor.shardIndex" "metadata.annotations['batch.kubernetes.io/job-completion-index']" | fromJson) }}
      completionMode: Indexed
      completions: {{ $shards }}
      parallelism: {{ $shards }}
      {{- /* Under backoffLimit, one broken cluster would end the pods of every other shard. */}}
      backoffLimitPerIndex: 0
      {{- else }}
      backoffLimit: 0
      {{- end }}
      template:
        metadata:
          {{- include "certrotor.podMetadata" (list . "server" (last $us) dict) | nindent 10 }}
        spec:
          serviceAccountName: {{ quote $name }}
          restartPolicy: Never
          {{- include "certrotor.pod" (list . "server" $volumes) | nindent 10 }}
          containers:
            - name: certrotor
              args: [reconcile, --schedule, {{ toJson $schedule }}{{ if $sharded }}, --shard, "$(SHARD_INDEX)/{{ $shards }}"{{ end }}]
              {{- include "certrotor.container" (list . "server" $env $mounts) | nindent 14 }}
{{- end }}
{{- end }}
