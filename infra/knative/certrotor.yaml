apiVersion: certrotor/v1
kind: Fleet
schedule: 'off' # The PingSource has the schedule: a timer would die at scale to zero.
events:
  fanOut: true
  sinkToken: { file: /var/run/certrotor-broker/token }
  auth:
    readToken: { env: CERTROTOR_READ_TOKEN }
    clusterTokenKey: { env: CERTROTOR_CLUSTER_KEY }
clusters:
  - kubeconfig: /etc/certrotor-clusters
certificates:
  - name: kueue
    secret: kueue-system/kueue-webhook-server-cert
    service: kueue-system/kueue-webhook-service
