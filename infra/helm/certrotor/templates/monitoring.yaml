{{- /* (list $ FILE CRONJOB) gives that file of rules, for this release. */}}
{{- define "certrotor.alerts" -}}
{{- $root := first . -}}
{{- $cronJob := last . -}}
{{- $docs := $root.Values.server.prometheusRule.docsUrl | default "docs" | trimSuffix "/" -}}
{{- $root.Files.Get (printf "alerts/%s.yaml" (index . 1))
  | replace `certrotorDocs "docs"` (printf "certrotorDocs %q" $docs)
  | replace `name: certrotor-cronjob` (printf "name: %s-cronjob" $cronJob)
  | replace `namespace="certrotor"` (printf "namespace=%q" $root.Release.Namespace)
  | replace `cronjob="certrotor"` (printf "cronjob=%q" $cronJob)
  | replace `job_name=~"certrotor-` (printf `job_name=~"%s-` $cronJob)
  | replace `clusters=""` (printf "clusters=%q" ($root.Values.clusterName | default "")) -}}
{{- end -}}

{{- $name := include "certrotor.name" . }}
{{- $serves := include "certrotor.serves" . }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" (include "certrotor.labels" (list . "certrotor-server") | fromYaml) }}

{{- $rule := .Values.server.prometheusRule | default dict }}
{{- if $rule.enabled }}
{{- $files := list }}
{{- if $serves }}{{ $files = append $files (list . "rules" $name) }}{{ end }}
{{- if (.Values.cronJob | default dict).enabled }}
{{- $files = append $files (list . "cronjob" $name) }}
{{- if ((include "certrotor.config" . | fromJson).metrics | default dict).pushgateway }}
{{- $files = append $files (list . "pushgateway" $name) }}
{{- end }}
{{- end }}
{{- if and .Values.hooks.certificates (include "certrotor.renewalSchedule" .) }}
{{- $files = append $files (list . "cronjob" (include "certrotor.renewalName" .)) }}
{{- end }}
{{- $groups := list }}
{{- range $files }}{{ $groups = concat $groups (include "certrotor.alerts" . | fromYaml).groups }}{{ end }}
{{- if $groups }}
---
apiVersion: monitoring.coreos.com/v1
kind: PrometheusRule
metadata: {{ mergeOverwrite (deepCopy $metadata) (dict "labels" ($rule.labels | default dict)) | toJson }}
spec: {{ dict "groups" $groups | toJson }}
{{- end }}
{{- end }}

{{- $dashboard := .Values.server.grafanaDashboard | default dict }}
{{- if and $serves $dashboard.enabled }}
{{- $labels := mergeOverwrite (dict "grafana_dashboard" "1") ($dashboard.labels | default dict) }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ mergeOverwrite (deepCopy $metadata) (dict "name" (print $name "-dashboard") "labels" $labels "annotations" ($dashboard.annotations | default dict)) | toJson }}
data:
  certrotor.json: {{ .Files.Get "dashboard.json" | toJson }}
{{- end }}
