{{- $name := quote .Release.Name -}}
apiVersion: apps/v1
kind: Deployment
metadata:
  name: {{ $name }}
spec:
  selector:
    matchLabels: { app: {{ $name }} }
  template:
    metadata:
      labels: { app: {{ $name }} }
    spec:
      containers:
        - name: webhook
          image: {{ quote .Values.image }}
          volumeMounts:
            - { name: tls, mountPath: /tls, readOnly: true }
      volumes:
        - name: tls
          secret: { secretName: {{ .Release.Name }}-tls }
---
apiVersion: v1
kind: Service
metadata:
  name: {{ $name }}
spec:
  {{- with .Values.externalName }}
  type: ExternalName
  externalName: {{ quote . }}
  {{- else }}
  selector: { app: {{ $name }} }
  {{- end }}
  ports:
    - port: {{ int .Values.port }}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingWebhookConfiguration
metadata:
  name: {{ $name }}
webhooks:
  - name: configmaps.example.com
    admissionReviewVersions: [v1]
    sideEffects: None
    failurePolicy: Fail
    # No caBundle, not even an empty one: an upgrade would write it over certrotor's.
    clientConfig:
      service:
        namespace: {{ quote .Release.Namespace }}
        name: {{ $name }}
        port: {{ int .Values.port }}
        path: /validating
    namespaceSelector:
      matchLabels: { kubernetes.io/metadata.name: {{ quote .Release.Namespace }} }
    rules:
      - { apiGroups: [""], apiVersions: [v1], operations: [CREATE, UPDATE], resources: [configmaps] }
