{{/* The number of shards, unless certrotor or Kubernetes could not work with it. */}}
{{- define "certrotor.shards" -}}
{{- $shards := .Values.shards | default 1 | int -}}
{{- $server := .Values.server -}}
{{- if gt $shards 1 -}}
  {{- if semverCompare "<1.29.0-0" .Capabilities.KubeVersion.Version -}}
    {{- fail (printf "shards: Kubernetes 1.29 or newer is needed, for a pod's index and backoffLimitPerIndex, and this is %s. With helm template, set --kube-version" .Capabilities.KubeVersion.Version) -}}
  {{- end -}}
  {{- $rollout := $server.config.rollout | default dict -}}
  {{- if or $rollout.maxClusters $rollout.waves -}}
    {{- fail "shards cannot be combined with server.config.rollout.maxClusters or waves: each shard would start rotations of its own, and a failure in one would not halt the others. Remove those keys, or set shards to 1" -}}
  {{- end -}}
  {{- /* Helm reads a bare off as false. */ -}}
  {{- if and $server.enabled (has (toString $server.config.schedule | lower) (list "off" "false")) -}}
    {{- fail "shards cannot be combined with server.config.schedule: off: an event reaches only one shard, and the others would never renew their certificates. Set a schedule" -}}
  {{- end -}}
  {{- if and $server.enabled (gt (int $server.replicas) 1) -}}
    {{- fail "shards cannot be combined with server.replicas above 1: each shard is one pod. Set server.replicas to 1" -}}
  {{- end -}}
{{- end -}}
{{- $shards -}}
{{- end -}}

{{/* The variable for `--shard $(SHARD_INDEX)/COUNT`, from this field of the pod, as JSON. */}}
{{- define "certrotor.shardIndex" -}}
{{- dict "name" "SHARD_INDEX" "valueFrom" (dict "fieldRef" (dict "fieldPath" .)) | toJson -}}
{{- end -}}
