# promtool test rules infra/alerts/cronjob.test.yaml
rule_files: [pushgateway.yaml, cronjob.yaml]
evaluation_interval: 1m
group_eval_order: [certrotor-pushgateway, certrotor-cronjob]
tests:
  - name: a second failed Job pages, until one succeeds
    interval: 1m
    input_series:
      - series: 'kube_cronjob_created{namespace="certrotor", cronjob="certrotor"}'
        values: '0x200'
      - series: 'kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '300+60x200'
      - series: 'kube_job_created{namespace="certrotor", job_name="certrotor-1"}'
        values: '_x5 300x5 stale'
      - series: 'kube_job_failed{namespace="certrotor", job_name="certrotor-1", condition="true"}'
        values: '_x6 1x4 stale'
      - series: 'kube_job_created{namespace="certrotor", job_name="certrotor-2"}'
        values: '_x10 600x60'
      - series: 'kube_job_failed{namespace="certrotor", job_name="certrotor-2", condition="true"}'
        values: '_x11 1x60'
      - series: 'kube_cronjob_status_last_successful_time{namespace="certrotor", cronjob="certrotor"}'
        values: '10x25 1510x20'
    promql_expr_test:
      - {
          expr: &firing 'count without (alertstate, severity, kind, namespace) (ALERTS{alertstate="firing"})',
          eval_time: 10m,
          exp_samples: [],
        }
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="CertrotorJobFailing", cronjob="certrotor"}', value: 1 }
      - expr: *firing
        eval_time: 25m
        exp_samples:
          - { labels: '{alertname="CertrotorJobFailing", cronjob="certrotor"}', value: 1 }
      - { expr: *firing, eval_time: 26m, exp_samples: [] }

  - name: one failed Job does not page if the next succeeds, and nor do those of another CronJob
    interval: 1m
    input_series:
      - series: 'kube_cronjob_created{namespace="certrotor", cronjob="certrotor"}'
        values: '0x200'
      - series: 'kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '300+60x200'
      - series: 'kube_job_created{namespace="certrotor", job_name="certrotor-1"}'
        values: '_x5 300x30'
      - series: 'kube_job_failed{namespace="certrotor", job_name="certrotor-1", condition="true"}'
        values: '_x6 1x30'
      - series: 'kube_job_created{namespace="certrotor", job_name="certrotor-other-2"}'
        values: '_x20 1200x30'
      - series: 'kube_job_failed{namespace="certrotor", job_name="certrotor-other-2", condition="true"}'
        values: '_x20 1x30'
      - series: 'kube_cronjob_status_last_successful_time{namespace="certrotor", cronjob="certrotor"}'
        values: '10x14 870x30'
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - { expr: *firing, eval_time: 16m, exp_samples: [] }
      - { expr: *firing, eval_time: 35m, exp_samples: [] }

  - name: a first Job that fails pages after ten minutes without another, and a missed scrape does not end that
    interval: 1m
    input_series:
      - series: 'kube_cronjob_created{namespace="certrotor", cronjob="certrotor"}'
        values: '0x200'
      - series: 'kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '300+60x200'
      - series: 'kube_job_created{namespace="certrotor", job_name="certrotor-1"}'
        values: '60x19 stale 60x20'
      - series: 'kube_job_failed{namespace="certrotor", job_name="certrotor-1", condition="true"}'
        values: '_ 1x18 stale 1x20'
    promql_expr_test:
      - { expr: *firing, eval_time: 10m, exp_samples: [] }
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="CertrotorJobFailing", cronjob="certrotor"}', value: 1 }
      - expr: *firing
        eval_time: 20m
        exp_samples:
          - { labels: '{alertname="CertrotorJobFailing", cronjob="certrotor"}', value: 1 }

  - name: a CronJob that starts no Job pages
    interval: 1m
    input_series:
      - series: 'kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '300x40'
    promql_expr_test:
      - { expr: *firing, eval_time: 20m, exp_samples: [] }
      - expr: *firing
        eval_time: 21m
        exp_samples:
          - { labels: '{alertname="CertrotorJobNotRunning", cronjob="certrotor"}', value: 1 }

  - name: a CronJob that is suspended or gone pages
    interval: 1m
    input_series:
      - series: 'kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '86400x4 stale'
    promql_expr_test:
      - { expr: *firing, eval_time: 14m, exp_samples: [] }
      - expr: *firing
        eval_time: 15m
        exp_samples:
          - { labels: '{alertname="CertrotorJobNotRunning", cronjob="certrotor"}', value: 1 }

  - name: Jobs that fail for an unreachable cluster only warn, while they push
    interval: 1m
    input_series:
      - series: 'kube_cronjob_created{namespace="certrotor", cronjob="certrotor"}'
        values: '0x200'
      - series: 'kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '300+60x200'
      - series: 'kube_job_created{namespace="certrotor", job_name="certrotor-1"}'
        values: '_x5 300x5 stale'
      - series: 'kube_job_failed{namespace="certrotor", job_name="certrotor-1", condition="true"}'
        values: '_x6 1x4 stale'
      - series: 'kube_job_created{namespace="certrotor", job_name="certrotor-2"}'
        values: '_x10 600x60'
      - series: 'kube_job_failed{namespace="certrotor", job_name="certrotor-2", condition="true"}'
        values: '_x11 1x60'
      - series: 'kube_cronjob_status_last_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '0+60x200'
      - series: 'push_time_seconds{job="certrotor"}'
        values: '0+60x34 2040x30'
      - series: 'certrotor_sweep_results{job="certrotor", state="Unreachable"}'
        values: '1x60'
    promql_expr_test:
      - { expr: *firing, eval_time: 29m, exp_samples: [] }
      - expr: *firing
        eval_time: 35m
        exp_samples:
          - { labels: '{alertname="CertrotorJobUnreachable"}', value: 1 }
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="CertrotorJobUnreachable"}', value: 1 }
          - { labels: '{alertname="CertrotorJobFailing", cronjob="certrotor"}', value: 1 }

  - name: a second run that finds a fault pages once, though one between them found none
    interval: 1m
    input_series:
      - series: 'kube_cronjob_created{namespace="certrotor", cronjob="certrotor"}'
        values: '0x200'
      - series: 'kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '300+60x200'
      - series: 'kube_job_created{namespace="certrotor", job_name="certrotor-1"}'
        values: '_x5 300x5 stale'
      - series: 'kube_job_failed{namespace="certrotor", job_name="certrotor-1", condition="true"}'
        values: '_x6 1x4 stale'
      - series: 'kube_job_created{namespace="certrotor", job_name="certrotor-2"}'
        values: '_x10 600x60'
      - series: 'kube_job_failed{namespace="certrotor", job_name="certrotor-2", condition="true"}'
        values: '_x11 1x60'
      - series: 'kube_cronjob_status_last_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '0+60x200'
      - series: 'push_time_seconds{job="certrotor"}'
        values: '0x4 300x4 600x4 900x9'
      - series: 'certrotor_sweep_results{job="certrotor", state="Broken"}'
        values: '1x4 0x4 1x4 0x9'
      - series: 'kube_cronjob_status_last_successful_time{namespace="certrotor", cronjob="certrotor"}'
        values: '_x16 910x9'
    promql_expr_test:
      - { expr: *firing, eval_time: 4m, exp_samples: [] }
      - { expr: *firing, eval_time: 9m, exp_samples: [] }
      - expr: *firing
        eval_time: 11m
        exp_samples:
          - { labels: '{alertname="CertrotorJobBroken"}', value: 1 }
      - { expr: *firing, eval_time: 15m, exp_samples: [] }
      - { expr: *firing, eval_time: 22m, exp_samples: [] }

  - name: a daily run is not silent, and serve's own sweep metrics are not taken for a push
    interval: 1m
    input_series:
      - series: 'kube_cronjob_created{namespace="certrotor", cronjob="certrotor"}'
        values: '0x200'
      - series: 'kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '300+60x200'
      - series: 'kube_cronjob_status_last_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '0x200'
      - series: 'push_time_seconds{job="certrotor"}'
        values: '30x200'
      - series: 'certrotor_sweep_results{job="certrotor", instance="serve", state="Unknown"}'
        values: '1x200'
    promql_expr_test:
      - { expr: *firing, eval_time: 3h, exp_samples: [] }

  - name: a shard that stops pushing pages
    interval: 1m
    input_series:
      - series: 'kube_cronjob_created{namespace="certrotor", cronjob="certrotor"}'
        values: '0x200'
      - series: 'kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '300+60x200'
      - series: 'kube_cronjob_status_last_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '0+60x200'
      - series: 'push_time_seconds{job="certrotor", shard="0"}'
        values: '0+60x200'
      - series: 'push_time_seconds{job="certrotor", shard="1"}'
        values: '0x200'
    promql_expr_test:
      - { expr: *firing, eval_time: 75m, exp_samples: [] }
      - expr: *firing
        eval_time: 76m
        exp_samples:
          - { labels: '{alertname="CertrotorJobSilent", shard="1"}', value: 1 }

  - name: a Pushgateway that has no push pages
    interval: 1m
    input_series:
      - series: 'kube_cronjob_created{namespace="certrotor", cronjob="certrotor"}'
        values: '0x200'
      - series: 'kube_cronjob_next_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '300+60x200'
      - series: 'kube_cronjob_status_last_schedule_time{namespace="certrotor", cronjob="certrotor"}'
        values: '0+60x200'
    promql_expr_test:
      - { expr: *firing, eval_time: 59m, exp_samples: [] }
      - expr: *firing
        eval_time: 60m
        exp_samples:
          - { labels: '{alertname="CertrotorJobSilent"}', value: 1 }
