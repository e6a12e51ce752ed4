---
# A file without this line is someone else's, and is neither replaced nor removed.
slurmsync_marker: Written by the Ansible role slurmsync. Edits will be lost.

slurmsync_program: /usr/local/bin/slurmsync
slurmsync_settings_file: "{{ slurmsync_config | dirname }}/slurmsync.yaml"
slurmsync_logrotate_file: /etc/logrotate.d/slurmsync
slurmsync_drop_ins:
  - /etc/systemd/system/slurmcmd.service.d/slurmsync.conf
  - /etc/systemd/system/slurmcmd.timer.d/slurmsync.conf
slurmsync_timer_note: "{{ slurmsync_install_dir }}/slurmcmd-timer-was-running"
slurmsync_hand_back_note: "{{ slurmsync_install_dir | normpath }}/hand-back-is-unfinished"
slurmsync_environment_file: "{{ slurmsync_install_dir | normpath }}/environment"

# The files of each scheduler, with their templates.
slurmsync_scheduler_files:
  cron:
    /etc/cron.d/slurmsync: cron.j2
  timer:
    /etc/systemd/system/slurmsync.service: slurmsync.service.j2
    /etc/systemd/system/slurmsync.timer: slurmsync.timer.j2
  watch:
    /etc/systemd/system/slurmsync-watch.service: slurmsync-watch.service.j2
slurmsync_scheduler_units:
  timer: slurmsync.timer
  watch: slurmsync-watch.service

slurmsync_notify_settings:
  notify_url: "{{ slurmsync_notify_url }}"
  notify_command: "{{ slurmsync_notify_command }}"
slurmsync_all_settings: >-
  {{ slurmsync_settings | combine(
       slurmsync_notify_settings | dict2items | selectattr('value') | items2dict,
       {'shadow': slurmsync_shadow | bool}) }}
slurmsync_public_dir: /var/lib/slurmsync
slurmsync_base_environment:
  # Cron's own PATH is shorter, and a pass looks for sudo, systemctl and wall.
  PATH: /usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin
  SLURM_CONFIG_YAML: "{{ slurmsync_config }}"
slurmsync_all_environment: "{{ slurmsync_base_environment | combine(slurmsync_environment) }}"

slurmsync_source_kind: >-
  {{ 'git' if slurmsync_source.startswith('git+')
     else 'wheel' if slurmsync_source.endswith('.whl')
     else 'checkout' }}
slurmsync_source_path: "{{ slurmsync_source | expanduser | realpath }}"
# What a build reads from a checkout, besides the package.
slurmsync_project_files: [pyproject.toml, constraints.txt, README.md]

# One virtual environment for each source and Python, since the version number may not change.
slurmsync_release: >-
  {{ slurmsync_install_dir | normpath }}/releases/{{
     ((slurmsync_package.identity ~ slurmsync_interpreter) | hash('sha256'))[:12] }}

# Per package manager, the packages that provide each need. The first that installs is taken.
slurmsync_packages:
  python:
    apt-get: [python3.10-venv, python3.11-venv, python3.12-venv, python3.13-venv, python3.14-venv]
    dnf: [python3.12, python3.11]
  cron:
    apt-get: [cron]
    dnf: [cronie]
  git:
    apt-get: [git]
    dnf: [git-core]
