rule_files:
  - ../../infra/prometheus/alerts.yml
evaluation_interval: 1m

tests:
  - name: blocked work alerts once however many report it, keeps namespaces apart, and resolves
    interval: 1m
    input_series:
      - {
          series: 'kinroute_compatibility_blocked_tasks{job="kinroute",instance="a",task_queue="q",compatibility="v1"}',
          values: 0 7x4 0x4,
        }
      - {
          series: 'kinroute_compatibility_blocked_tasks{job="kinroute",instance="b",task_queue="q",compatibility="v1"}',
          values: 0 7x4 0x4,
        }
      - {
          series: 'kinroute_compatibility_blocked_tasks{job="kinroute-eu",instance="c",task_queue="q",compatibility="v1"}',
          values: 0 9 0x8,
        }
    alert_rule_test:
      - { eval_time: 2m, alertname: KinrouteBlockedWork }
      - eval_time: 4m
        alertname: KinrouteBlockedWork
        exp_alerts:
          - exp_labels: { job: kinroute, task_queue: q, compatibility: v1, severity: critical }
            exp_annotations:
              summary: 'No active worker takes family "v1" on queue "q". Blocked tasks: 7.'
              runbook: docs/runbooks.md#blocked-work
      - { eval_time: 7m, alertname: KinrouteBlockedWork }

  - name: an uncovered family alerts while its runs sleep, but not when it is idle, covered or blocked already
    interval: 1m
    input_series:
      - {
          series: 'kinroute_open_runs{job="kinroute",instance="a",task_queue="q",compatibility="asleep"}',
          values: 4x15,
        }
      - {
          series: 'kinroute_open_runs{job="kinroute",instance="b",task_queue="q",compatibility="asleep"}',
          values: 4x15,
        }
      - {
          series: 'kinroute_route_covered{job="kinroute",instance="a",task_queue="q",compatibility="asleep"}',
          values: 0x15,
        }
      - {
          series: 'kinroute_compatibility_blocked_tasks{job="kinroute",instance="a",task_queue="q",compatibility="asleep"}',
          values: 0x12 1x2,
        }
      - { series: 'kinroute_open_runs{job="kinroute",instance="a",task_queue="q",compatibility="idle"}', values: 0x15 }
      - {
          series: 'kinroute_route_covered{job="kinroute",instance="a",task_queue="q",compatibility="idle"}',
          values: 0x15,
        }
      - {
          series: 'kinroute_open_runs{job="kinroute",instance="a",task_queue="q",compatibility="covered"}',
          values: 4x15,
        }
      - {
          series: 'kinroute_route_covered{job="kinroute",instance="a",task_queue="q",compatibility="covered"}',
          values: 1x15,
        }
    alert_rule_test:
      - eval_time: 11m
        alertname: KinrouteUncoveredFamily
        exp_alerts:
          - exp_labels: { job: kinroute, task_queue: q, compatibility: asleep, severity: warning }
            exp_annotations:
              summary: 'Family "asleep" on queue "q" has no active worker. Runs that will block when they wake: 4.'
              runbook: docs/runbooks.md#blocked-work
      - { eval_time: 14m, alertname: KinrouteUncoveredFamily }

  - name: dead tasks add up over kinds and diverged replays are counted once, never over processes
    interval: 1m
    input_series:
      - {
          series: 'kinroute_tasks{job="kinroute",instance="a",task_queue="q",compatibility="v1",kind="activity",state="dead"}',
          values: 2x5,
        }
      - {
          series: 'kinroute_tasks{job="kinroute",instance="b",task_queue="q",compatibility="v1",kind="activity",state="dead"}',
          values: 2x5,
        }
      - {
          series: 'kinroute_tasks{job="kinroute",instance="a",task_queue="q",compatibility="v1",kind="workflow",state="dead"}',
          values: 1x5,
        }
      - {
          series: 'kinroute_tasks{job="kinroute",instance="a",task_queue="q",compatibility="v2",kind="workflow",state="ready"}',
          values: 9x5,
        }
      - {
          series: 'kinroute_diverged_tasks{job="kinroute",instance="a",task_queue="q",compatibility="v1"}',
          values: 5x5,
        }
      - {
          series: 'kinroute_diverged_tasks{job="kinroute",instance="b",task_queue="q",compatibility="v1"}',
          values: 5x5,
        }
      - {
          series: 'kinroute_diverged_tasks{job="kinroute",instance="b",task_queue="q",compatibility="v2"}',
          values: 0x5,
        }
    alert_rule_test:
      - eval_time: 3m
        alertname: KinrouteDeadTasks
        exp_alerts:
          - exp_labels: { job: kinroute, task_queue: q, compatibility: v1, severity: critical }
            exp_annotations:
              summary: 'Dead tasks of family "v1" on queue "q": 3.'
              runbook: docs/runbooks.md#poison-task
      - eval_time: 3m
        alertname: KinrouteDivergedReplay
        exp_alerts:
          - exp_labels: { job: kinroute, task_queue: q, compatibility: v1, severity: critical }
            exp_annotations:
              summary: 'Runs of family "v1" on queue "q" that do not replay: 5.'
              runbook: docs/runbooks.md#diverged-replay

  - name: failing runs alert with a single build, but not a few, a small share or cancelled ones
    interval: 1m
    input_series:
      - {
          series: 'kinroute_runs_closed_total{job="kinroute",task_queue="q",instance="a",build_id="v1",type="order",status="failed"}',
          values: 0+1x15 15x15,
        }
      - {
          series: 'kinroute_runs_closed_total{job="kinroute",task_queue="q",instance="b",build_id="v1",type="order",status="failed"}',
          values: 0+1x15 15x15,
        }
      - {
          series: 'kinroute_runs_closed_total{job="kinroute",task_queue="q",instance="a",build_id="v1",type="order",status="completed"}',
          values: 0+6x30,
        }
      - {
          series: 'kinroute_runs_closed_total{job="kinroute",task_queue="q",instance="a",build_id="v1",type="order",status="cancelled"}',
          values: 0+50x30,
        }
      - {
          series: 'kinroute_runs_closed_total{job="kinroute",task_queue="q",instance="a",build_id="v1",type="rare",status="failed"}',
          values: 0x5 2x25,
        }
      - {
          series: 'kinroute_runs_closed_total{job="kinroute",task_queue="q",instance="a",build_id="v1",type="busy",status="failed"}',
          values: 0+2x30,
        }
      - {
          series: 'kinroute_runs_closed_total{job="kinroute",task_queue="q",instance="a",build_id="v1",type="busy",status="completed"}',
          values: 0+98x30,
        }
    alert_rule_test:
      - eval_time: 12m
        alertname: KinrouteRunsFailing
        exp_alerts:
          - exp_labels: { job: kinroute, task_queue: q, type: order, severity: critical }
            exp_annotations:
              summary: '25% of the runs of "order" on queue "q" fail.'
              runbook: docs/runbooks.md#runs-failing
      - { eval_time: 28m, alertname: KinrouteRunsFailing }

  - name: runs that a bug holds are counted once, and the alert resolves
    interval: 1m
    input_series:
      - {
          series: 'kinroute_workflow_bug_tasks{job="kinroute",task_queue="q",instance="a",compatibility="v1"}',
          values: 32x4 0x3,
        }
      - {
          series: 'kinroute_workflow_bug_tasks{job="kinroute",task_queue="q",instance="b",compatibility="v1"}',
          values: 32x4 0x3,
        }
    alert_rule_test:
      - eval_time: 3m
        alertname: KinrouteWorkflowBug
        exp_alerts:
          - exp_labels: { job: kinroute, task_queue: q, compatibility: v1, severity: critical }
            exp_annotations:
              summary: 'Runs of family "v1" on queue "q" that a bug in their workflow holds: 32.'
              runbook: docs/runbooks.md#workflow-bug
      - { eval_time: 7m, alertname: KinrouteWorkflowBug }

  - name: lease expiries add up over the sweepers that found them, and a restart is not one
    interval: 1m
    input_series:
      - {
          series: 'kinroute_lease_expiries_total{job="kinroute",instance="a",task_queue="q",compatibility="v1"}',
          values: 0x10 2x15,
        }
      - {
          series: 'kinroute_lease_expiries_total{job="kinroute",instance="b",task_queue="q",compatibility="v1"}',
          values: 0x12 2x13,
        }
      - {
          series: 'kinroute_lease_expiries_total{job="kinroute",instance="a",task_queue="q",compatibility="v2"}',
          values: 50x10 0x15,
        }
    alert_rule_test:
      - { eval_time: 12m, alertname: KinrouteLeaseExpiries }
      - eval_time: 14m
        alertname: KinrouteLeaseExpiries
        exp_alerts:
          - exp_labels: { job: kinroute, task_queue: q, compatibility: v1, severity: warning }
            exp_annotations:
              summary: 'Workers of family "v1" on queue "q" are losing leases.'
              runbook: docs/runbooks.md#lease-expiries
      - { eval_time: 25m, alertname: KinrouteLeaseExpiries }

  - name: a build alerts when it fails more than its neighbours, but not with them, alone or on little evidence
    interval: 1m
    input_series:
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="a",task_queue="canary",build_id="old",result="completed"}',
          values: 0+99x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="a",task_queue="canary",build_id="old",result="failed"}',
          values: 0+1x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="a",task_queue="canary",build_id="old",result="released"}',
          values: 0+99x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="b",task_queue="canary",build_id="new",result="completed"}',
          values: 0+6x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="b",task_queue="canary",build_id="new",result="failed"}',
          values: 0+1x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="c",task_queue="canary",build_id="new",result="timed_out"}',
          values: 0+1x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="a",task_queue="outage",build_id="old",result="failed"}',
          values: 0+50x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="b",task_queue="outage",build_id="new",result="failed"}',
          values: 0+50x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="a",task_queue="alone",build_id="old",result="failed"}',
          values: 0+50x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="a",task_queue="quiet",build_id="old",result="completed"}',
          values: 0+50x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="a",task_queue="quiet",build_id="old",result="failed"}',
          values: 0x15,
        }
      - {
          series: 'kinroute_task_results_total{job="kinroute",instance="b",task_queue="quiet",build_id="new",result="failed"}',
          values: 0+1x15,
        }
    alert_rule_test:
      - eval_time: 12m
        alertname: KinrouteBuildFailing
        exp_alerts:
          - exp_labels: { job: kinroute, task_queue: canary, build_id: new, severity: critical }
            exp_annotations:
              summary: 'Build "new" on queue "canary" fails 25% of its attempts, far more than its neighbours.'
              runbook: docs/runbooks.md#bad-build

  - name: a rollout that is rolled back is one alert for an hour, and a promoted one is none
    interval: 1m
    input_series:
      - {
          series: 'kinroute_rollout_status{job="kinroute",instance="a",task_queue="q",build_id="bad",status="rolled_back"}',
          values: 0x4 1x90,
        }
      - {
          series: 'kinroute_rollout_status{job="kinroute",instance="b",task_queue="q",build_id="bad",status="rolled_back"}',
          values: 0x4 1x90,
        }
      - {
          series: 'kinroute_rollout_status{job="kinroute",instance="a",task_queue="r",build_id="good",status="promoted"}',
          values: 0x4 1x90,
        }
    alert_rule_test:
      - { eval_time: 3m, alertname: KinrouteRolloutNotPromoted }
      - eval_time: 6m
        alertname: KinrouteRolloutNotPromoted
        exp_alerts:
          - exp_labels: { job: kinroute, task_queue: q, build_id: bad, status: rolled_back, severity: warning }
            exp_annotations:
              summary: 'The rollout of build "bad" on queue "q" ended as rolled_back.'
              runbook: docs/runbooks.md#rollout-not-promoted
      - { eval_time: 70m, alertname: KinrouteRolloutNotPromoted }

  - name: a missed time is reported for an hour, and an old one does not return after a gap in the scrapes
    interval: 1m
    input_series:
      - {
          series: 'kinroute_schedule_missed_times{job="kinroute",task_queue="q",schedule="old"}',
          values: 2x70 _x100 2x90,
        }
      - {
          series: 'kinroute_schedule_missed_times{job="kinroute",task_queue="q",schedule="again"}',
          values: 2x70 _x100 3x90,
        }
      - { series: 'kinroute_schedule_missed_times{job="kinroute",task_queue="q",schedule="first"}', values: _x171 1x90 }
    alert_rule_test:
      - { eval_time: 65m, alertname: KinrouteScheduleMissed }
      - eval_time: 180m
        alertname: KinrouteScheduleMissed
        exp_alerts:
          - exp_labels: { job: kinroute, task_queue: q, schedule: again, severity: warning }
            exp_annotations:
              summary: 'The schedule "again" on queue "q" has missed a time.'
              runbook: docs/runbooks.md#missed-schedule
          - exp_labels: { job: kinroute, task_queue: q, schedule: first, severity: warning }
            exp_annotations:
              summary: 'The schedule "first" on queue "q" has missed a time.'
              runbook: docs/runbooks.md#missed-schedule
      - { eval_time: 240m, alertname: KinrouteScheduleMissed }

  - name: the fleet is unreadable once no process reports it, for want of MongoDB or of a scrape
    interval: 1m
    input_series:
      - { series: 'up{job="kinroute",instance="a"}', values: 1x7 0x3 }
      - { series: 'up{job="kinroute",instance="b"}', values: 1x7 0x3 }
      - { series: 'kinroute_mongodb_up{job="kinroute",instance="a"}', values: 0x7 stale }
      - { series: 'kinroute_mongodb_up{job="kinroute",instance="b"}', values: 1x3 0x3 stale }
    alert_rule_test:
      - { eval_time: 3m, alertname: KinrouteFleetUnreadable }
      - eval_time: 6m
        alertname: KinrouteFleetUnreadable
        exp_alerts: &unreadable
          - exp_labels: { job: kinroute, severity: critical }
            exp_annotations: &unseen
              summary: No server or worker reports the fleet, so blocked work would go unseen.
              runbook: docs/runbooks.md#fleet-unreadable
      - { eval_time: 11m, alertname: KinrouteFleetUnreadable, exp_alerts: *unreadable }
      - eval_time: 20m
        alertname: KinrouteFleetUnreadable
        exp_alerts:
          - { exp_labels: { severity: critical }, exp_annotations: *unseen }

  - name: the processes without a broker make one alert
    interval: 1m
    input_series:
      - { series: 'kinroute_broker_up{job="kinroute",instance="a"}', values: 0x3 1x2 }
      - { series: 'kinroute_broker_up{job="kinroute",instance="b"}', values: 0x3 1x2 }
      - { series: 'kinroute_broker_up{job="kinroute",instance="c"}', values: 1x6 }
    alert_rule_test:
      - eval_time: 3m
        alertname: KinrouteBrokerUnavailable
        exp_alerts:
          - exp_labels: { job: kinroute, severity: critical }
            exp_annotations:
              summary: "Processes that cannot publish to RabbitMQ: 2."
              runbook: docs/runbooks.md#rabbitmq-away
      - { eval_time: 5m, alertname: KinrouteBrokerUnavailable }
