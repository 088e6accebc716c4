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
{{- /* Not a ConfigMap, which a webhook that has no caBundle yet could refuse. */}}
{{- $file := dict "path" "certrotor.yaml" "fieldRef" (dict "fieldPath" "metadata.annotations['certrotor/config']") }}
{{- $volume := dict "name" "config" "downwardAPI" (dict "items" (list $file)) }}
{{- $duties := dict "reconcile" "pre-install,post-install,pre-upgrade,post-upgrade,pre-rollback,post-rollback" }}
{{- if .Values.hooks.cleanup }}
{{- $_ := set $duties "cleanup" "post-delete" }}
{{- end }}

{{- range $duty, $events := $duties }}
{{- $name := printf "%s-%s" (include "certrotor.name" $) $duty }}
{{- /* Releases in two namespaces may have one name. */}}
{{- $role := printf "%s:%s" $.Release.Namespace $name }}
{{- /*
When a Job fails, Helm before 3.19 leaves its account and roles. As post-delete hooks too, they are
replaced and removed at uninstall. Cleanup goes first, so that its failure does not bring them back.
*/}}
{{- $mayStay := and $.Values.hooks.cleanup (semverCompare "<3.19.0-0" $.Capabilities.HelmVersion.Version) }}
{{- $rightsEvents := and $mayStay (eq $duty "reconcile") | ternary (print $events ",post-delete") $events }}
{{- $weight := and $mayStay (eq $duty "cleanup") | ternary -35 -20 }}
{{- $early := include "certrotor.hook" (dict "root" $ "events" $rightsEvents "weight" $weight) }}
---
apiVersion: v1
kind: ServiceAccount
metadata:
  name: {{ quote $name }}
  namespace: {{ quote $.Release.Namespace }}
  {{- $early | nindent 2 }}
{{- range $namespace, $grants := include "certrotor.grants" (list $certificates $duty) | fromJson }}
{{- $kind := empty $namespace | ternary "ClusterRole" "Role" }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}
metadata:
  name: {{ quote $role }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- $early | nindent 2 }}
rules:
  {{- include "certrotor.rules" $grants | trim | nindent 2 }}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: {{ $kind }}Binding
metadata:
  name: {{ quote $role }}
  {{- with $namespace }}
  namespace: {{ quote . }}
  {{- end }}
  {{- include "certrotor.hook" (dict "root" $ "events" $rightsEvents "weight" (add $weight 5)) | nindent 2 }}
roleRef: { apiGroup: rbac.authorization.k8s.io, kind: {{ $kind }}, name: {{ quote $role }} }
subjects:
  - { kind: ServiceAccount, name: {{ quote $name }}, namespace: {{ quote $.Release.Namespace }} }
{{- end }}

{{- $commands := list (list "reconcile" "--wait") }}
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
