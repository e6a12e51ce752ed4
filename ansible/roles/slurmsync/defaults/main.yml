---
# meta/argument_specs.yml describes each of these.
slurmsync_state: present
slurmsync_shadow: false
slurmsync_scheduler: cron
slurmsync_settings: {}
slurmsync_environment: {}
slurmsync_notify_url: ""
slurmsync_notify_command: []
slurmsync_mailto: ""

slurmsync_source: "{{ (role_path ~ '/../../..') | realpath }}"
slurmsync_wheel_constraints: "{{ (role_path ~ '/../../../constraints.txt') | realpath }}"
slurmsync_python: ""
slurmsync_install_dir: /opt/slurmsync
slurmsync_install_environment: {}

slurmsync_config: /slurm/scripts/config.yaml
slurmsync_user: slurm
