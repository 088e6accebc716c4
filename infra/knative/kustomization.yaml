apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, service.yaml, eventing.yaml]
configurations: [kustomization-references.yaml]
images:
  - name: certrotor
    newName: registry.example.com/certrotor
    newTag: 0.2.0
configMapGenerator:
  - name: certrotor
    namespace: certrotor
    files: [certrotor.yaml]
  # Never applied. A replacement cannot read the Secret, whose values are in base64.
  - name: plain-token
    envs: [secrets.env]
    options:
      annotations: { config.kubernetes.io/local-config: 'true' }
secretGenerator:
  - name: certrotor-auth
    namespace: certrotor
    envs: [secrets.env]
replacements:
  - source: { kind: ConfigMap, name: plain-token, fieldPath: data.CERTROTOR_TRIGGER_TOKEN }
    targets:
      - select: { kind: Trigger }
        fieldPaths: [spec.subscriber.uri]
        options: { delimiter: '=', index: 1 }
