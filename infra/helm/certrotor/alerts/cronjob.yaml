# A copy of infra/alerts/cronjob.yaml, since a chart can read only its own files. A test keeps them equal.
# For `certrotor reconcile` as a CronJob, from kube-state-metrics. docs/reference/metrics.md explains each.
# The selectors are for infra/cronjob. The chart puts in its own names.
groups:
  - name: certrotor-cronjob
    rules:
      - record: certrotor:job_failed_timestamp_seconds
        # When the newest failed Job was made, unless one has succeeded since or pushgateway.yaml knows why.
        expr: |
          max by (cluster, namespace, cronjob) (
            label_replace(
              last_over_time(kube_job_created{namespace="certrotor", job_name=~"certrotor-[0-9]+"}[5m])
              and ignoring (condition)
              last_over_time(kube_job_failed{namespace="certrotor", condition="true"}[5m]) == 1,
              "cronjob", "$1", "job_name", "(.+)-[0-9]+"
            )
          )
          >=
          max by (cluster, namespace, cronjob) (
            last_over_time(kube_cronjob_status_last_successful_time{namespace="certrotor", cronjob="certrotor"}[5m])
            or
            last_over_time(kube_cronjob_created{namespace="certrotor", cronjob="certrotor"}[5m])
          )
          unless max_over_time(certrotor:job_failure_pushed[5m])

      - alert: CertrotorJobFailing
        # A second Job has failed, or ten minutes have brought no other.
        expr: |
          certrotor:job_failed_timestamp_seconds{namespace="certrotor", cronjob="certrotor"}
            > min_over_time(certrotor:job_failed_timestamp_seconds[15m])
          or
          certrotor:job_failed_timestamp_seconds{namespace="certrotor", cronjob="certrotor"}
            == certrotor:job_failed_timestamp_seconds offset 10m
        labels: { severity: critical }
        annotations:
          summary: 'The Jobs of {{ $labels.namespace }}/{{ $labels.cronjob }} fail: something is broken or unreachable, or they cannot run. Their logs have the cause.'
          runbook_url: &alerts '{{ or $externalLabels.certrotorDocs "docs" }}/reference/metrics.md#alerts-for-a-cronjob'

      - alert: CertrotorJobNotRunning
        # A suspended CronJob has no next time.
        expr: |
          time() - max by (cluster, namespace, cronjob) (
            last_over_time(kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}[5m])
          ) > 5 * 60
          or
          absent(kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"})
        for: 10m
        labels: { severity: critical }
        annotations:
          summary: 'The CronJob {{ $labels.namespace }}/{{ $labels.cronjob }} is late, suspended or gone, or kube-state-metrics does not report it.'
          runbook_url: *alerts
