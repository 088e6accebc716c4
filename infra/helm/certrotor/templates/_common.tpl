{{/* At most 50 characters, so that a Job's name with its suffix is still a label value. */}}
{{- define "certrotor.name" -}}
{{- $chart := .Values.nameOverride | default .Chart.Name | lower -}}
{{- $name := eq .Release.Name $chart | ternary $chart (printf "%s-%s" .Release.Name $chart) | replace "." "-" -}}
{{- include "certrotor.shortened" (list $name 50) -}}
{{- end -}}

{{/* A CronJob's name has at most 52 characters. */}}
{{- define "certrotor.renewalName" -}}
{{- include "certrotor.shortened" (list (include "certrotor.name" .) 44) -}}-renewal
{{- end -}}

{{/* (list NAME LENGTH). Names that differ only near their ends stay different. */}}
{{- define "certrotor.shortened" -}}
{{- $name := first . -}}
{{- if gt (len $name) (last .) -}}
{{- $name = printf "%s-%s" (trunc (sub (last .) 9 | int) $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* The next two take (list $ COMPONENT). */}}
{{- define "certrotor.selector" -}}
{{- $root := first . -}}
app.kubernetes.io/name: {{ $root.Values.nameOverride | default $root.Chart.Name | quote }}
app.kubernetes.io/instance: {{ $root.Release.Name | quote }}
app.kubernetes.io/component: {{ last . }}
{{- end -}}

{{- define "certrotor.labels" -}}
{{ include "certrotor.selector" . }}
app.kubernetes.io/version: {{ (first .).Chart.AppVersion | quote }}
app.kubernetes.io/managed-by: {{ (first .).Release.Service | quote }}
{{- end -}}
