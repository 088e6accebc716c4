# promtool test rules infra/alerts/rules.test.yaml
rule_files: [rules.yaml]
evaluation_interval: 1m
tests:
  - name: a fault pages at the second check, even if its reason changes, and a repaired one does not
    interval: 1m
    external_labels: { certrotorDocs: 'https://docs.example' }
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Broken", reason="Expired"}'
        values: '1x4 stale'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Broken", reason="Conflict"}'
        values: '_x5 1x20'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="shop"}'
        values: '0x4 300x20'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="mended", state="Broken", reason="Expired"}'
        values: '1x7 stale'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="mended", state="Healthy", reason="Valid"}'
        values: '_x8 1x20'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="mended"}'
        values: '0 60x6 480x20'
    alert_rule_test:
      - { alertname: CertrotorBroken, eval_time: 4m, exp_alerts: [] }
      - alertname: CertrotorBroken
        eval_time: 5m
        exp_alerts:
          - exp_labels: { cluster: eu, kind: Certificate, name: shop, severity: critical }
            exp_annotations:
              summary: Certificate shop in eu is broken. /status has the remedy.
              reason: 'Conflict'
              runbook_url: 'https://docs.example/reference/reasons.md#conflict'

  - name: a fault that is not checked again pages after ten minutes, until it is mended
    interval: 1m
    input_series:
      - series: 'certrotor_clusters'
        values: '0x200'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Broken", reason="Expired"}'
        values: '1x59 stale'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Healthy", reason="Valid"}'
        values: '_x60 1x9'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="shop"}'
        values: '0x59 3600x9'
    promql_expr_test:
      - {
          expr: &firing 'count without (alertstate, severity, kind, namespace) (ALERTS{alertstate="firing"})',
          eval_time: 9m,
          exp_samples: [],
        }
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }
      - expr: *firing
        eval_time: 59m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }
      - { expr: *firing, eval_time: 60m, exp_samples: [] }

  - name: a pod that crashes and starts again pages, and the page holds
    interval: 1m
    input_series:
      - series: 'certrotor_clusters'
        values: '0x200'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Broken", reason="Unavailable"}'
        values: '1x1 stale _x4 1 stale'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Unknown", reason="Starting"}'
        values: '_x2 1x4 stale 1x20'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="shop"}'
        values: '0x1 120+60x26'
    promql_expr_test:
      - expr: *firing
        eval_time: 2m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }
      - expr: *firing
        eval_time: 27m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }

  - name: a server that fails at every other sweep pages
    interval: 1m
    input_series:
      - series: 'certrotor_clusters'
        values: '0x200'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Broken", reason="Unavailable"}'
        values: '1x4 stale _x4 1x4'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Healthy", reason="Valid"}'
        values: '_x5 1x4 stale'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="shop"}'
        values: '0x4 300x4 600x4'
    promql_expr_test:
      - { expr: *firing, eval_time: 9m, exp_samples: [] }
      - expr: *firing
        eval_time: 10m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }

  - name: a start pages only if it never ends
    interval: 1m
    input_series:
      - series: 'certrotor_clusters'
        values: '0x200'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Unknown", reason="Starting"}'
        values: '1x20'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="shop"}'
        values: '0+60x20'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="twice", state="Unknown", reason="Starting"}'
        values: '1x4 stale _x4 1x4'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="twice", state="Healthy", reason="Valid"}'
        values: '_x5 1x4 stale'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="twice"}'
        values: '0+60x14'
    promql_expr_test:
      - { expr: *firing, eval_time: 9m, exp_samples: [] }
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }

  - name: a restart of serve neither delays a page nor ends it
    interval: 1m
    input_series:
      - series: 'certrotor_clusters'
        values: '0x200'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Broken", reason="Expired", pod="old"}'
        values: '1 stale'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="shop", pod="old"}'
        values: '0 stale'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Broken", reason="Expired", pod="new"}'
        values: '_x4 1x1 stale'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="shop", pod="new"}'
        values: '_x4 240x1 stale'
    promql_expr_test:
      - { expr: *firing, eval_time: 3m, exp_samples: [] }
      - expr: *firing
        eval_time: 4m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }
      - expr: *firing
        eval_time: 12m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }

  - name: a healthy replica does not hide what another finds, and a deleted webhook ends the page
    interval: 1m
    input_series:
      - series: 'certrotor_clusters'
        values: '0x200'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Broken", reason="Expired", pod="old"}'
        values: '1x9 stale'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="shop", pod="old"}'
        values: '0x4 300x4 stale'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Healthy", reason="Valid", pod="new"}'
        values: '1x9 stale'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="shop", pod="new"}'
        values: '9x4 309x4 stale'
      - series: 'certrotor_cluster_checked_timestamp_seconds{cluster="eu"}'
        values: '1+60x20'
    promql_expr_test:
      - expr: *firing
        eval_time: 6m
        exp_samples:
          - { labels: '{alertname="CertrotorBroken", cluster="eu", name="shop"}', value: 1 }
      - { expr: *firing, eval_time: 10m, exp_samples: [] }

  - name: a restart of serve does not reset the wait of a warning
    interval: 1m
    input_series:
      - series: 'certrotor_clusters'
        values: '0x200'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Unknown", reason="Forbidden"}'
        values: '1x30 stale _x5 1x40'
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="till", state="Unreachable", reason="Timeout"}'
        values: '1x30 stale _x5 1x40'
    promql_expr_test:
      - expr: *firing
        eval_time: 33m
        exp_samples:
          - { labels: '{alertname="CertrotorUnreachable", cluster="eu"}', value: 1 }
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="CertrotorUnreachable", cluster="eu"}', value: 1 }
          - { labels: '{alertname="CertrotorUnknown", cluster="eu", name="shop"}', value: 1 }

  - name: a cluster that was never checked warns, and so does a result that three sweeps have missed
    interval: 1m
    input_series:
      - series: 'certrotor_clusters'
        values: '0x200'
      - series: 'certrotor_sweep_interval_seconds'
        values: '300x60'
      - series: 'certrotor_cluster_checked_timestamp_seconds{cluster="eu"}'
        values: '1+60x60'
      - series: 'certrotor_checked_timestamp_seconds{cluster="eu", kind="Certificate", name="shop"}'
        values: '1x60'
      - series: 'certrotor_cluster_checked_timestamp_seconds{cluster="us"}'
        values: '0x60'
      - series: 'certrotor_cluster_checked_timestamp_seconds{cluster="fine"}'
        values: '1+60x60'
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="CertrotorNotChecked", cluster="us"}', value: 1 }
      - expr: *firing
        eval_time: 30m
        exp_samples:
          - { labels: '{alertname="CertrotorNotChecked", cluster="us"}', value: 1 }
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - { labels: '{alertname="CertrotorNotChecked", cluster="us"}', value: 1 }
          - { labels: '{alertname="CertrotorNotChecked", cluster="eu"}', value: 1 }

  - name: a shard that has stopped checking pages, and one with no cluster or no result does not
    interval: 1m
    input_series:
      - series: 'certrotor_sweep_interval_seconds'
        values: '300x60'
      - series: 'certrotor_clusters{shard="0"}'
        values: '1x60'
      - series: 'certrotor_clusters{shard="1"}'
        values: '1x60'
      - series: 'certrotor_clusters{shard="2"}'
        values: '0x60'
      - series: 'certrotor_cluster_checked_timestamp_seconds{cluster="eu", shard="0"}'
        values: '1x60'
      - series: 'certrotor_cluster_checked_timestamp_seconds{cluster="us", shard="1"}'
        values: '1+60x60'
    promql_expr_test:
      - { expr: *firing, eval_time: 30m, exp_samples: [] }
      - expr: *firing
        eval_time: 31m
        exp_samples:
          - { labels: '{alertname="CertrotorNotChecked", cluster="eu"}', value: 1 }
          - { labels: '{alertname="CertrotorSilent", shard="0"}', value: 1 }

  - name: without a schedule no check is late
    interval: 1m
    input_series:
      - series: 'certrotor_clusters'
        values: '1x200'
      - series: 'certrotor_cluster_checked_timestamp_seconds{cluster="eu"}'
        values: '1x200'
    promql_expr_test:
      - { expr: *firing, eval_time: 3h, exp_samples: [] }

  - name: a cluster that has left says so, and so does one that a selector has lost
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="Cluster", name="eu", state="Unknown", reason="NoLongerCovered"}'
        values: '1x70'
      - series: 'certrotor_state{cluster="us", kind="Cluster", name="discovery", state="Unknown", reason="NoLongerCovered"}'
        values: '1x70'
    alert_rule_test:
      - { alertname: CertrotorClusterLeft, eval_time: 14m, exp_alerts: [] }
      - { alertname: CertrotorUnknown, eval_time: 65m, exp_alerts: [] }
      - alertname: CertrotorClusterLeft
        eval_time: 15m
        exp_alerts:
          - exp_labels: { cluster: eu, kind: Cluster, name: eu, severity: warning }
            exp_annotations:
              summary: eu has left the fleet, so nothing there is renewed or repaired.
              reason: 'NoLongerCovered'
              runbook_url: 'docs/reference/reasons.md#nolongercovered'
          - exp_labels: { cluster: us, kind: Cluster, name: discovery, severity: warning }
            exp_annotations:
              summary: us no longer matches the clusterSelector of discovery, which is not kept up there.
              reason: 'NoLongerCovered'
              runbook_url: 'docs/reference/reasons.md#nolongercovered'

  - name: what stays unknown for an hour alerts, and what clears up sooner does not
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="Certificate", name="shop", state="Unknown", reason="Forbidden"}'
        values: '1x70'
      - series: 'certrotor_state{cluster="(fleet)", kind="Cluster", name="discovery", state="Unknown", reason="NothingMatches"}'
        values: '1x45 stale'
    alert_rule_test:
      - { alertname: CertrotorUnknown, eval_time: 59m, exp_alerts: [] }
      - alertname: CertrotorUnknown
        eval_time: 61m
        exp_alerts:
          - exp_labels: { cluster: eu, kind: Certificate, name: shop, severity: warning }
            exp_annotations:
              summary: Certificate shop in eu has been Unknown for an hour. /status says what could not be seen.
              reason: 'Forbidden'
              runbook_url: 'docs/reference/reasons.md#forbidden'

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
              runbook_url: 'docs/reference/reasons.md#valid'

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
              runbook_url: 'docs/reference/reasons.md#timeout'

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
              runbook_url: 'docs/reference/reasons.md#awaitingpropagation'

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
              runbook_url: docs/reference/metrics.md#alerts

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
              runbook_url: docs/reference/metrics.md#alerts
      - { alertname: CertrotorShardMissing, eval_time: 100m, exp_alerts: [] }
      - alertname: CertrotorShardMissing
        eval_time: 110m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: A shard is down, so its clusters are neither renewed nor reported.
              runbook_url: docs/reference/metrics.md#alerts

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
              runbook_url: docs/reference/metrics.md#alerts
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
              runbook_url: docs/reference/metrics.md#alerts

  - name: a serve that is no longer scraped pages
    interval: 1m
    input_series:
      - series: certrotor_clusters
        values: '0x20 stale'
    alert_rule_test:
      - { alertname: CertrotorSilent, eval_time: 30m, exp_alerts: [] }
      - alertname: CertrotorSilent
        eval_time: 40m
        exp_alerts:
          - exp_labels: { severity: critical }
            exp_annotations:
              summary: certrotor is down, checks no cluster, or is scraped without a fleet-wide credential.
              runbook_url: docs/reference/metrics.md#alerts

  - name: a bundle alerts after half an hour out of sync, even if its reason changes
    interval: 1m
    input_series:
      - series: 'certrotor_bundle_synced{cluster="eu", name="corp", reason="SourceMissing"}'
        values: '0x9 stale'
      - series: 'certrotor_bundle_synced{cluster="eu", name="corp", reason="Timeout"}'
        values: '_x10 0x30'
      - series: 'certrotor_state{cluster="eu", kind="TrustBundle", name="corp", state="Broken", reason="SourceMissing"}'
        values: '1x9 stale'
      - series: 'certrotor_state{cluster="eu", kind="TrustBundle", name="corp", state="Unreachable", reason="Timeout"}'
        values: '_x10 1x30'
      - series: 'certrotor_state{cluster="us", kind="TrustBundle", name="corp", state="Healthy", reason="Synced"}'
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
              runbook_url: 'docs/reference/reasons.md#timeout'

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
              runbook_url: 'docs/reference/reasons.md#credentialexpiring'
          - exp_labels: { cluster: ageless, severity: critical }
            exp_annotations:
              summary: The credential for ageless is about to expire, or has. Nothing there can be repaired without it.
              reason: ''
              runbook_url: 'docs/reference/reasons.md#'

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
              runbook_url: 'docs/reference/reasons.md#credentialexpiring'

  - name: requests that are left for another approver are no stuck renewal
    interval: 1m
    input_series:
      - series: 'certrotor_state{cluster="eu", kind="CertificateSigningRequest", name="*", state="Due", reason="Pending"}'
        values: 1x400
    alert_rule_test:
      - { alertname: CertrotorRenewalStuck, eval_time: 390m, exp_alerts: [] }
