---
# The other schedulers start a new process for each pass.
- name: Restart slurmsync watch
  ansible.builtin.systemd:
    name: "{{ slurmsync_scheduler_units.watch }}"
    state: restarted
    daemon_reload: true
  vars:
    ansible_python_interpreter: "{{ slurmsync_interpreter.path }}"
  when: slurmsync_scheduler == 'watch' and slurmsync_host.systemd and not ansible_check_mode
