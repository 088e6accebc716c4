{{- /*
The accounts and roles are hooks too. They exist before the release's objects do and after those
are gone, and Helm removes them as soon as their Job has ended.
*/ -}}
{{- define "certrotor.hook" -}}
labels:
  {{- include "certrotor.labels" (list .root "certrotor-hook") | nindent 2 }}
annotations:
  helm.sh/hook: {{ .events }}
  helm.sh/hook-weight: {{ .weight | quote }}
  helm.sh/hook-delete-policy: before-hook-creation,hook-succeeded
{{- end -}}

{{- if .Values.hooks.certificates }}
{{- $config := include "certrotor.hookConfig" . }}
{{- $certificates := (fromJson $config).certificates }}
{{- $volume := include "certrotor.configVolume" . | fromJson }}
{{- $duties := dict "reconcile" "pre-install,post-install,pre-upgrade,post-upgrade,pre-rollback,post-rollback" }}
{{- if .Values.hooks.cleanup }}
{{- $_ := set $duties "cleanup" "post-delete" }}
{{- end }}

{{- range $duty, $events := $duties }}
{{- $name := printf "%s-%s" (include "certrotor.name" $) $duty }}
{{- /*
When a Job fails, Helm before 3.19 leaves its account and roles. As post-delete hooks too, they are
replaced and removed at uninstall. Cleanup goes first, so that its failure does not bring them back.
*/}}
{{- $mayStay := and $.Values.hooks.cleanup (semverCompare "<3.19.0-0" $.Capabilities.HelmVersion.Version) }}
{{- $rightsEvents := and $mayStay (eq $duty "reconcile") | ternary (print $events ",post-delete") $events }}
{{- $weight := and $mayStay (eq $duty "cleanup") | ternary -35 -20 }}
{{- $early := include "certrotor.hook" (dict "root" $ "events" $rightsEvents "weight" $weight) }}
{{- $later := include "certrotor.hook" (dict "root" $ "events" $rightsEvents "weight" (add $weight 5)) }}
{{- $grants := include "certrotor.grants" (list $config $duty) }}
{{- include "certrotor.account" (dict "root" $ "name" $name "grants" $grants "metadata" $early "bindingMetadata" $later) }}

{{- $args := list "reconcile" "--wait" }}
{{- /* A schedule that every renewal would refuse fails the release, while someone is looking. */}}
{{- with include "certrotor.renewalSchedule" $ }}
{{- $args = concat $args (list "--schedule" .) }}
{{- end }}
{{- $commands := list $args }}
{{- if eq $duty "cleanup" }}
{{- $commands = list }}
{{- range $certificates }}
{{- /* The kubelet would expand $(NAME). */}}
{{- $commands = append $commands (list "cleanup" "--" (replace "$" "$$" .name)) }}
{{- end }}
{{- end }}
---
apiVersion: batch/v1
kind: Job
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $.Release.Namespace }}
  {{- include "certrotor.hook" (dict "root" $ "events" $events "weight" (add $weight 10)) | nindent 2 }}
spec:
  backoffLimit: {{ int $.Values.hooks.backoffLimit }}
  activeDeadlineSeconds: {{ int $.Values.hooks.activeDeadlineSeconds }}
  template:
    metadata:
      {{- include "certrotor.podMetadata" (list $ "hooks" "certrotor-hook" (dict "certrotor/config" $config)) | nindent 6 }}
    spec:
      serviceAccountName: {{ quote $name }}
      restartPolicy: Never
      {{- include "certrotor.pod" (list $ "hooks" (list $volume)) | nindent 6 }}
      containers:
        {{- range $index, $args := $commands }}
        - name: {{ $duty }}-{{ $index }}
          args: {{ toJson $args }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "certrotor.container" (list $ "hooks" list list) | nindent 10 }}
        {{- end }}
{{- end }}
{{- end }}
