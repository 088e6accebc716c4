apiVersion: batch/v1
kind: CronJob
metadata:
  name: certrotor
  namespace: certrotor
spec:
  # Each run is told the schedule, to know what cannot wait for the next.
  schedule: &schedule '*/5 * * * *'
  concurrencyPolicy: Forbid
  startingDeadlineSeconds: 240
  jobTemplate:
    spec:
      # A run may stop anywhere, and the next one is the retry.
      activeDeadlineSeconds: 270
      backoffLimit: 0
      template:
        spec:
          serviceAccountName: certrotor-function
          restartPolicy: Never
          containers:
            - name: certrotor
              image: certrotor
              args: [reconcile, --schedule, *schedule]
              resources:
                requests: { cpu: 100m, memory: 256Mi }
                limits: { memory: 512Mi }
              securityContext:
                runAsNonRoot: true
                allowPrivilegeEscalation: false
                readOnlyRootFilesystem: true
                capabilities: { drop: [ALL] }
                seccompProfile: { type: RuntimeDefault }
              volumeMounts:
                - { name: config, mountPath: /etc/certrotor, readOnly: true }
                - { name: clusters, mountPath: /etc/certrotor-clusters, readOnly: true }
          volumes:
            - name: config
              configMap: { name: certrotor }
            - name: clusters
              secret: { secretName: certrotor-clusters }
