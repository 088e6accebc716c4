{{- /*
Hooks run only when Helm does, so a CronJob renews their certificates in between. These are objects
of the release: an uninstall takes a running Job's rights away before the cleanup hook starts.
*/ -}}
{{- $schedule := include "certrotor.renewalSchedule" . }}
{{- if and .Values.hooks.certificates $schedule }}
{{- $config := include "certrotor.renewalConfig" . }}
{{- include "certrotor.requirePace" (list $schedule (fromJson $config) "hooks.renewal.schedule") }}
{{- $name := include "certrotor.renewalName" . }}
{{- $metadata := dict "labels" (include "certrotor.labels" (list . "certrotor-renewal") | fromYaml) | toYaml }}
{{- $grants := include "certrotor.grants" (list $config "reconcile") }}
{{- include "certrotor.account" (dict "root" . "name" $name "grants" $grants "metadata" $metadata) }}
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: {{ quote $name }}
  namespace: {{ quote .Release.Namespace }}
  {{- $metadata | nindent 2 }}
spec:
  schedule: {{ toJson $schedule }}
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 240
  successfulJobsHistoryLimit: 1
  jobTemplate:
    metadata:
      {{- $metadata | nindent 6 }}
    spec:
      {{- /* A run may stop anywhere, and the next one is the retry. */}}
      activeDeadlineSeconds: 270
      backoffLimit: 0
      template:
        metadata:
          {{- include "certrotor.podMetadata" (list . "hooks" "certrotor-renewal" (dict "certrotor/config" $config)) | nindent 10 }}
        spec:
          serviceAccountName: {{ quote $name }}
          restartPolicy: Never
          {{- include "certrotor.pod" (list . "hooks" (list (include "certrotor.configVolume" . | fromJson))) | nindent 10 }}
          containers:
            - name: certrotor
              args: [reconcile, --schedule, {{ toJson $schedule }}]
              terminationMessagePolicy: FallbackToLogsOnError
              {{- include "certrotor.container" (list . "hooks" list list) | nindent 14 }}
{{- end }}
