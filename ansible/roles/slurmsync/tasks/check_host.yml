---
- name: Check that this is a host of the cluster
  ansible.builtin.assert:
    that: slurmsync_host.has_config_folder
    fail_msg: >-
      {{ slurmsync_config | dirname }} does not exist. Set slurmsync_config to the cluster's
      config.yaml.
    quiet: true

- name: Check that nobody else's files are in the way
  ansible.builtin.assert:
    that: slurmsync_host.foreign == []
    fail_msg: >-
      This role did not write {{ slurmsync_host.foreign | join(', ') }}, and replaces only its own
      files. Move that away first. Settings belong in slurmsync_settings.
    quiet: true

- name: Check that cron does not run the original
  ansible.builtin.assert:
    that: slurmsync_shadow | bool or slurmsync_host.original.crontabs == []
    fail_msg: >-
      Cron runs slurmsync.py from {{ slurmsync_host.original.crontabs | join(', ') }}. Comment that
      line out, or set slurmsync_shadow.
    quiet: true

- name: Check that the host has systemd, if the scheduler needs it
  ansible.builtin.assert:
    that: slurmsync_scheduler == 'cron' or 'systemctl' in slurmsync_host.programs
    fail_msg: The scheduler {{ slurmsync_scheduler }} needs systemd, and this host has none.
    quiet: true
