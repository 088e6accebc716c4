# Workload identity and a proxy. Keep your cloud's lines, and delete the rest.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: certrotor-function
  namespace: certrotor
  annotations:
    eks.amazonaws.com/role-arn: arn:aws:iam::111122223333:role/certrotor
    iam.gke.io/gcp-service-account: certrotor@PROJECT.iam.gserviceaccount.com
    azure.workload.identity/client-id: CLIENT_ID
---
apiVersion: batch/v1
kind: CronJob
metadata:
  name: certrotor
  namespace: certrotor
spec:
  jobTemplate:
    spec:
      template:
        metadata:
          labels:
            azure.workload.identity/use: 'true'
        spec:
          containers:
            - name: certrotor
              env:
                - { name: HTTPS_PROXY, value: 'http://proxy.example.com:3128' }
                # The kubelet fills in the address of the pod's own API server.
                - { name: NO_PROXY, value: '$(KUBERNETES_SERVICE_HOST),.svc,.cluster.local' }
