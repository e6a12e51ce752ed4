---
# At each boot the cluster's setup restores the original script and may start its timer. Disabling
# the timer would not last, and masking it would fail the setup, so both units get a condition.
- name: Note that the original's timer was running
  ansible.builtin.copy:
    content: "{{ slurmsync_marker }}\n"
    dest: "{{ slurmsync_timer_note }}"
    owner: root
    group: root
    mode: "0644"
  when: slurmsync_host.original.timer_runs

- name: Make the folders for the drop-ins
  ansible.builtin.file:
    path: "{{ item | dirname }}"
    state: directory
    owner: root
    group: root
    mode: "0755"
  loop: "{{ slurmsync_drop_ins | difference(slurmsync_host.ours) }}"

- name: Keep the original's units from starting
  ansible.builtin.template:
    src: slurmcmd.conf.j2
    dest: "{{ item }}"
    owner: root
    group: root
    mode: "0644"
  loop: "{{ slurmsync_drop_ins }}"

- name: Make systemd read the drop-ins
  ansible.builtin.systemd:
    daemon_reload: true
  when: slurmsync_host.systemd

# Not its service: a pass that is running ends by itself.
- name: Stop the original's timer
  ansible.builtin.systemd:
    name: slurmcmd.timer
    state: stopped
  when: slurmsync_host.systemd and slurmsync_host.original.timer_runs
