{{- $server := .Values.server }}
{{- $cronJob := .Values.cronJob | default dict }}
{{- $serves := include "certrotor.serves" . }}
{{- if or $serves $cronJob.enabled }}
{{- $config := include "certrotor.config" . | fromJson }}
{{- $shards := include "certrotor.shards" (list . $config) | int }}
{{- $sharded := gt $shards 1 }}
{{- $name := include "certrotor.name" . }}
{{- $us := list . "certrotor-server" }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" (include "certrotor.labels" $us | fromYaml) }}

{{- $volumes := list (dict "name" "config" "configMap" (dict "name" $name)) }}
{{- $mounts := list }}
{{- range $index, $secret := $server.kubeconfigSecrets }}
{{- $volume := printf "clusters-%d" $index }}
{{- $volumes = append $volumes (dict "name" $volume "secret" (dict "secretName" $secret)) }}
{{- $mounts = append $mounts (dict "name" $volume "mountPath" (print "/etc/certrotor-clusters/" $secret) "readOnly" true) }}
{{- end }}

{{- /* With --cluster, each cluster has a group of its own in a shared Pushgateway. */}}
{{- $named := list }}
{{- $narrowing := "" }}
{{- with .Values.clusterName }}
{{- if $config.clusters }}{{ fail "clusterName is for a configuration without clusters, whose sources name them" }}{{ end }}
{{- $named = list (dict "name" "CERTROTOR_CLUSTER_NAME" "value" .) }}
{{- $narrowing = printf ", --cluster, %q" . }}
{{- end }}

{{- /* Beyond loopback, serve does not start without a way to authenticate events. */}}
{{- $env := $named }}
{{- $events := $config.events | default dict }}
{{- if and $serves (not $events.auth) }}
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
{{- if and $serves $server.serviceMonitor.enabled (not (or $events.auth.readToken $events.auth.insecureAllowAnonymous)) }}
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
{{- /* `certrotor manifests` may have made the account, and Helm would refuse to take it over. */}}
{{- $account := (lookup "v1" "ServiceAccount" .Release.Namespace $name).metadata | default dict }}
{{- $isFromManifests := and (eq (dig "labels" "app.kubernetes.io/name" "" $account) "certrotor") (not (dig "annotations" "meta.helm.sh/release-name" "" $account)) }}
{{- if or (not $isFromManifests) $server.serviceAccountAnnotations }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ merge (dict "annotations" $server.serviceAccountAnnotations) $metadata | toJson }}
{{- end }}
{{- if dig "create" true (.Values.rbac | default dict) }}
{{- /* `certrotor enroll` finds the account by this binding, which no tenant could have made. */}}
{{- $labels := merge (dict "certrotor/role" (empty $config.clusters | ternary "standalone" "hub")) $metadata.labels }}
{{- $role := dict "name" (printf "%s:%s" .Release.Namespace $name) "labels" $labels }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {{ toJson $role }}
{{- if and (not $config.clusters) (hasKey $config "discovery") }}
rules:
  {{- include "certrotor.monitorGrants" (list $config (and $serves $server.watch | empty | not)) | fromJson | include "certrotor.rules" | trim | nindent 2 }}
{{- end }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {{ toJson $role }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: {{ quote $role.name }} }
subjects:
  - { kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote .Release.Namespace }} }
{{- end }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  certrotor.yaml: {{ toPrettyJson $config | toJson }}
{{- if $serves }}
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
      {{- /* A change rolls the pods, so that one which certrotor refuses fails the upgrade. */}}
      {{- include "certrotor.podMetadata" (list . "server" (last $us) (dict "checksum/config" (toJson $config | sha256sum))) | nindent 6 }}
    spec:
      serviceAccountName: {{ quote $name }}
      {{- include "certrotor.pod" (list . "server" $volumes) | nindent 6 }}
      containers:
        - name: certrotor
          args: [serve, --host, 0.0.0.0, --port, "8080"{{ if $server.watch }}, --watch{{ end }}{{ $narrowing }}{{ if $sharded }}, --shard, "$(SHARD_INDEX)/{{ $shards }}"{{ end }}]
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
      {{- /* A target's own cluster label would make one cluster of the whole fleet. */}}
      honorLabels: true
      interval: {{ toJson $server.serviceMonitor.interval }}
      {{- with $readSecret }}
      authorization: { credentials: { name: {{ toJson . }}, key: token } }
      {{- end }}
{{- end }}
{{- end }}
{{- if $cronJob.enabled }}
{{- $us = list . "certrotor-sweep" }}
{{- $env = $named }}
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
              args: [reconcile, --schedule, {{ toJson $schedule }}{{ $narrowing }}{{ if $sharded }}, --shard, "$(SHARD_INDEX)/{{ $shards }}"{{ end }}]
              {{- include "certrotor.container" (list . "server" $env $mounts) | nindent 14 }}
{{- end }}
{{- end }}
