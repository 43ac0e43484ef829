# Every process reports the same gauges, so they are joined with max. Each counts its own acts, so counters are summed.
# `job` is kept throughout, since it tells namespaces apart. A `runbook` is a path from the root of the repository.
groups:
  - name: kinroute-work
    rules:
      - alert: KinrouteBlockedWork
        expr: max by (job, task_queue, compatibility) (kinroute_compatibility_blocked_tasks) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'No active worker takes family "{{ $labels.compatibility }}" on queue "{{ $labels.task_queue }}". Blocked tasks: {{ $value }}.'
          runbook: docs/runbooks.md#blocked-work

      - alert: KinrouteUncoveredFamily
        expr: |
          max by (job, task_queue, compatibility) (kinroute_open_runs) > 0
          and max by (job, task_queue, compatibility) (kinroute_route_covered) == 0
          unless max by (job, task_queue, compatibility) (kinroute_compatibility_blocked_tasks) > 0
        for: 10m
        labels:
          severity: warning
        annotations:
          summary: 'Family "{{ $labels.compatibility }}" on queue "{{ $labels.task_queue }}" has no active worker. Runs that will block when they wake: {{ $value }}.'
          runbook: docs/runbooks.md#blocked-work

      - alert: KinrouteDeadTasks
        expr: sum without (kind) (max by (job, task_queue, compatibility, kind) (kinroute_tasks{state="dead"})) > 0
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: 'Dead tasks of family "{{ $labels.compatibility }}" on queue "{{ $labels.task_queue }}": {{ $value }}.'
          runbook: docs/runbooks.md#poison-task

      - alert: KinrouteDivergedReplay
        expr: max by (job, task_queue, compatibility) (kinroute_diverged_tasks) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Runs of family "{{ $labels.compatibility }}" on queue "{{ $labels.task_queue }}" that do not replay: {{ $value }}.'
          runbook: docs/runbooks.md#diverged-replay

      - alert: KinrouteWorkflowBug
        expr: max by (job, task_queue, compatibility) (kinroute_workflow_bug_tasks) > 0
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Runs of family "{{ $labels.compatibility }}" on queue "{{ $labels.task_queue }}" that a bug in their workflow holds: {{ $value }}.'
          runbook: docs/runbooks.md#workflow-bug

      # It compares no builds, so it also sees an outage that all of them share.
      - record: type:kinroute_failed_runs:increase
        expr: sum by (job, task_queue, type) (increase(kinroute_runs_closed_total{status="failed"}[10m]))
      - alert: KinrouteRunsFailing
        expr: |
          type:kinroute_failed_runs:increase
            / sum by (job, task_queue, type) (increase(kinroute_runs_closed_total{status=~"completed|failed"}[10m])) > 0.1
          and type:kinroute_failed_runs:increase >= 5
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: '{{ $value | humanizePercentage }} of the runs of "{{ $labels.type }}" on queue "{{ $labels.task_queue }}" fail.'
          runbook: docs/runbooks.md#runs-failing

      - alert: KinrouteLeaseExpiries
        expr: sum by (job, task_queue, compatibility) (increase(kinroute_lease_expiries_total[10m])) >= 3
        labels:
          severity: warning
        annotations:
          summary: 'Workers of family "{{ $labels.compatibility }}" on queue "{{ $labels.task_queue }}" are losing leases.'
          runbook: docs/runbooks.md#lease-expiries

  - name: kinroute-builds
    rules:
      # A plain release, as at a shutdown, says nothing about the build.
      - record: build:kinroute_attempts:increase
        expr: sum by (job, task_queue, build_id) (increase(kinroute_task_results_total{result!="released"}[10m]))
      - record: build:kinroute_failures:increase
        expr: sum by (job, task_queue, build_id) (increase(kinroute_task_results_total{result!~"released|completed"}[10m]))
      # A build's neighbours are the other builds of its queue, taken together.
      - record: build:kinroute_neighbour_attempts:increase
        expr: sum without (build_id) (build:kinroute_attempts:increase) - ignoring (build_id) group_right build:kinroute_attempts:increase
      - record: build:kinroute_neighbour_failures:increase
        expr: sum without (build_id) (build:kinroute_failures:increase) - ignoring (build_id) group_right build:kinroute_failures:increase

      - alert: KinrouteBuildFailing
        expr: |
          build:kinroute_failures:increase / build:kinroute_attempts:increase
            > 0.05 + 2 * build:kinroute_neighbour_failures:increase / build:kinroute_neighbour_attempts:increase
          and build:kinroute_attempts:increase >= 20
          and build:kinroute_neighbour_attempts:increase >= 20
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: 'Build "{{ $labels.build_id }}" on queue "{{ $labels.task_queue }}" fails {{ $value | humanizePercentage }} of its attempts, far more than its neighbours.'
          runbook: docs/runbooks.md#bad-build

      # The status stays for a day, and is news for an hour.
      - alert: KinrouteRolloutNotPromoted
        expr: |
          max by (job, task_queue, build_id, status) (kinroute_rollout_status{status=~"rolled_back|inconclusive"}) == 1
          unless max by (job, task_queue, build_id, status) (kinroute_rollout_status offset 1h) == 1
        labels:
          severity: warning
        annotations:
          summary: 'The rollout of build "{{ $labels.build_id }}" on queue "{{ $labels.task_queue }}" ended as {{ $labels.status }}.'
          runbook: docs/runbooks.md#rollout-not-promoted

      # It looks back a week for the earlier count, since the outage that made the miss also left a gap in the series.
      - alert: KinrouteScheduleMissed
        expr: |
          max by (job, task_queue, schedule) (kinroute_schedule_missed_times)
          unless max by (job, task_queue, schedule) (kinroute_schedule_missed_times)
            == max by (job, task_queue, schedule) (last_over_time(kinroute_schedule_missed_times[7d] offset 1h))
        labels:
          severity: warning
        annotations:
          summary: 'The schedule "{{ $labels.schedule }}" on queue "{{ $labels.task_queue }}" has missed a time.'
          runbook: docs/runbooks.md#missed-schedule

  - name: kinroute-services
    rules:
      # The alerts on gauges fall silent when the gauges are absent, so this one takes over.
      - alert: KinrouteFleetUnreadable
        expr: |
          (max by (job) (up{job=~"kinroute.*"}) unless max by (job) (kinroute_mongodb_up) == 1)
          or absent(up{job=~"kinroute.*"})
        for: 1m
        labels:
          severity: critical
        annotations:
          summary: No server or worker reports the fleet, so blocked work would go unseen.
          runbook: docs/runbooks.md#fleet-unreadable

      - alert: KinrouteBrokerUnavailable
        expr: count by (job) (kinroute_broker_up == 0)
        for: 2m
        labels:
          severity: critical
        annotations:
          summary: "Processes that cannot publish to RabbitMQ: {{ $value }}."
          runbook: docs/runbooks.md#rabbitmq-away
