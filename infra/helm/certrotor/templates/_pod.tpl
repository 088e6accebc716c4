{{/*
What every pod has in common. SECTION is "server" or "hooks", whose values are added to the chart's
own. Any of those may be absent, since --reuse-values leaves out a later chart's defaults.
*/}}

{{/* (list $ SECTION COMPONENT ANNOTATIONS). The chart's own keys win, so selectors hold. */}}
{{- define "certrotor.podMetadata" -}}
{{- $root := first . -}}
{{- $section := get $root.Values (index . 1) -}}
{{- $labels := include "certrotor.labels" (list $root (index . 2)) | fromYaml -}}
labels: {{ mergeOverwrite (dict) ($root.Values.podLabels | default dict) ($section.podLabels | default dict) $labels | toJson }}
annotations: {{ mergeOverwrite (dict) ($root.Values.podAnnotations | default dict) ($section.podAnnotations | default dict) (last .) | toJson }}
{{- end -}}

{{/* (list $ SECTION VOLUMES) gives a pod's spec, but for its account and its containers. */}}
{{- define "certrotor.pod" -}}
{{- $root := first . -}}
{{- $place := index . 1 -}}
{{- $section := get $root.Values $place -}}
{{- $volumes := concat (last .) ($section.extraVolumes | default list) -}}
{{- $names := list -}}
{{- range $volumes -}}
  {{- if has .name $names -}}
    {{- fail (printf "%s.extraVolumes: the pod already has a volume named %q" $place .name) -}}
  {{- end -}}
  {{- $names = append $names .name -}}
{{- end -}}
{{- range $index, $mount := $section.extraVolumeMounts -}}
  {{- if not (has $mount.name $names) -}}
    {{- fail (printf "%s.extraVolumeMounts[%d]: there is no volume %q, only %s" $place $index $mount.name (join ", " $names)) -}}
  {{- end -}}
{{- end -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
{{- range $key, $value := pick $root.Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
volumes: {{ toJson $volumes }}
{{- with $section.initContainers }}
initContainers:
  {{- range . }}
  {{- $context := include "certrotor.securityContext" $root | fromYaml }}
  {{- range $key, $value := .securityContext }}{{ $_ := set $context $key $value }}{{ end }}
  - {{ set (deepCopy .) "securityContext" $context | toJson }}
  {{- end }}
{{- end }}
{{- end -}}

{{/* (list $ SECTION ENV MOUNTS) gives a container of certrotor, but for its name and arguments. */}}
{{- define "certrotor.container" -}}
{{- $root := first . -}}
{{- $section := get $root.Values (index . 1) -}}
{{- $image := $root.Values.image -}}
{{- $repository := required "image.repository is empty: name a build of infra/Dockerfile" $image.repository -}}
{{- $version := empty $image.digest | ternary (printf ":%s" ($image.tag | default $root.Chart.AppVersion)) (printf "@%s" $image.digest) -}}
{{- $config := dict "name" "config" "mountPath" "/etc/certrotor" "readOnly" true -}}
image: {{ print $repository $version | toJson }}
imagePullPolicy: {{ $image.pullPolicy }}
env: {{ concat ($section.env | default list) (index . 2) | default list | toJson }}
{{- with $section.envFrom }}
envFrom: {{ toJson . }}
{{- end }}
volumeMounts: {{ concat (list $config) (last .) ($section.extraVolumeMounts | default list) | toJson }}
resources: {{ toJson $root.Values.resources }}
securityContext:
  {{- include "certrotor.securityContext" $root | nindent 2 }}
{{- end -}}

{{- define "certrotor.securityContext" -}}
allowPrivilegeEscalation: false
readOnlyRootFilesystem: true
capabilities: { drop: [ALL] }
{{- end -}}
