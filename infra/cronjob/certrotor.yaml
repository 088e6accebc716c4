apiVersion: certrotor/v1
kind: Fleet
clusters:
  - kubeconfig: /etc/certrotor-clusters
certificates:
  - name: kueue
    secret: kueue-system/kueue-webhook-server-cert
    service: kueue-system/kueue-webhook-service
