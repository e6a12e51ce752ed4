# The names that the manual of release 1.0 (commit 5dd3956) shows.
# A later release may add names, but this file never changes.
python: [main, NodeStatus, __version__]
node_statuses: [orphan, preempted, terminated, unbacked, power_down, restore, resume, unknown, unchanged]
command_lines: [-n, --dry-run, -f, --force, --release-brake, -d, --debug, -t, --trace-api, --json,
  --config c.yaml, --settings s.yaml, status, explain n, jobs --since 7d, history n --since 1d, hold
    n --for 1h --why text, hold --all, release n, release --all, wait n --until up --timeout 10m,
  wait n --until gone, watch, doctor, demo]
settings:
  role: controller
  shadow: false
  custom_scripts_dir: /slurm/custom_scripts
  reconfigure_deadline: 2m
  pid_file: /tmp/slurmsync.pid
  log_file: our.log
  state_dir: .slurmsync
  pass_deadline: 50s
  command_timeout: 20s
  request_timeout: 15s
  crowded_zone: 500
  orphan_grace: 90s
  operation_deadline: 15m
  brake_minimum: 20
  brake_percent: 25
  brake_window: 10m
  slurm_drain_reasons: [Low RealMemory]
  recovery: restart
  nodesets:
    n:
      recovery: recreate
      checks: [/opt/check.sh]
  repair_grace: 5m
  rest_after: 3
  rest_for: 5m
  stuck_after: 15m
  clean_up: false
  clean_up_grace: 30m
  check_timeout: 30m
  check_log_dir: /var/log/checks
  topology: true
  topology_interval: 5m
  host_repair: true
  repairs_file: ../repair_operations.json
  delete_queue_dir: /var/spool/slurm/pubsub/watch_delete_vm_op
  remove_dead_dyn_nodes: false
  stale_after: 5m
  journal_megabytes: 20
  metrics_file: our.prom
  watch_interval: 8s
  pass_interval: 60s
settings_of_a_nodeset: [recovery, checks]
metrics:
  nodes: [status]
  actions_total: [action, outcome]
  api_requests_total: [code]
  pass_duration_seconds: []
  last_attempt_timestamp_seconds: []
  last_success_timestamp_seconds: []
  brake_held_nodes: []
  resting_nodesets: []
  needs_person: []
  node_recovery_seconds_sum: []
  node_recovery_seconds_count: []
  job_recovery_seconds_sum: []
  job_recovery_seconds_count: []
outcomes: [planned, waiting, skipped, requested, done, failed, refused_again]
ansible_variables: [slurmsync_state, slurmsync_shadow, slurmsync_scheduler, slurmsync_settings, slurmsync_environment,
  slurmsync_source, slurmsync_wheel_constraints, slurmsync_python, slurmsync_install_dir, slurmsync_install_environment,
  slurmsync_config, slurmsync_user]
json:
  pass: [ran, dry_run, ok, role, nodes.unchanged, steps, errors, diffs, notices.*.text, notices.*.names,
    steps.*.topic, steps.*.action, steps.*.names, steps.*.why, steps.*.outcome, steps.*.detail, steps.*.code,
    steps.*.until]
  watch: [ran, dry_run, ok, role, nodes, steps, notices, errors, diffs]
  status: [cluster, healthy, shadow, last_attempt, last_success, last_errors, unread, errors, nodesets,
    holds, needs_person.*.text, needs_person.*.names, needs_person.*.since]
  explain: [node, status, why, boot, next, history, console, errors, slurm.state, slurm.reason, machine.name,
    machine.id, machine.zone, machine.status, machine.spot, steps.*.action, steps.*.why, steps.*.waiting,
    steps.*.until]
  history: [history.*.time, history.*.name, history.*.topic, history.*.action, history.*.why, history.*.outcome,
    history.*.detail, history.*.code, history.*.until, history.*.evidence.slurm, history.*.evidence.reason,
    history.*.evidence.machine, history.*.evidence.id, history.*.evidence.zone]
  jobs: [jobs.*.job, jobs.*.user, jobs.*.state, jobs.*.cause, jobs.*.nodes, jobs.*.lost_nodes, jobs.*.began,
    jobs.*.lost, jobs.*.run_started, jobs.*.ended, jobs.*.slurm_state, jobs.*.recoveries, jobs.*.seconds_to_run_again,
    jobs.*.node_hours_lost, jobs.*.ended_without_running, jobs.*.never_ran_again, totals.jobs, totals.states,
    totals.recoveries, totals.mean_seconds_to_run_again, totals.node_hours_lost, totals.never_ran_again,
    errors]
  hold: [holds.*.nodes, holds.*.owner, holds.*.why, holds.*.since, holds.*.until, caveat, errors]
  release: [holds.*.nodes, holds.*.owner, holds.*.why, holds.*.since, holds.*.until, caveat, errors]
  wait: [ok, unread, waiting.*.stage, waiting.*.why]
  doctor: [findings.*.check, findings.*.result, findings.*.text, findings.*.cure]
  demo: [before.nodes, before.policies, after.nodes, after.policies, passes]
