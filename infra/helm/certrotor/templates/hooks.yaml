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
{{- $duties := dict "reconcile" "pre-install,post-install,pre-upgrade,post-upgrade,pre-rollback,post-rollback" }}
{{- if .Values.hooks.cleanup }}
{{- $_ := set $duties "cleanup" "post-delete" }}
{{- end }}

{{- range $duty, $events := $duties }}
{{- $name := printf "%s-%s" (include "certrotor.name" $) $duty }}
{{- /* Releases in two namespaces may have one name. */}}
{{- $role := printf "%s:%s" $.Release.Namespace $name }}
{{- $early := include "certrotor.hook" (dict "root" $ "events" $events "weight" -20) }}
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
  {{- include "certrotor.hook" (dict "root" $ "events" $events "weight" -15) | nindent 2 }}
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
  {{- include "certrotor.hook" (dict "root" $ "events" $events "weight" -10) | nindent 2 }}
spec:
  backoffLimit: {{ int $.Values.hooks.backoffLimit }}
  activeDeadlineSeconds: {{ int $.Values.hooks.activeDeadlineSeconds }}
  template:
    metadata:
      labels: {{ include "certrotor.podLabels" (list $ "certrotor-hook") }}
      {{- /* Not a ConfigMap, which a webhook that has no caBundle yet could refuse. */}}
      annotations: {{ merge (dict "certrotor/config" $config) $.Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ quote $name }}
      restartPolicy: Never
      {{- include "certrotor.pod" $ | nindent 6 }}
      containers:
        {{- range $index, $args := $commands }}
        - name: {{ $duty }}-{{ $index }}
          args: {{ toJson $args }}
          terminationMessagePolicy: FallbackToLogsOnError
          {{- include "certrotor.container" $ | nindent 10 }}
          volumeMounts:
            - { name: config, mountPath: /etc/certrotor, readOnly: true }
        {{- end }}
      volumes:
        - name: config
          downwardAPI:
            items:
              - path: certrotor.yaml
                fieldRef:
                  fieldPath: metadata.annotations['certrotor/config']
{{- end }}
{{- end }}
