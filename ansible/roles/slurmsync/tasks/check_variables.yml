---
- name: Check that shadow mode is set in one place
  ansible.builtin.assert:
    that: "'shadow' not in slurmsync_settings"
    fail_msg: Set slurmsync_shadow, not the key shadow of slurmsync_settings.
    quiet: true

- name: Check that cron and systemd can read the environment
  ansible.builtin.assert:
    that:
      - slurmsync_all_environment | reject('match', name_pattern) | list == []
      - (slurmsync_all_environment.values() | join ~ slurmsync_mailto) is not search(unquotable_pattern)
    fail_msg: >-
      The names in slurmsync_environment must be letters, digits and underscores, and its values
      and slurmsync_mailto must hold no double quote, backslash or line break.
    quiet: true
  vars:
    name_pattern: '[A-Za-z_][A-Za-z0-9_]*\Z'
    unquotable_pattern: '["\\\n]'

- name: Check the paths on the host
  ansible.builtin.assert:
    that: "[slurmsync_install_dir, slurmsync_config] | reject('match', path_pattern) | list == []"
    fail_msg: slurmsync_install_dir and slurmsync_config must be absolute paths without spaces.
    quiet: true
  vars:
    path_pattern: '/\S+\Z'

- name: Check that the source is on the control node
  ansible.builtin.assert:
    that: item is file
    fail_msg: >-
      {{ item }} is not on the control node. slurmsync_source must be a checkout, git+URL, or a
      wheel whose dependencies slurmsync_wheel_constraints pins.
    quiet: true
  loop: "{{ needed[slurmsync_source_kind] }}"
  vars:
    needed:
      checkout: "{{ [slurmsync_source_path] | product(slurmsync_project_files) | map('path_join') }}"
      wheel:
        - "{{ slurmsync_source_path }}"
        - "{{ slurmsync_wheel_constraints | expanduser | realpath }}"
      git: []
