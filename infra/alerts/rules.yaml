# For `certrotor serve`, scraped with its read token. docs/reference/metrics.md explains each.
# Within an expression, a wait is written in minutes: 2 * 60.
groups:
  - name: certrotor
    rules:
      - record: certrotor:state
        # A cluster's results outlast a restart of serve or a missed scrape, which would reset every wait.
        expr: |
          max by (cluster, kind, name, state, reason) (
            certrotor_state
            or
            last_over_time(certrotor_state[10m])
            unless on (cluster) (certrotor_state or certrotor_cluster_checked_timestamp_seconds > 0)
          )

      - record: certrotor:failing_timestamp_seconds
        # No pod takes calls while a server is Starting.
        expr: |
          max by (cluster, kind, name) (
            certrotor_checked_timestamp_seconds
            and ignoring (state, reason)
            (certrotor_state{state="Broken"} or certrotor_state{reason="Starting"})
          )

      - record: certrotor:working_timestamp_seconds
        expr: |
          max by (cluster, kind, name) (
            certrotor_checked_timestamp_seconds
            and ignoring (state, reason)
            certrotor_state{state!~"Broken|Unreachable|Unknown"}
          )

      - alert: CertrotorBroken
        # A result stands until the next check, so its age does not show that a fault has lasted. A second
        # check does. Without one, or if the server never gets beyond Starting, ten minutes will do.
        # It ends when the result is gone, or a later check finds it working and no replica disagrees.
        expr: |
          (
            max_over_time(certrotor:failing_timestamp_seconds[15m])
              - min_over_time(certrotor:failing_timestamp_seconds[15m]) >= 2 * 60
            and on (cluster, kind, name) max_over_time(certrotor:state{state="Broken"}[15m])
            or
            max_over_time(certrotor:failing_timestamp_seconds[3m])
            and max_over_time(certrotor:failing_timestamp_seconds[3m] offset 10m)
            unless max_over_time(certrotor:working_timestamp_seconds[10m])
          )
          and on (cluster, kind, name) certrotor:state
          unless (
            max_over_time(certrotor:working_timestamp_seconds[15m])
              > max_over_time(certrotor:failing_timestamp_seconds[15m])
            unless certrotor:failing_timestamp_seconds
          )
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.name }} in {{ $labels.cluster }} is broken. /status has the remedy.'
          # The reason is an annotation and no label, so that a change of reason is not a new alert.
          reason: &reason '{{ with printf "certrotor_state{cluster=%[1]q,kind=%[2]q,name=%[3]q,state=`Broken`} or certrotor_state{cluster=%[1]q,kind=%[2]q,name=%[3]q}" $labels.cluster $labels.kind $labels.name | query }}{{ . | first | label "reason" }}{{ end }}'
          runbook_url: &runbook '{{ or $externalLabels.certrotorDocs "docs" }}/reference/reasons.md#{{ with printf "certrotor_state{cluster=%[1]q,kind=%[2]q,name=%[3]q,state=`Broken`} or certrotor_state{cluster=%[1]q,kind=%[2]q,name=%[3]q}" $labels.cluster $labels.kind $labels.name | query }}{{ . | first | label "reason" | toLower }}{{ end }}'

      - alert: CertrotorExpiringSoon
        # Both limits, so that neither a certificate of a day nor one of ten years alerts too early.
        expr: |
          max by (cluster, kind, name) (
            last_over_time(certrotor_expiry_timestamp_seconds[5m]) - time() < clamp_max(
              (last_over_time(certrotor_expiry_timestamp_seconds[5m]) - last_over_time(certrotor_issued_timestamp_seconds[5m])) / 10,
              7 * 86400
            )
          )
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.name }} in {{ $labels.cluster }} is about to expire, or has.'
          reason: *reason
          runbook_url: *runbook

      - alert: CertrotorCredentialExpiring
        # As above, but a credential need not say when it was issued. One that nothing renews has 14 days.
        expr: |
          max by (cluster) (
            last_over_time(certrotor_credential_expiry_timestamp_seconds[5m]) - time() < 7 * 86400
            unless
            last_over_time(certrotor_credential_expiry_timestamp_seconds[5m]) - time()
              >= (last_over_time(certrotor_credential_expiry_timestamp_seconds[5m]) - last_over_time(certrotor_credential_issued_timestamp_seconds[5m])) / 10
            or
            last_over_time(certrotor_credential_expiry_timestamp_seconds[5m]) - time() < 14 * 86400
            and on (cluster) certrotor:state{kind="Credential", reason="CredentialExpiring"}
          )
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'The credential for {{ $labels.cluster }} is about to expire, or has. Nothing there can be repaired without it.'
          reason: '{{ with printf "certrotor_state{cluster=%q,kind=`Credential`}" $labels.cluster | query }}{{ . | first | label "reason" }}{{ end }}'
          runbook_url: '{{ or $externalLabels.certrotorDocs "docs" }}/reference/reasons.md#{{ with printf "certrotor_state{cluster=%q,kind=`Credential`}" $labels.cluster | query }}{{ . | first | label "reason" | toLower }}{{ end }}'

      - alert: CertrotorUnreachable
        # A bundle's unreachable source is no fault of the cluster that the bundle goes to.
        expr: max by (cluster) (certrotor:state{state="Unreachable", reason!="SourceUnreachable"})
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.cluster }} cannot be asked, so nothing there is repaired or renewed.'
          reason: '{{ with printf "certrotor_state{cluster=%q,state=`Unreachable`,reason!=`SourceUnreachable`}" $labels.cluster | query }}{{ . | first | label "reason" }}{{ end }}'
          runbook_url: '{{ or $externalLabels.certrotorDocs "docs" }}/reference/reasons.md#{{ with printf "certrotor_state{cluster=%q,state=`Unreachable`,reason!=`SourceUnreachable`}" $labels.cluster | query }}{{ . | first | label "reason" | toLower }}{{ end }}'

      - alert: CertrotorUnknown
        expr: max by (cluster, kind, name) (certrotor:state{state="Unknown", reason!="NoLongerCovered"})
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.name }} in {{ $labels.cluster }} has been Unknown for an hour. /status says what could not be seen.'
          reason: *reason
          runbook_url: *runbook

      - alert: CertrotorClusterLeft
        expr: max by (cluster, kind, name) (certrotor:state{reason="NoLongerCovered"})
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.cluster }} {{ if eq $labels.name $labels.cluster }}has left the fleet, so nothing there is renewed or repaired{{ else }}no longer matches the clusterSelector of {{ $labels.name }}, which is not kept up there{{ end }}.'
          reason: *reason
          runbook_url: *runbook

      - alert: CertrotorNotChecked
        # The cluster's own time is for one that has no result, or none yet.
        expr: |
          max by (cluster) (
            time() - max by (cluster, kind, name) (certrotor_checked_timestamp_seconds or certrotor_cluster_checked_timestamp_seconds)
          ) > 3 * scalar(max(certrotor_sweep_interval_seconds))
          or
          max by (cluster) (certrotor_cluster_checked_timestamp_seconds) == 0
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'Sweeps are missing {{ $labels.cluster }}, so an outage there would not show.'
          runbook_url: &alerts '{{ or $externalLabels.certrotorDocs "docs" }}/reference/metrics.md#alerts'

      - alert: CertrotorRenewalStuck
        # AwaitingReload ends within minutes. Short leaves can be seen in it time after time.
        expr: max by (cluster, kind, name) (certrotor:state{state=~"Due|Rotating", kind!~"TrustBundle|CertificateSigningRequest", reason!~"RolloutDeferred|AwaitingReload"})
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.name }} in {{ $labels.cluster }} has been due or rotating for 6 hours.'
          reason: *reason
          runbook_url: *runbook

      - alert: CertrotorBundleNotSynced
        expr: max by (cluster, name) (certrotor:state{kind="TrustBundle", state!="Healthy"})
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'The trust bundle {{ $labels.name }} in {{ $labels.cluster }} is not as configured. /status has the cause.'
          reason: '{{ with printf "certrotor_bundle_synced{cluster=%q,name=%q}" $labels.cluster $labels.name | query }}{{ . | first | label "reason" }}{{ end }}'
          runbook_url: '{{ or $externalLabels.certrotorDocs "docs" }}/reference/reasons.md#{{ with printf "certrotor_bundle_synced{cluster=%q,name=%q}" $labels.cluster $labels.name | query }}{{ . | first | label "reason" | toLower }}{{ end }}'

      - alert: CertrotorSweepsFailing
        expr: time() - max by (shard) (certrotor_sweep_success_timestamp_seconds) > 60 * 60
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: No sweep has succeeded for over an hour.
          runbook_url: *alerts

      - alert: CertrotorConfigRefused
        expr: min by (shard) (certrotor_config_last_reload_successful) == 0
        for: 10m
        labels: { severity: warning }
        annotations:
          summary: The configuration file is refused, and certrotor would not start with it. An earlier one goes on. The log has the cause.
          runbook_url: *alerts

      - alert: CertrotorQueueBacklog
        expr: max by (queue) (certrotor_queue_depth) > 100
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: 'The {{ $labels.queue }} queue is not keeping up.'
          runbook_url: *alerts

      - alert: CertrotorShardMissing
        # The other shards' results keep CertrotorSilent quiet.
        expr: count(count by (shard) (certrotor_shards)) < max(certrotor_shards)
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: A shard is down, so its clusters are neither renewed nor reported.
          runbook_url: *alerts

      - alert: CertrotorSilent
        # It goes by clusters and not by results, since a fleet may rightly have none.
        expr: |
          absent(certrotor_clusters)
          or
          max by (shard) (certrotor_clusters) > 0
          unless on (shard) (
            certrotor_cluster_checked_timestamp_seconds > 0
            unless
            time() - certrotor_cluster_checked_timestamp_seconds > 3 * scalar(max(certrotor_sweep_interval_seconds))
          )
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: certrotor is down, checks no cluster, or is scraped without a fleet-wide credential.
          runbook_url: *alerts
