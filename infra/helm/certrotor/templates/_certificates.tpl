{{/*
hooks.certificates as a certrotor.yaml, in JSON. Each string is expanded by itself, so that what a
template gives can never become structure.
*/}}
{{- define "certrotor.expandedConfig" -}}
{{- $certificates := list -}}
{{- range $index, $given := .Values.hooks.certificates -}}
  {{- $place := printf "hooks.certificates[%d]" $index -}}
  {{- if $given.issuer -}}
    {{- fail (printf "%s.issuer: a hook cannot wait for a signer or read the hub; put this certificate in server.config instead" $place) -}}
  {{- end -}}
  {{- $entry := deepCopy $given -}}
  {{- $_ := set $entry "name" (tpl $given.name $) -}}
  {{- $_ = set $entry "secret" (include "certrotor.reference" (list $ $given.secret (print $place ".secret"))) -}}
  {{- $services := list -}}
  {{- range kindIs "string" $given.service | ternary (list $given.service) $given.service -}}
    {{- $services = append $services (include "certrotor.reference" (list $ . (print $place ".service"))) -}}
  {{- end -}}
  {{- $_ = set $entry "service" $services -}}
  {{- range $key, $texts := pick $given "targets" "dnsNames" "restart" "workloads" -}}
    {{- if kindIs "slice" $texts -}}
      {{- $expanded := list -}}
      {{- range $texts -}}{{- $expanded = append $expanded (tpl . $) -}}{{- end -}}
      {{- $_ = set $entry $key $expanded -}}
    {{- end -}}
  {{- end -}}
  {{- $certificates = append $certificates $entry -}}
{{- end -}}
{{- dict "certificates" $certificates | toJson -}}
{{- end -}}

{{/* A hook contacts no pod and restarts none unasked: the release may be what brings them up. */}}
{{- define "certrotor.hookConfig" -}}
{{- $config := include "certrotor.expandedConfig" . | fromJson -}}
{{- range $config.certificates -}}
  {{- /* The pods of this release wait for the Secret, whatever an earlier one left behind. */ -}}
  {{- $_ := set . "awaitInstall" false -}}
  {{- if not (and .restart (kindIs "slice" .restart)) -}}{{- $_ = set . "restart" "never" -}}{{- end -}}
{{- end -}}
{{- set $config "live" false | toJson -}}
{{- end -}}

{{/* A run that overlaps an uninstall must not make again what cleanup has removed. */}}
{{- define "certrotor.renewalConfig" -}}
{{- $config := include "certrotor.expandedConfig" . | fromJson -}}
{{- range $config.certificates -}}{{- $_ := set . "awaitInstall" true -}}{{- end -}}
{{- set $config "live" true | toJson -}}
{{- end -}}

{{/*
The volume that gives a pod its annotation certrotor/config as a file, in JSON. Not a ConfigMap,
which a webhook that has no caBundle yet could refuse.
*/}}
{{- define "certrotor.configVolume" -}}
{{- $file := dict "path" "certrotor.yaml" "fieldRef" (dict "fieldPath" "metadata.annotations['certrotor/config']") -}}
{{- dict "name" "config" "downwardAPI" (dict "items" (list $file)) | toJson -}}
{{- end -}}

{{/* (list $ TEXT PLACE) gives NAMESPACE/NAME. */}}
{{- define "certrotor.reference" -}}
{{- $root := first . -}}
{{- $text := tpl (index . 1) $root -}}
{{- if not (regexMatch "^([a-z0-9][-a-z0-9]*/)?[a-z0-9][-.a-z0-9]*$" $text) -}}
{{- fail (printf "%s: %q must be NAME or NAMESPACE/NAME" (last .) $text) -}}
{{- end -}}
{{- contains "/" $text | ternary $text (printf "%s/%s" $root.Release.Namespace $text) -}}
{{- end -}}
