# For `certrotor reconcile` with `metrics.pushgateway`. docs/reference/metrics.md explains each.
# The selectors are for infra/cronjob. The chart puts in its own names.
groups:
  - name: certrotor-pushgateway
    rules:
      - record: certrotor:push_timestamp_seconds
        # The whole fleet's groups. One from a run with --cluster stays for ever, and must not alert.
        expr: last_over_time(push_time_seconds{job="certrotor", clusters="", selector=""}[5m])

      - record: certrotor:pushed_results
        expr: |
          max by (clusters, shard, state) (
            last_over_time(certrotor_sweep_results[5m]) > 0
            and ignoring (state) certrotor:push_timestamp_seconds{clusters=""}
          )

      - record: certrotor:pushed_broken_timestamp_seconds
        expr: |
          max by (clusters, shard) (certrotor:push_timestamp_seconds{clusters=""})
          and ignoring (state) certrotor:pushed_results{state="Broken"}

      - record: certrotor:job_failure_pushed
        # The alerts below then tell a page from a warning, which a Job's exit code cannot.
        expr: |
          max by (cluster, namespace, cronjob) (kube_cronjob_status_last_schedule_time{namespace="certrotor", cronjob="certrotor"})
            < scalar(min(certrotor:push_timestamp_seconds{clusters=""})) + 10 * 60
          and on () certrotor:pushed_results{clusters="", state=~"Broken|Unreachable"}

      - alert: CertrotorJobBroken
        # A second run has found a fault, or ten minutes have brought no other.
        expr: |
          certrotor:pushed_broken_timestamp_seconds{clusters=""}
            > min_over_time(certrotor:pushed_broken_timestamp_seconds[15m])
          or
          certrotor:pushed_broken_timestamp_seconds{clusters=""}
            == certrotor:pushed_broken_timestamp_seconds offset 10m
        labels: { severity: critical }
        annotations:
          summary: The last run found something broken. Its log, or certrotor status, has the remedy.
          runbook_url: &alerts '{{ or $externalLabels.certrotorDocs "docs" }}/reference/metrics.md#alerts-for-a-cronjob'

      - alert: CertrotorJobExpiringSoon
        expr: |
          max by (clusters, shard) (
            last_over_time(certrotor_sweep_expiring[5m]) > 0 and certrotor:push_timestamp_seconds{clusters=""}
          )
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: A certificate or a credential is about to expire, or has. certrotor status names it.
          runbook_url: *alerts

      - alert: CertrotorJobUnreachable
        expr: max by (clusters, shard) (certrotor:pushed_results{clusters="", state="Unreachable"})
        for: 30m
        labels: { severity: warning }
        annotations:
          summary: A cluster cannot be asked, so nothing there is repaired or renewed. certrotor status names it.
          runbook_url: *alerts

      - alert: CertrotorJobUnknown
        expr: max by (clusters, shard) (certrotor:pushed_results{clusters="", state="Unknown"})
        for: 1h
        labels: { severity: warning }
        annotations:
          summary: Something has been Unknown for an hour. certrotor status says what could not be seen.
          runbook_url: *alerts

      - alert: CertrotorJobSilent
        # With kube-state-metrics, a push is not late until there has been another run.
        expr: |
          max by (clusters, shard) (
            time() - certrotor:push_timestamp_seconds{clusters=""} > 15 * 60
            unless
            certrotor:push_timestamp_seconds
              > scalar(max(kube_cronjob_status_last_schedule_time{namespace="certrotor", cronjob="certrotor"}))
          )
          or
          absent(certrotor:push_timestamp_seconds{clusters=""})
        for: 1h
        labels: { severity: critical }
        annotations:
          summary: No run has pushed its metrics for over an hour, or the Pushgateway is not scraped with honor_labels.
          runbook_url: *alerts
