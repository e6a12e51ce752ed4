---
- name: Check the variables
  ansible.builtin.import_tasks: check_variables.yml
  when: slurmsync_state == 'present'

- name: Find Python
  ansible.builtin.import_tasks: find_python.yml

- name: Install Python
  ansible.builtin.include_tasks: install_python.yml
  when: slurmsync_state == 'present' and not slurmsync_interpreter

- name: Bring the host to the wanted state
  vars:
    # The host's default Python may be too old for Ansible's modules too.
    ansible_python_interpreter: "{{ slurmsync_interpreter.path | default('auto_silent') }}"
  block:
    - name: Survey the host
      slurmsync_survey:
        user: "{{ slurmsync_user }}"
        config: "{{ slurmsync_config }}"
        install_dir: "{{ slurmsync_install_dir }}"
        program: "{{ slurmsync_program }}"
        timer_note: "{{ slurmsync_timer_note }}"
        marker: "{{ slurmsync_marker }}"
        files: >-
          {{ [slurmsync_settings_file, slurmsync_logrotate_file, slurmsync_hand_back_note]
             + slurmsync_drop_ins + slurmsync_scheduler_files.values() | map('list') | flatten }}
      register: slurmsync_host

    - name: Make slurmsync {{ slurmsync_state }}
      ansible.builtin.include_tasks: "{{ slurmsync_state }}.yml"
