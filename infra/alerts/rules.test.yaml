# promtool test rules infra/alerts/rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a fault alerts after ten minutes, even if its reason changes, and a repaired one does not
    interval: 1m
    external_labels: { certrotorDocs: 'https://docs.example' }
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Broken", reason="Expired"}'
        values: '1x4 stale'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Broken", reason="Conflict"}'
        values: '_x5 1x20'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="mended", state="Broken", reason="Expired"}'
        values: '1x4 stale'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="fine", state="Healthy", reason="Valid"}'
        values: '1x20'
    alert_rule_test:
      - { alertname: CertrotorBroken, eval_time: 9m, exp_alerts: [] }
      - alertname: CertrotorBroken
        eval_time: 11m
        exp_alerts:
          - exp_labels: { cluster: eu, kind: Certificate, name: shop, severity: critical }
            exp_annotations:
              summary: Certificate shop in eu is broken. /status has the remedy.
              reason: 'Conflict'
              runbook_url: 'https://docs.example/reasons.md#:~:text=Conflict'

  - name: what stays unknown for an hour alerts, and what clears up sooner does not
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="Cluster", name="eu", state="Unknown", reason="NoLongerCovered"}'
        values: '1x70'
      - series: 'certrotor_state{cluster="(fleet)", kind="Cluster", name="discovery", state="Unknown", reason="NothingMatches"}'
        values: '1x50 stale'
    alert_rule_test:
      - { alertname: CertrotorUnknown, eval_time: 59m, exp_alerts: [] }
      - alertname: CertrotorUnknown
        eval_time: 61m
        exp_alerts:
          - exp_labels: { cluster: eu, kind: Cluster, name: eu, severity: warning }
            exp_annotations:
              summary: Cluster eu in eu has been Unknown for an hour. /status says what could not be seen.
              reason: 'NoLongerCovered'
              runbook_url: 'docs/reasons.md#:~:text=NoLongerCovered'

  - name: only the last tenth of a lifetime alerts, and only within a week of its end
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Healthy", reason="Valid"}'
        values: '1x20'
      - series: 'certrotor_expiry_timestamp_seconds{cluster="eu", kind="Certificate", name="shop"}'
        values: '432000x20'
      - series: 'certrotor_issued_timestamp_seconds{cluster="eu", kind="Certificate", name="shop"}'
        values: '-7344000x20'
      - series: 'certrotor_expiry_timestamp_seconds{cluster="eu", kind="Certificate", name="daily"}'
        values: '43200x20'
      - series: 'certrotor_issued_timestamp_seconds{cluster="eu", kind="Certificate", name="daily"}'
        values: '-43200x20'
      - series: 'certrotor_expiry_timestamp_seconds{cluster="eu", kind="Certificate", name="decade"}'
        values: '2592000x20'
      - series: 'certrotor_issued_timestamp_seconds{cluster="eu", kind="Certificate", name="decade"}'
        values: '-312768000x20'
    alert_rule_test:
      - { alertname: CertrotorExpiringSoon, eval_time: 9m, exp_alerts: [] }
      - alertname: CertrotorExpiringSoon
        eval_time: 11m
        exp_alerts:
          - exp_labels: { cluster: eu, kind: Certificate, name: shop, severity: critical }
            exp_annotations:
              summary: Certificate shop in eu is about to expire, or has.
              reason: 'Valid'
              runbook_url: 'docs/reasons.md#:~:text=Valid'

  - name: an unreachable cluster alerts once, whatever it holds
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Unreachable", reason="Timeout"}'
        values: '1x40'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="till", state="Unreachable", reason="Timeout"}'
        values: '1x40'
    alert_rule_test:
      - { alertname: CertrotorUnreachable, eval_time: 29m, exp_alerts: [] }
      - alertname: CertrotorUnreachable
        eval_time: 31m
        exp_alerts:
          - exp_labels: { cluster: eu, severity: warning }
            exp_annotations:
              summary: eu cannot be asked, so nothing there is repaired or renewed.
              reason: 'Timeout'
              runbook_url: 'docs/reasons.md#:~:text=Timeout'

  - name: a renewal that does not end alerts, unless it waits for its turn or for pods to reload
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Rotating", reason="AwaitingPropagation"}'
        values: '1x400'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="till", state="Due", reason="RolloutDeferred"}'
        values: '1x400'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="short", state="Rotating", reason="AwaitingReload"}'
        values: '1x400'
    alert_rule_test:
      - { alertname: CertrotorRenewalStuck, eval_time: 5h, exp_alerts: [] }
      - alertname: CertrotorRenewalStuck
        eval_time: 6h5m
        exp_alerts:
          - exp_labels: { cluster: eu, kind: Certificate, name: shop, severity: warning }
            exp_annotations:
              summary: Certificate shop in eu has been due or rotating for 6 hours.
              reason: 'AwaitingPropagation'
              runbook_url: 'docs/reasons.md#:~:text=AwaitingPropagation'

  - name: sweeps that stop succeeding alert
    interval: 1m
    input_series:
      - series: 'certrotor_sweep_success_timestamp_seconds'
        values: '0+60x30 1800x100'
    alert_rule_test:
      - { alertname: CertrotorSweepsFailing, eval_time: 100m, exp_alerts: [] }
      - alertname: CertrotorSweepsFailing
        eval_time: 110m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: No sweep has succeeded for over an hour.
              runbook_url: docs/monitoring.md#alerts

  - name: healthy shards hide neither one that fails nor one that is gone
    interval: 1m
    input_series:
      - series: 'certrotor_sweep_success_timestamp_seconds{shard="0"}'
        values: '0+60x130'
      - series: 'certrotor_sweep_success_timestamp_seconds{shard="1"}'
        values: '0x90 stale'
      - series: 'certrotor_shards{shard="0"}'
        values: '2x130'
      - series: 'certrotor_shards{shard="1"}'
        values: '2x90 stale'
    alert_rule_test:
      - alertname: CertrotorSweepsFailing
        eval_time: 80m
        exp_alerts:
          - exp_labels: { severity: warning, shard: '1' }
            exp_annotations:
              summary: No sweep has succeeded for over an hour.
              runbook_url: docs/monitoring.md#alerts
      - { alertname: CertrotorShardMissing, eval_time: 100m, exp_alerts: [] }
      - alertname: CertrotorShardMissing
        eval_time: 110m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: A shard is down, so its clusters are neither renewed nor reported.
              runbook_url: docs/monitoring.md#alerts

  - name: a configuration that stays refused alerts, until it is mended
    interval: 1m
    input_series: [{ series: certrotor_config_last_reload_successful, values: 1x4 0x15 1x5 }]
    alert_rule_test:
      - { alertname: CertrotorConfigRefused, eval_time: 14m, exp_alerts: [] }
      - alertname: CertrotorConfigRefused
        eval_time: 16m
        exp_alerts:
          - exp_labels: { severity: warning }
            exp_annotations:
              summary: The configuration file is refused, and certrotor would not start with it. An earlier one goes on. The log has the cause.
              runbook_url: docs/monitoring.md#alerts
      - { alertname: CertrotorConfigRefused, eval_time: 22m, exp_alerts: [] }

  - name: a lasting backlog alerts, and a burst does not
    interval: 1m
    input_series:
      - series: 'certrotor_queue_depth{queue="reconcile"}'
        values: '500x20'
      - series: 'certrotor_queue_depth{queue="other"}'
        values: '500x5 0x15'
    alert_rule_test:
      - { alertname: CertrotorQueueBacklog, eval_time: 14m, exp_alerts: [] }
      - alertname: CertrotorQueueBacklog
        eval_time: 16m
        exp_alerts:
          - exp_labels: { queue: reconcile, severity: warning }
            exp_annotations:
              summary: The reconcile queue is not keeping up.
              runbook_url: docs/monitoring.md#alerts

  - name: results that vanish alert
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Healthy", reason="Valid"}'
        values: '1x20 stale'
    alert_rule_test:
      - { alertname: CertrotorSilent, eval_time: 30m, exp_alerts: [] }
      - alertname: CertrotorSilent
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: certrotor reports no results. It is down, or is scraped without a fleet-wide credential.
              runbook_url: docs/monitoring.md#alerts

  - name: a bundle alerts after half an hour out of sync, even if its reason changes
    interval: 1m
    input_series:
      - series: 'certrotor_bundle_synced{cluster="eu", name="corp", reason="SourceMissing"}'
        values: '0x9 stale'
      - series: 'certrotor_bundle_synced{cluster="eu", name="corp", reason="Timeout"}'
        values: '_x10 0x30'
      - series: 'certrotor_bundle_synced{cluster="us", name="corp", reason="Synced"}'
        values: '1x40'
    alert_rule_test:
      - { alertname: CertrotorBundleNotSynced, eval_time: 29m, exp_alerts: [] }
      - alertname: CertrotorBundleNotSynced
        eval_time: 31m
        exp_alerts:
          - exp_labels: { cluster: eu, name: corp, severity: warning }
            exp_annotations:
              summary: The trust bundle corp in eu is not as configured. /status has the cause.
              reason: 'Timeout'
              runbook_url: 'docs/reasons.md#:~:text=Timeout'

  - name: a bundle's unreachable source does not make its destination unreachable
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="TrustBundle", name="corp", state="Unreachable", reason="SourceUnreachable"}'
        values: '1x40'
    alert_rule_test:
      - { alertname: CertrotorUnreachable, eval_time: 35m, exp_alerts: [] }

  - name: a credential alerts in its last tenth, or in its last week if its age is unknown
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="old", kind="Credential", name="credential", state="Due", reason="CredentialExpiring"}'
        values: '1x20'
      - {
          series: 'certrotor_credential_expiry_timestamp_seconds{cluster="old"}',
          values: 432000x20,
        }
      - {
          series: 'certrotor_credential_issued_timestamp_seconds{cluster="old"}',
          values: -7344000x20,
        }
      - {
          series: 'certrotor_credential_expiry_timestamp_seconds{cluster="daily"}',
          values: 43200x20,
        }
      - {
          series: 'certrotor_credential_issued_timestamp_seconds{cluster="daily"}',
          values: -43200x20,
        }
      - {
          series: 'certrotor_credential_expiry_timestamp_seconds{cluster="ageless"}',
          values: 43200x20,
        }
      - {
          series: 'certrotor_credential_expiry_timestamp_seconds{cluster="far"}',
          values: 2592000x20,
        }
    alert_rule_test:
      - { alertname: CertrotorExpiringSoon, eval_time: 11m, exp_alerts: [] }
      - alertname: CertrotorCredentialExpiring
        eval_time: 11m
        exp_alerts:
          - exp_labels: { cluster: old, severity: critical }
            exp_annotations:
              summary: The credential for old is about to expire, or has. Nothing there can be repaired without it.
              reason: 'CredentialExpiring'
              runbook_url: 'docs/reasons.md#:~:text=CredentialExpiring'
          - exp_labels: { cluster: ageless, severity: critical }
            exp_annotations:
              summary: The credential for ageless is about to expire, or has. Nothing there can be repaired without it.
              reason: ''
              runbook_url: 'docs/reasons.md#:~:text='

  - name: a credential that nothing renews alerts in its last 14 days, however young it is
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="left", kind="Credential", name="credential", state="Due", reason="CredentialExpiring"}'
        values: 1x20
      - series: 'certrotor_credential_expiry_timestamp_seconds{cluster="left"}'
        values: 1123200x20
      - series: 'certrotor_credential_issued_timestamp_seconds{cluster="left"}'
        values: 0x20
      - series: 'certrotor_state{cluster="renewed", kind="Credential", name="credential", state="Healthy", reason="CredentialValid"}'
        values: 1x20
      - series: 'certrotor_credential_expiry_timestamp_seconds{cluster="renewed"}'
        values: 1123200x20
    alert_rule_test:
      - alertname: CertrotorCredentialExpiring
        eval_time: 11m
        exp_alerts:
          - exp_labels: { cluster: left, severity: critical }
            exp_annotations:
              summary: The credential for left is about to expire, or has. Nothing there can be repaired without it.
              reason: 'CredentialExpiring'
              runbook_url: 'docs/reasons.md#:~:text=CredentialExpiring'

  - name: requests that are left for another approver are no stuck renewal
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="CertificateSigningRequest", name="*", state="Due", reason="Pending"}'
        values: 1x400
    alert_rule_test:
      - { alertname: CertrotorRenewalStuck, eval_time: 390m, exp_alerts: [] }

  - name: an approver with no request to decide is not silent
    interval: 1m
    input_series: [{ series: certrotor_approval_rules, values: 1x30 }]
    alert_rule_test:
      - { alertname: CertrotorSilent, eval_time: 20m, exp_alerts: [] }
