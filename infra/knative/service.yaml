apiVersion: serving.knative.dev/v1
kind: Service
metadata:
  name: certrotor
  namespace: certrotor
spec:
  template:
    metadata:
      annotations:
        autoscaling.knative.dev/max-scale: '10'
    spec:
      serviceAccountName: certrotor-function
      containerConcurrency: 32
      timeoutSeconds: 300 # Longer than sweepTimeout, for which a ping may wait on the Broker.
      containers:
        - name: certrotor
          image: certrotor
          args: [serve, --host, 0.0.0.0]
          env:
            # The Broker's status.address.url, as the default Broker class forms it.
            - name: K_SINK
              value: http://broker-ingress.knative-eventing.svc.cluster.local/certrotor/certrotor
          envFrom:
            - secretRef: { name: certrotor-auth }
          readinessProbe:
            httpGet: { path: /readyz }
          livenessProbe:
            httpGet: { path: /healthz }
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
            - { name: broker, mountPath: /var/run/certrotor-broker, readOnly: true }
      volumes:
        - name: config
          configMap: { name: certrotor }
        - name: clusters
          secret: { secretName: certrotor-clusters }
        # The Broker demands this token under authentication-oidc, and ignores it otherwise.
        - name: broker
          projected:
            sources:
              - serviceAccountToken:
                  audience: eventing.knative.dev/broker/certrotor/certrotor
                  expirationSeconds: 3600
                  path: token
