# For `certrotor serve`, scraped with its read token. docs/monitoring.md explains each.
groups:
  - name: certrotor
    rules:
      - alert: CertrotorBroken
        # The reason is an annotation and no label, so that a change of reason does not restart the wait.
        expr: max by (cluster, kind, name) (certrotor_state{state="Broken"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.name }} in {{ $labels.cluster }} is broken. /status has the remedy.'
          reason: &reason '{{ with printf "certrotor_state{cluster=%q,kind=%q,name=%q}" $labels.cluster $labels.kind $labels.name | query }}{{ . | first | label "reason" }}{{ end }}'
          runbook_url: &runbook '{{ or $externalLabels.certrotorDocs "docs" }}/reasons.md#:~:text={{ with printf "certrotor_state{cluster=%q,kind=%q,name=%q}" $labels.cluster $labels.kind $labels.name | query }}{{ . | first | label "reason" }}{{ end }}'

      - alert: CertrotorExpiringSoon
        # Both tests, so that neither a certificate of a day nor one of ten years alerts too early.
        expr: |
          max by (cluster, kind, name) (
            certrotor_expiry_timestamp_seconds - time() < 7 * 86400
            and
            certrotor_expiry_timestamp_seconds - time()
              < (certrotor_expiry_timestamp_seconds - certrotor_issued_timestamp_seconds) / 10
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
            certrotor_credential_expiry_timestamp_seconds - time() < 7 * 86400
            unless
            certrotor_credential_expiry_timestamp_seconds - time()
              >= (certrotor_credential_expiry_timestamp_seconds - certrotor_credential_issued_timestamp_seconds) / 10
            or
            certrotor_credential_expiry_timestamp_seconds - time() < 14 * 86400
            and on (cluster) certrotor_state{kind="Credential", reason="CredentialExpiring"}
          )
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'The credential for {{ $labels.cluster }} is about to expire, or has. Nothing there can be repaired without it.'
          reason: '{{ with printf "certrotor_state{cluster=%q,kind=`Credential`}" $labels.cluster | query }}{{ . | first | label "reason" }}{{ end }}'
          runbook_url: '{{ or $externalLabels.certrotorDocs "docs" }}/reasons.md#:~:text={{ with printf "certrotor_state{cluster=%q,kind=`Credential`}" $labels.cluster | query }}{{ . | first | label "reason" }}{{ end }}'

      - alert: CertrotorUnreachable
        # A bundle's unreachable source is no fault of the cluster that the bundle goes to.
        expr: max by (cluster) (certrotor_state{state="Unreachable", reason!="SourceUnreachable"})
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.cluster }} cannot be asked, so nothing there is repaired or renewed.'
          reason: '{{ with printf "certrotor_state{cluster=%q,state=`Unreachable`,reason!=`SourceUnreachable`}" $labels.cluster | query }}{{ . | first | label "reason" }}{{ end }}'
          runbook_url: '{{ or $externalLabels.certrotorDocs "docs" }}/reasons.md#:~:text={{ with printf "certrotor_state{cluster=%q,state=`Unreachable`,reason!=`SourceUnreachable`}" $labels.cluster | query }}{{ . | first | label "reason" }}{{ end }}'

      - alert: CertrotorUnknown
        expr: max by (cluster, kind, name) (certrotor_state{state="Unknown"})
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.name }} in {{ $labels.cluster }} has been Unknown for an hour. /status says what could not be seen.'
          reason: *reason
          runbook_url: *runbook

      - alert: CertrotorRenewalStuck
        # AwaitingReload ends within minutes. Short leaves can be seen in it time after time.
        expr: max by (cluster, kind, name) (certrotor_state{state=~"Due|Rotating", kind!~"TrustBundle|CertificateSigningRequest", reason!~"RolloutDeferred|AwaitingReload"})
        for: 6h
        labels: { severity: warning }
        annotations:
          summary: '{{ $labels.kind }} {{ $labels.name }} in {{ $labels.cluster }} has been due or rotating for 6 hours.'
          reason: *reason
          runbook_url: *runbook

      - alert: CertrotorBundleNotSynced
        expr: min by (cluster, name) (certrotor_bundle_synced) == 0
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: 'The trust bundle {{ $labels.name }} in {{ $labels.cluster }} is not as configured. /status has the cause.'
          reason: '{{ with printf "certrotor_bundle_synced{cluster=%q,name=%q}" $labels.cluster $labels.name | query }}{{ . | first | label "reason" }}{{ end }}'
          runbook_url: '{{ or $externalLabels.certrotorDocs "docs" }}/reasons.md#:~:text={{ with printf "certrotor_bundle_synced{cluster=%q,name=%q}" $labels.cluster $labels.name | query }}{{ . | first | label "reason" }}{{ end }}'

      - alert: CertrotorSweepsFailing
        expr: time() - max by (shard) (certrotor_sweep_success_timestamp_seconds) > 3600
        for: 15m
        labels: { severity: warning }
        annotations:
          summary: No sweep has succeeded for over an hour.
          runbook_url: &alerts '{{ or $externalLabels.certrotorDocs "docs" }}/monitoring.md#alerts'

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
        # Approval rules give results only while requests are pending.
        expr: absent(certrotor_state) and absent(certrotor_approval_rules)
        for: 15m
        labels: { severity: critical }
        annotations:
          summary: certrotor reports no results. It is down, or is scraped without a fleet-wide credential.
          runbook_url: *alerts
