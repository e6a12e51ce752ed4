# Prometheus alert rules for the textfile that the setting metrics_file writes.
groups:
  - name: slurmsync
    rules:
      - alert: SlurmsyncNotRunning
        expr: time() - slurmsync_last_attempt_timestamp_seconds > 600
        labels: {severity: critical}
        annotations:
          summary: No slurmsync pass has run for 10 minutes. Run `slurmsync doctor`.
      - alert: SlurmsyncFailing
        expr: slurmsync_last_attempt_timestamp_seconds - slurmsync_last_success_timestamp_seconds > 900
        labels: {severity: critical}
        annotations:
          summary: slurmsync runs, but no pass has succeeded for 15 minutes. Run `slurmsync status`.
      - alert: SlurmsyncBrakeHolding
        expr: slurmsync_brake_held_nodes > 0
        labels: {severity: critical}
        annotations:
          summary: The brake holds steps, which may go ahead in minutes. Run `slurmsync --dry-run`.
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
