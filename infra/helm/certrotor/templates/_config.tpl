{{/* The values that are not the chart's own, and so are keys of certrotor.yaml. In JSON. */}}
{{- define "certrotor.topLevelConfig" -}}
{{- omit .Values "global" "enabled" "image" "imagePullSecrets" "nameOverride" "clusterName" "rbac" "hooks" "server" "cronJob" "shards" "resources" "podLabels" "podAnnotations" "nodeSelector" "tolerations" "affinity" "priorityClassName" | toJson -}}
{{- end -}}

{{/* Not empty if the server runs. Unless told, it does where the chart is not there for something else. */}}
{{- define "certrotor.serves" -}}
{{- $server := .Values.server -}}
{{- $isConfigured := or $server.config (include "certrotor.topLevelConfig" . | fromJson) -}}
{{- $isForHooks := or .Values.hooks.certificates (not .Chart.IsRoot) -}}
{{- $byDefault := and (not (.Values.cronJob | default dict).enabled) (or $isConfigured (not $isForHooks)) -}}
{{- if kindIs "bool" $server.enabled | ternary $server.enabled $byDefault -}}yes{{- end -}}
{{- end -}}

{{/* The certrotor.yaml of the server and the CronJob, in JSON. */}}
{{- define "certrotor.config" -}}
{{- $server := .Values.server -}}
{{- $config := include "certrotor.topLevelConfig" . | fromJson -}}
{{- if and $config $server.config -}}
  {{- fail (printf "server.config cannot be combined with %s at the top level: put all of certrotor.yaml in one place" (keys $config | sortAlpha | join ", ")) -}}
{{- end -}}
{{- $place := empty $server.config | ternary "" "server.config." -}}
{{- $config = $server.config | default $config | deepCopy -}}
{{- /* Helm reads a bare off as false. */ -}}
{{- if kindIs "bool" $config.schedule -}}{{- $_ := set $config "schedule" "off" -}}{{- end -}}

{{- if and $server.kubeconfigSecrets (not $config.clusters) -}}
  {{- $sources := list -}}
  {{- range $server.kubeconfigSecrets -}}
    {{- $sources = append $sources (dict "kubeconfig" (print "/etc/certrotor-clusters/" .)) -}}
  {{- end -}}
  {{- $_ := set $config "clusters" $sources -}}
{{- end -}}

{{- $hasWork := false -}}
{{- range $key, $value := pick $config "certificates" "discovery" "certManager" "trustBundles" "csrApprovals" -}}
  {{- if not (kindIs "invalid" $value) -}}{{- $hasWork = true -}}
  {{- else if has $key (list "discovery" "certManager") -}}
    {{- fail (printf "%s%s is empty: write {} to switch it on, or remove the key" $place $key) -}}
  {{- end -}}
{{- end -}}
{{- range $index, $source := $config.clusters -}}
  {{- $renews := hasKey $source "renew" -}}
  {{- $hasWork = or $hasWork $renews -}}
  {{- with $source.kubeconfig -}}
    {{- include "certrotor.requireMounted" (list $ . (printf "%sclusters[%d]" $place $index) $renews) -}}
  {{- end -}}
  {{- $command := toString ($source.exec | default dict).command -}}
  {{- if contains "/" $command -}}
    {{- include "certrotor.requireMounted" (list $ $command (printf "%sclusters[%d].exec" $place $index) false) -}}
  {{- end -}}
{{- end -}}
{{- with ($config.hub | default dict).kubeconfig -}}
  {{- include "certrotor.requireMounted" (list $ . (print $place "hub") false) -}}
{{- end -}}
{{- if not $hasWork -}}
  {{- if $config.clusters -}}
    {{- fail (printf "%scertificates is required: list the certificates to keep valid, or set discovery or certManager" $place) -}}
  {{- end -}}
  {{- $_ := set $config "discovery" (dict "mode" "monitor") -}}
{{- end -}}
{{- toJson $config -}}
{{- end -}}

{{/* (list $ PATH PLACE IS_WRITTEN) refuses a kubeconfig or a command that the pod cannot read, or could not renew. */}}
{{- define "certrotor.requireMounted" -}}
{{- $server := (first .).Values.server -}}
{{- $given := index . 1 -}}
{{- $path := printf "%s/" (isAbs $given | ternary $given (print "/etc/certrotor/" $given) | clean) -}}
{{- $instead := "Use the source secrets: {namespace: NAMESPACE}, which certrotor enroll fills" -}}
{{- $isMounted := false -}}
{{- $isWritable := false -}}
{{- range $server.kubeconfigSecrets -}}
  {{- $isMounted = or $isMounted (hasPrefix (printf "/etc/certrotor-clusters/%s/" .) $path) -}}
{{- end -}}
{{- range $mount := $server.extraVolumeMounts -}}
  {{- $folder := printf "%s/" (clean $mount.mountPath) -}}
  {{- $isMounted = or $isMounted (hasPrefix $folder $path) (hasPrefix $path $folder) -}}
  {{- range $server.extraVolumes -}}
    {{- if and (eq .name $mount.name) (hasPrefix $folder $path) (not $mount.readOnly) (not (pick . "secret" "configMap" "projected" "downwardAPI")) -}}
      {{- $isWritable = true -}}
    {{- end -}}
  {{- end -}}
{{- end -}}
{{- if and (last .) (not $isWritable) -}}
  {{- fail (printf "%s.renew: the pod cannot write to %s, so a renewed credential could not be stored. %s" (index . 2) $given $instead) -}}
{{- end -}}
{{- /* Any other path may be part of the image. */ -}}
{{- if and (not $isMounted) (hasPrefix "/etc/certrotor" $path) -}}
  {{- $advice := hasSuffix "hub" (index . 2) | ternary "Remove the key: the hub is the pod's own cluster" $instead -}}
  {{- $key := "kubeconfig" -}}
  {{- if hasSuffix "exec" (index . 2) -}}
    {{- $key = "command" -}}
    {{- $advice = "Put it in the image or in server.extraVolumes, and give its absolute path" -}}
  {{- end -}}
  {{- fail (printf "%s.%s: nothing is mounted at %s in the pod. %s" (index . 2) $key (clean $path) $advice) -}}
{{- end -}}
{{- end -}}
