---
- name: Write the scheduler's files
  ansible.builtin.template:
    src: "{{ item.value }}"
    dest: "{{ item.key }}"
    owner: root
    group: root
    mode: "0644"
  loop: "{{ slurmsync_scheduler_files[slurmsync_scheduler] | dict2items }}"
  notify: Restart slurmsync watch

- name: Apply the changes before the original is stopped
  ansible.builtin.meta: flush_handlers

- name: Start the scheduler, now and at boot
  ansible.builtin.systemd:
    name: "{{ slurmsync_scheduler_units[slurmsync_scheduler] | default(cron_unit) }}"
    state: started
    enabled: true
    daemon_reload: true
  vars:
    cron_unit: "{{ 'cron' if 'apt-get' in slurmsync_host.programs else 'crond' }}.service"
  when: slurmsync_host.systemd and not ansible_check_mode

- name: Enable the scheduler for the next boot, since systemd is not running
  ansible.builtin.command:  # noqa: command-instead-of-module (which needs systemd running)
    cmd: systemctl enable {{ slurmsync_scheduler_units[slurmsync_scheduler] }}
    creates: /etc/systemd/system/*.wants/{{ slurmsync_scheduler_units[slurmsync_scheduler] }}
  when: not slurmsync_host.systemd and slurmsync_scheduler in slurmsync_scheduler_units
