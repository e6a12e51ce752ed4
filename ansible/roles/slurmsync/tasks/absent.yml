---
- name: Remove the scheduler
  ansible.builtin.include_tasks: unschedule.yml
  loop: "{{ slurmsync_scheduler_files | list }}"
  loop_control:
    loop_var: slurmsync_unwanted
  when: slurmsync_scheduler_files[slurmsync_unwanted] | select('in', slurmsync_host.ours) is any

- name: Put the original back in charge
  ansible.builtin.import_tasks: hand_back.yml

# It imports modules as it goes, and may be in the middle of a reconfigure.
- name: Wait for a running pass to end
  ansible.builtin.command:
    argv: [pgrep, --full, "^{{ slurmsync_install_dir | normpath | regex_escape }}/releases/"]
  register: slurmsync_running
  until: slurmsync_running.rc != 0
  retries: 300
  delay: 2
  changed_when: false
  failed_when: slurmsync_running.rc != 1
  when: slurmsync_host.current != '' and not ansible_check_mode

- name: Remove the status that users read
  ansible.builtin.file:
    path: "{{ slurmsync_public_dir }}"
    state: absent
  when: slurmsync_host.current != ''

# After a hand-back that failed, only this program can lift what is left in Slurm.
- name: Remove the program, its settings and its log rotation
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop:
    - "{{ slurmsync_program }}"
    - "{{ slurmsync_settings_file }}"
    - "{{ slurmsync_logrotate_file }}"
    - "{{ slurmsync_install_dir }}"
  when:
    - item | normpath in slurmsync_host.ours
    - slurmsync_handed_back.rc | default(0) == 0
