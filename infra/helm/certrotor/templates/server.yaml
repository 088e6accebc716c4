{{- if .Values.server.enabled }}
{{- $server := .Values.server }}
{{- $name := include "certrotor.name" . }}
{{- $us := list . "certrotor-server" }}
{{- $metadata := dict "name" $name "namespace" .Release.Namespace "labels" (include "certrotor.labels" $us | fromYaml) }}

{{- $config := deepCopy $server.config }}
{{- if not $config.certificates }}
{{- fail "server.config.certificates is required: list the certificates to keep valid" }}
{{- end }}
{{- if and $server.kubeconfigSecrets (not $config.clusters) }}
{{- $sources := list }}
{{- range $server.kubeconfigSecrets }}
{{- $sources = append $sources (dict "kubeconfig" (print "/etc/certrotor-clusters/" .)) }}
{{- end }}
{{- $_ := set $config "clusters" $sources }}
{{- end }}

{{- /* Beyond loopback, serve does not start without a way to authenticate events. */}}
{{- $env := $server.env | default list }}
{{- $events := $config.events | default dict }}
{{- if not $events.auth }}
{{- $_ := set $config "events" (set $events "auth" (dict "token" (dict "env" "CERTROTOR_TOKEN"))) }}
{{- $secret := $server.tokenSecret | default (print $name "-token") }}
{{- $env = append $env (dict "name" "CERTROTOR_TOKEN" "valueFrom" (dict "secretKeyRef" (dict "name" $secret "key" "token"))) }}
{{- if not $server.tokenSecret }}
---
apiVersion: v1
kind: Secret
metadata: {{ merge (dict "name" $secret) $metadata | toJson }}
data:
  token: {{ lookup "v1" "Secret" .Release.Namespace $secret | dig "data" "token" (randAlphaNum 48 | b64enc) | quote }}
{{- end }}
{{- end }}
---
apiVersion: v1
kind: ServiceAccount
metadata: {{ merge (dict "annotations" $server.serviceAccountAnnotations) $metadata | toJson }}
---
apiVersion: v1
kind: ConfigMap
metadata: {{ toJson $metadata }}
data:
  certrotor.yaml: {{ toPrettyJson $config | toJson }}
---
apiVersion: v1
kind: Service
metadata: {{ toJson $metadata }}
spec:
  selector:
    {{- include "certrotor.selector" $us | nindent 4 }}
  ports:
    - { name: http, port: {{ int $server.port }}, targetPort: http }
---
apiVersion: apps/v1
kind: Deployment
metadata: {{ toJson $metadata }}
spec:
  replicas: {{ int $server.replicas }}
  selector:
    matchLabels:
      {{- include "certrotor.selector" $us | nindent 6 }}
  template:
    metadata:
      labels: {{ include "certrotor.podLabels" $us }}
      {{- /* The configuration is read once, so a change has to roll the pods. */}}
      annotations: {{ merge (dict "checksum/config" (toJson $config | sha256sum)) .Values.podAnnotations | toJson }}
    spec:
      serviceAccountName: {{ quote $name }}
      {{- include "certrotor.pod" . | nindent 6 }}
      containers:
        - name: certrotor
          args: [serve, --host, 0.0.0.0, --port, "8080"{{ if $server.watch }}, --watch{{ end }}]
          env: {{ toJson $env }}
          {{- include "certrotor.container" . | nindent 10 }}
          ports:
            - { name: http, containerPort: 8080 }
          readinessProbe:
            httpGet: { path: /readyz, port: http }
          livenessProbe:
            httpGet: { path: /healthz, port: http }
            timeoutSeconds: 5
            failureThreshold: 6
          volumeMounts:
            - { name: config, mountPath: /etc/certrotor, readOnly: true }
            {{- range $index, $secret := $server.kubeconfigSecrets }}
            - { name: clusters-{{ $index }}, mountPath: /etc/certrotor-clusters/{{ $secret }}, readOnly: true }
            {{- end }}
      volumes:
        - name: config
          configMap: { name: {{ quote $name }} }
        {{- range $index, $secret := $server.kubeconfigSecrets }}
        - name: clusters-{{ $index }}
          secret: { secretName: {{ quote $secret }} }
        {{- end }}
{{- if $server.serviceMonitor.enabled }}
---
apiVersion: monitoring.coreos.com/v1
kind: ServiceMonitor
metadata: {{ mergeOverwrite (deepCopy $metadata) (dict "labels" $server.serviceMonitor.labels) | toJson }}
spec:
  selector:
    matchLabels:
      {{- include "certrotor.selector" $us | nindent 6 }}
  endpoints:
    - { port: http, path: /metrics, interval: {{ toJson $server.serviceMonitor.interval }} }
{{- end }}
{{- end }}
