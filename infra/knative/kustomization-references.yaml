# Generated names end in a hash of the content, so a changed configuration makes a new revision.
nameReference:
  - kind: ConfigMap
    fieldSpecs:
      - group: serving.knative.dev
        kind: Service
        path: spec/template/spec/volumes/configMap/name
  - kind: Secret
    fieldSpecs:
      - group: serving.knative.dev
        kind: Service
        path: spec/template/spec/containers/envFrom/secretRef/name
