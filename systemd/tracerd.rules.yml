# Example alerts on tracerd's metrics. Name this file under rule_files in prometheus.yml, and fit the thresholds to
# your services. metrics.md describes the metrics.
groups:
  - name: tracerd
    rules:
      - alert: TracerdDown
        expr: time() - tracerd_metrics_timestamp_seconds > 300
        labels: {severity: warning}
        annotations:
          summary: tracerd on {{ $labels.instance }} has written no metrics for 5 minutes
          description: See systemctl status tracerd. Its other metrics are out of date.

      - alert: TracerdScheduleFaulty
        expr: tracerd_schedule_faulty == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The schedule {{ $labels.schedule }} on {{ $labels.instance }} has a fault
          description: tracectl schedule list names it, and says whether the schedule still runs.

      - alert: TracerdRunFailed
        expr: tracerd_schedule_last_outcome{outcome="failed"} == 1
        for: 5m
        labels: {severity: warning}
        annotations:
          summary: The last run of {{ $labels.schedule }} on {{ $labels.instance }} failed
          description: tracectl schedule list {{ $labels.schedule }} says why.

      - alert: TracerdRunsSkipped
        expr: >
          increase(tracerd_schedule_runs_total{outcome="skipped"}[3d]) > 1.5
          and tracerd_schedule_last_outcome{outcome="skipped"} == 1
        labels: {severity: info}
        annotations:
          summary: The schedule {{ $labels.schedule }} on {{ $labels.instance }} keeps skipping its runs
          description: Its target may have been renamed. tracectl schedule list {{ $labels.schedule }} says why.

      - alert: TracerdPushBacklog
        expr: time() - tracerd_push_backlog_oldest_timestamp_seconds > 3600
        labels: {severity: warning}
        annotations:
          summary: A capture of {{ $labels.schedule }} on {{ $labels.instance }} has waited an hour to be pushed
          description: tracectl schedule list says why the last push failed.

      - alert: TracerdCapturesNeverPushed
        expr: increase(tracerd_push_removed_unsent_total[1d]) + increase(tracerd_push_unsendable_total[1d]) > 0
        labels: {severity: warning}
        annotations:
          summary: Captures of {{ $labels.schedule }} on {{ $labels.instance }} will never reach the store
          description: tracectl schedule list names the last. To outlast a longer outage, raise keep and max-disk.

      - alert: TracerdExpensive
        expr: tracerd_schedule_cost_ratio > 0.05
        for: 15m
        labels: {severity: warning}
        annotations:
          summary: Recording slows {{ $labels.service }} on {{ $labels.instance }} by {{ $value | humanizePercentage }}
          description: Lower max-overhead in the schedule {{ $labels.schedule }}.

      - alert: TracerdLosingEvents
        expr: increase(tracerd_schedule_lost_events_total[1d]) > 0
        labels: {severity: info}
        annotations:
          summary: Captures of {{ $labels.schedule }} on {{ $labels.instance }} have lost events
          description: Record fewer zones, or raise buffer-size.

      - alert: TracerdRecorderDown
        expr: tracerd_schedule_recorder_up == 0
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The flight recorder {{ $labels.schedule }} on {{ $labels.instance }} is not running
          description: Its target may be down or renamed. tracectl schedule list {{ $labels.schedule }} says why.

      - alert: TracerdRecorderDegraded
        expr: tracerd_recorder_degraded == 1
        for: 10m
        labels: {severity: warning}
        annotations:
          summary: The flight recorder {{ $labels.recorder }} on {{ $labels.instance }} could miss its conditions
          description: tracectl status says why.

      - alert: ServiceStuckOrKilled
        expr: >
          tracerd_findings{cause=~"deadlock|hang|oom-kill"} > 0
          and ignoring (cause) time() - tracerd_findings_timestamp_seconds < 86400
        labels: {severity: critical}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }}: {{ $labels.cause }}"
          description: Run tracectl report summary on the newest capture of {{ $labels.schedule }}.

      - alert: ServiceWaiting
        expr: >
          tracerd_findings_share_ratio{cause=~"lock|no-cpu|throttled|disk|paging|spin"} > 0.25
          and ignoring (cause) time() - tracerd_findings_timestamp_seconds < 86400
        labels: {severity: warning}
        annotations:
          summary: "{{ $labels.service }} on {{ $labels.instance }} loses {{ $value | humanizePercentage }} of its time: {{ $labels.cause }}"
          description: Run tracectl report summary on the newest capture of {{ $labels.schedule }}.
