# A ping reaches the function, which sends the Broker one certrotor.reconcile for each cluster.
# Each comes back as a request of its own, with its own retries. Results go to the same Broker,
# and no Trigger here matches them.
apiVersion: sources.knative.dev/v1
kind: PingSource
metadata:
  name: certrotor
  namespace: certrotor
spec:
  schedule: '*/5 * * * *'
  sink:
    ref: { apiVersion: eventing.knative.dev/v1, kind: Broker, name: certrotor }
---
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: certrotor
  namespace: certrotor
  annotations:
    # From Knative 1.17: take an event at once, rather than when its subscribers have answered.
    messaging.knative.dev/async-handler: 'true'
spec:
  # Few enough retries to be over before the next ping.
  delivery:
    retry: 4
    backoffPolicy: exponential
    backoffDelay: PT2S
    deadLetterSink:
      ref: { apiVersion: eventing.knative.dev/v1, kind: Broker, name: certrotor-dead-letters }
---
# Subscribe your alerting to this one. Without a Trigger, what arrives here is dropped.
# A dead letter holds its Trigger's address with the token, so that token can only send hints.
apiVersion: eventing.knative.dev/v1
kind: Broker
metadata:
  name: certrotor-dead-letters
  namespace: certrotor
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: certrotor-ping
  namespace: certrotor
spec:
  broker: certrotor
  filter:
    attributes: { type: dev.knative.sources.ping }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: certrotor }
    uri: /?token=unset # A Trigger cannot send headers. The kustomization fills this in.
---
apiVersion: eventing.knative.dev/v1
kind: Trigger
metadata:
  name: certrotor-reconcile
  namespace: certrotor
spec:
  broker: certrotor
  filter:
    attributes: { type: certrotor.reconcile }
  subscriber:
    ref: { apiVersion: serving.knative.dev/v1, kind: Service, name: certrotor }
    uri: /?token=unset # A Trigger cannot send headers. The kustomization fills this in.
