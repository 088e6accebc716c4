# Your webhook server. It reads /tls/tls.crt and /tls/tls.key.
image: registry.example.com/webhook:1.0.0
port: 8443
# A host to call in place of the pods, for a server that runs outside the cluster.
externalName: ''

certrotor:
  image:
    repository: registry.example.com/certrotor
  hooks:
    certificates:
      - name: webhook
        secret: '{{ .Release.Name }}-tls'
        service: '{{ .Release.Name }}'
        targets: ['validatingwebhookconfiguration/{{ .Release.Name }}']
        # All that renewal may restart, should its pods not load a new certificate.
        workloads: ['deployment/{{ .Release.Name }}']
