apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources: [../base, cronjob.yaml]
# For workload identity or a proxy:
# patches: [{ path: kustomization-patch.yaml }]
images:
  - name: certrotor
    newName: registry.example.com/certrotor
    newTag: 0.2.0
configMapGenerator:
  - name: certrotor
    namespace: certrotor
    files: [certrotor.yaml]
