# Prometheus alert rules for the textfile that the setting metrics_file writes.
# Only the critical ones should page. Preemptions, stockouts and rests raise none of those.
groups:
  - name: slurmsync
    rules:
      - alert: SlurmsyncNotRunning
        expr: time() - slurmsync_last_attempt_timestamp_seconds > 600
        labels: {severity: critical}
        annotations:
          summary: No slurmsync pass has run for 10 minutes. Run `slurmsync doctor`.
      # With several clusters in one Prometheus, copy this rule for each, with its label.
      - alert: SlurmsyncAbsent
        expr: absent(slurmsync_last_attempt_timestamp_seconds)
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: slurmsync's metrics are absent. Check the controller, then run `slurmsync doctor`.
      - alert: SlurmsyncCritical
        expr: slurmsync_findings{severity="critical"} > 0 unless on(instance) slurmsync_shadow > 0
        for: 10m
        labels: {severity: critical}
        annotations:
          summary: A static node is lost, or slurmsync cannot do its work. Run `slurmsync status`.
      - alert: SlurmsyncBrakeHolding
        expr: slurmsync_brake_held_nodes > 0 unless on(instance) slurmsync_shadow > 0
        labels: {severity: critical}
        annotations:
          summary: The brake holds steps, which may go ahead in minutes. Run `slurmsync --dry-run`.
      - alert: SlurmsyncFailing
        expr: slurmsync_last_attempt_timestamp_seconds - slurmsync_last_success_timestamp_seconds > 900
        labels: {severity: warning}
        annotations:
          summary: slurmsync runs, but no pass has succeeded for 15 minutes. Run `slurmsync status`.
      - alert: SlurmsyncNeedsPerson
        expr: slurmsync_needs_person > 0
        for: 30m
        labels: {severity: warning}
        annotations:
          summary: Something will not mend by itself. Run `slurmsync status`.
      - alert: SlurmsyncPaused
        expr: slurmsync_paused > 0
        for: 4h
        labels: {severity: warning}
        annotations:
          summary: slurmsync has been paused for 4 hours, and recovers no node. Run `slurmsync status`.
