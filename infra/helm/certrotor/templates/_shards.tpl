{{/* (list $ CONFIG) gives the number of shards, unless certrotor or Kubernetes could not work with it. */}}
{{- define "certrotor.shards" -}}
{{- $root := first . -}}
{{- $config := last . -}}
{{- $shards := $root.Values.shards | default 1 | int -}}
{{- $serves := include "certrotor.serves" $root -}}
{{- if gt $shards 1 -}}
  {{- if semverCompare "<1.29.0-0" $root.Capabilities.KubeVersion.Version -}}
    {{- fail (printf "shards: Kubernetes 1.29 or newer is needed, for a pod's index and backoffLimitPerIndex, and this is %s. With helm template, set --kube-version" $root.Capabilities.KubeVersion.Version) -}}
  {{- end -}}
  {{- $rollout := $config.rollout | default dict -}}
  {{- if or $rollout.maxClusters $rollout.waves -}}
    {{- fail "shards cannot be combined with rollout.maxClusters or waves: each shard would start rotations of its own, and a failure in one would not halt the others. Remove those keys, or set shards to 1" -}}
  {{- end -}}
  {{- if and $serves (eq (toString $config.schedule | lower) "off") -}}
    {{- fail "shards cannot be combined with schedule: off: an event reaches only one shard, and the others would never renew their certificates. Set a schedule" -}}
  {{- end -}}
  {{- if and $serves (gt (int $root.Values.server.replicas) 1) -}}
    {{- fail "shards cannot be combined with server.replicas above 1: each shard is one pod. Set server.replicas to 1" -}}
  {{- end -}}
{{- end -}}
{{- $shards -}}
{{- end -}}

{{/* The variable for `--shard $(SHARD_INDEX)/COUNT`, from this field of the pod, as JSON. */}}
{{- define "certrotor.shardIndex" -}}
{{- dict "name" "SHARD_INDEX" "valueFrom" (dict "fieldRef" (dict "fieldPath" .)) | toJson -}}
{{- end -}}
