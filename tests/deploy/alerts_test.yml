# Passes succeed for 10 minutes, fail for 30 with the brake on, and then stop.
rule_files: [../../docs/alerts.yml]
tests:
  - interval: 1m
    input_series:
      - {series: slurmsync_last_attempt_timestamp_seconds, values: 0+60x40 2400+0x20}
      - {series: slurmsync_last_success_timestamp_seconds, values: 0+60x10 600+0x50}
      - {series: slurmsync_brake_held_nodes, values: 0+0x10 300+0x50}
      - {series: slurmsync_needs_person, values: 0+0x10 1+0x50}
    alert_rule_test:
      - {alertname: SlurmsyncNotRunning, eval_time: 49m, exp_alerts: []}
      - alertname: SlurmsyncNotRunning
        eval_time: 52m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: No slurmsync pass has run for 10 minutes. Run `slurmsync doctor`.
      - {alertname: SlurmsyncFailing, eval_time: 24m, exp_alerts: []}
      - alertname: SlurmsyncFailing
        eval_time: 27m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: slurmsync runs, but no pass has succeeded for 15 minutes. Run `slurmsync status`.
      - {alertname: SlurmsyncBrakeHolding, eval_time: 10m, exp_alerts: []}
      - alertname: SlurmsyncBrakeHolding
        eval_time: 11m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: The brake holds steps, which may go ahead in minutes. Run `slurmsync --dry-run`.
      - {alertname: SlurmsyncNeedsPerson, eval_time: 40m, exp_alerts: []}
      - alertname: SlurmsyncNeedsPerson
        eval_time: 42m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: Something will not mend by itself. Run `slurmsync status`.
  - interval: 1m
    input_series:
      - {series: slurmsync_paused, values: 1+0x250}
    alert_rule_test:
      - {alertname: SlurmsyncPaused, eval_time: 239m, exp_alerts: []}
      - alertname: SlurmsyncPaused
        eval_time: 241m
        exp_alerts:
          - exp_labels: {severity: warning}
            exp_annotations:
              summary: slurmsync has been paused for 4 hours, and recovers no node. Run `slurmsync status`.
  # The controller goes away after 10 minutes, and its metrics with it.
  - interval: 1m
    input_series:
      - {series: slurmsync_last_attempt_timestamp_seconds, values: 0+60x10 stale}
    alert_rule_test:
      - {alertname: SlurmsyncAbsent, eval_time: 19m, exp_alerts: []}
      - alertname: SlurmsyncAbsent
        eval_time: 22m
        exp_alerts:
          - exp_labels: {severity: critical}
            exp_annotations:
              summary: slurmsync's metrics are absent. Check the controller, then run `slurmsync doctor`.
