# The names that the manual of release 1.1 (commit 5420e62) shows, beyond those of 1.0.
# A later release may add names, but this file never changes.
command_lines: [--record f, jobs 1 --user ana, 'history --since 2026-03-01 --until 2h --action delete,down',
  replay f n, retry n, retry --all, replace n --outdated --cancel --dry-run, pause --for 2h --why
    text, unpause, wait n --until replaced, doctor --notify, completion bash, completion zsh, trial
    --since 7d, hand-back, demo --trial]
settings:
  replace_outdated: false
  replace_at_once: 10%
  drain_rules:
  - {reason: NHC*, action: replace}
  price_per_hour: 88.5
  checks: [/opt/check.sh]
  notify_url: https://example.com/hook
  notify_command: [/usr/local/bin/page, --team, hpc]
  brake_release: automatic
  toolkit_release: v1.75
settings_of_a_nodeset: [orphan_grace, repair_grace, rest_after, rest_for, stuck_after, clean_up, clean_up_grace,
  replace_outdated, replace_at_once, drain_rules, price_per_hour, check_timeout, check_log_dir, host_repair,
  remove_dead_dyn_nodes, slurm_drain_reasons]
metrics:
  nodeset_nodes: [nodeset, state]
  nodeset_wanted_nodes: [nodeset]
  findings: [severity, nodeset]
  preemptions_total: [nodeset, zone]
  failed_boots_total: [nodeset, cause]
  outdated_vms: [nodeset]
  replacing_nodes: [nodeset]
  wasting_vms: [nodeset, cause]
  wasted_vm_seconds_total: [nodeset, cause]
  job_lost_node_seconds_total: [nodeset]
  wasted_cost_total: []
  paused: []
  shadow: []
outcomes: [sending]
actions: [down, drain, undrain, resume, power_up, power_down, power_down_force, reboot, remove, spare,
  unspare, start, stop, delete, report_host, delete_policy, delete_group, reserve, unreserve, submit,
  cancel, write, restart, reload, place, comment, verify_delete]
finding_kinds: [slurm, google, deadline, files, config, duty, bug, brake, unlisted, step, refused,
  retry, capacity, jobs, new_config, config_waits, unknown, leak, boot, out, drained, shared, left_alone,
  roll, checks, exposed, dyn, setup, paused, undelivered]
ansible_variables: [slurmsync_notify_url, slurmsync_notify_command, slurmsync_mailto]
json:
  status: [running, out.*.names, out.*.reason, out.*.since, replacing.*.outdated, replacing.*.done,
    replacing.*.under_way, replacing.*.waiting, replacing.*.stopped, replacing.*.others_out, waste.*.nodeset,
    waste.*.cause, waste.*.vms, waste.*.hours, waste.*.cost_per_hour, waste.*.cost, paused.nodes,
    paused.owner, paused.why, paused.since, paused.until, findings.*.id, findings.*.kind, findings.*.severity,
    findings.*.text, findings.*.names, findings.*.since, findings.*.cure]
  status for users: [cluster, healthy, shadow, last_attempt, last_success, private, nodesets, resting]
  explain: [outdated, replacing, drain_rule.reason, drain_rule.action]
  history: [history.*.record, history.*.diff, history.*.kind, history.*.severity, history.*.evidence.machine_type,
    history.*.evidence.age, begins, whole_since, errors]
  replay: [recorded, caveat, ok, role, nodes.unchanged, steps, errors, diffs, notices.*.text, notices.*.names,
    steps.*.topic, steps.*.action, steps.*.names, steps.*.why, steps.*.outcome, steps.*.detail, steps.*.code,
    steps.*.until, verdicts.*.status, verdicts.*.why]
  replay of a node: [node, slurm, machine, status, why, steps, outdated, drain_rule, replacing, next,
    errors]
  pause: [paused.nodes, paused.owner, paused.why, paused.since, paused.until, before, errors]
  unpause: [paused, errors, before.nodes, before.owner, before.why, before.since, before.until]
  jobs: [stories.*.id, stories.*.job, stories.*.user, stories.*.slurm_state, stories.*.losses, stories.*.waits_for,
    stories.*.rests]
  replace: [names, first, skipped, errors]
  retry: [ended, errors]
  trial: [ready, objections, deeds_in_log, cannot_see, watched.seconds, watched.of_seconds, watched.last,
    agreed.*.action, agreed.*.times, agreed.*.names, agreed.*.why, agreed.*.difference, only_the_original.*.action,
    only_the_original.*.times, only_the_original.*.names, only_the_original.*.why, only_the_original.*.difference,
    only_slurmsync.*.action, only_slurmsync.*.times, only_slurmsync.*.names, only_slurmsync.*.why,
    only_slurmsync.*.difference, between_passes.*.action, between_passes.*.times, between_passes.*.names,
    between_passes.*.why, between_passes.*.difference, findings.*.text, findings.*.times, findings.*.nodes]
  hand-back: [ended, ok, role, nodes, steps, notices, errors, diffs]
  notification: [text, event, cluster, host, time, finding.id, finding.kind, finding.severity, finding.text,
    finding.nodes, finding.since, finding.cure]
