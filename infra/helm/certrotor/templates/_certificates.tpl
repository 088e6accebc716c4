{{/*
The hooks' certrotor.yaml, as JSON. Each string is expanded by itself, so that what a template
gives can never become structure.
*/}}
{{- define "certrotor.hookConfig" -}}
{{- $certificates := list -}}
{{- range $index, $given := .Values.hooks.certificates -}}
  {{- $place := printf "hooks.certificates[%d]" $index -}}
  {{- if $given.issuer -}}
    {{- fail (printf "%s.issuer: a hook cannot wait for a signer or read the hub; put this certificate in server.config instead" $place) -}}
  {{- end -}}
  {{- $entry := deepCopy $given -}}
  {{- $_ := set $entry "name" (tpl $given.name $) -}}
  {{- /* The pods of this release wait for the Secret, whatever an earlier one left behind. */ -}}
  {{- $_ = set $entry "awaitInstall" false -}}
  {{- $_ = set $entry "secret" (include "certrotor.reference" (list $ $given.secret (print $place ".secret"))) -}}
  {{- $services := list -}}
  {{- range kindIs "string" $given.service | ternary (list $given.service) $given.service -}}
    {{- $services = append $services (include "certrotor.reference" (list $ . (print $place ".service"))) -}}
  {{- end -}}
  {{- $_ = set $entry "service" $services -}}
  {{- range $key, $texts := pick $given "targets" "dnsNames" "restart" -}}
    {{- $expanded := list -}}
    {{- range $texts -}}{{- $expanded = append $expanded (tpl . $) -}}{{- end -}}
    {{- $_ = set $entry $key $expanded -}}
  {{- end -}}
  {{- $certificates = append $certificates $entry -}}
{{- end -}}
{{- /* A hook waits for no pod: the install may be what brings them up. */ -}}
{{- dict "certificates" $certificates "live" false | toJson -}}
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
