apiVersion: v1
kind: Namespace
metadata:
  name: certrotor
  labels:
    pod-security.kubernetes.io/enforce: restricted
---
# It has no rights here. The fleet's credentials come from the Secret certrotor-clusters.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: certrotor-function
  namespace: certrotor
automountServiceAccountToken: false
