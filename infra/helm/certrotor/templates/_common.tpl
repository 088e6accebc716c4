{{/* At most 50 characters, so that a Job's name with its suffix is still a label value. */}}
{{- define "certrotor.name" -}}
{{- $chart := .Values.nameOverride | default .Chart.Name | lower -}}
{{- $name := eq .Release.Name $chart | ternary $chart (printf "%s-%s" .Release.Name $chart) | replace "." "-" -}}
{{- if gt (len $name) 50 -}}
{{- $name = printf "%s-%s" (trunc 41 $name) (sha256sum $name | trunc 8) -}}
{{- end -}}
{{- $name -}}
{{- end -}}

{{/* The next three take (list $ COMPONENT). */}}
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

{{- define "certrotor.podLabels" -}}
{{- merge (include "certrotor.labels" . | fromYaml) (first .).Values.podLabels | toJson -}}
{{- end -}}

{{- define "certrotor.pod" -}}
enableServiceLinks: false
securityContext:
  runAsNonRoot: true
  seccompProfile: { type: RuntimeDefault }
{{- range $key, $value := pick .Values "imagePullSecrets" "nodeSelector" "tolerations" "affinity" "priorityClassName" }}
{{- if $value }}
{{ $key }}: {{ toJson $value }}
{{- end }}
{{- end }}
{{- end -}}

{{- define "certrotor.container" -}}
{{- $image := .Values.image -}}
{{- $repository := required "image.repository is required: build infra/Dockerfile, push it, and name it here" $image.repository -}}
{{- $version := empty $image.digest | ternary (printf ":%s" ($image.tag | default .Chart.AppVersion)) (printf "@%s" $image.digest) -}}
image: {{ print $repository $version | toJson }}
imagePullPolicy: {{ $image.pullPolicy }}
resources: {{ toJson .Values.resources }}
securityContext:
  allowPrivilegeEscalation: false
  readOnlyRootFilesystem: true
  capabilities: { drop: [ALL] }
{{- end -}}

{{- define "certrotor.fleetMounts" -}}
volumeMounts:
  - { name: config, mountPath: /etc/certrotor, readOnly: true }
  {{- range $index, $secret := .Values.server.kubeconfigSecrets }}
  - { name: clusters-{{ $index }}, mountPath: /etc/certrotor-clusters/{{ $secret }}, readOnly: true }
  {{- end }}
{{- end -}}

{{- define "certrotor.fleetVolumes" -}}
volumes:
  - name: config
    configMap: { name: {{ include "certrotor.name" . | quote }} }
  {{- range $index, $secret := .Values.server.kubeconfigSecrets }}
  - name: clusters-{{ $index }}
    secret: { secretName: {{ quote $secret }} }
  {{- end }}
{{- end -}}
