apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, cronjob.yaml]
# For workload identity or a proxy:
# patches: [{ path: kustomization-patch.yaml }]
# So that a patch of the schedule reaches --schedule too. An overlay that patches it needs a copy.
replacements:
  - source: { kind: CronJob, fieldPath: spec.schedule }
    targets:
      - select: { kind: CronJob }
        fieldPaths: ['spec.jobTemplate.spec.template.spec.containers.[name=certrotor].args.2']
images:
  - name: certrotor
    newName: registry.example.com/certrotor
    newTag: 0.2.0
configMapGenerator:
  - name: certrotor
    namespace: certrotor
    files: [certrotor.yaml]
