---
# A running pass ends by itself: a timer's service is left alone, and watch finishes it first.
- name: Stop the unit of {{ slurmsync_unwanted }}
  ansible.builtin.systemd:
    name: "{{ slurmsync_scheduler_units[slurmsync_unwanted] }}"
    state: stopped
  when: slurmsync_host.systemd and slurmsync_unwanted in slurmsync_scheduler_units

- name: Disable the unit of {{ slurmsync_unwanted }}
  ansible.builtin.command:  # noqa: command-instead-of-module (which needs systemd running)
    cmd: systemctl disable {{ slurmsync_scheduler_units[slurmsync_unwanted] }}
    removes: /etc/systemd/system/*.wants/{{ slurmsync_scheduler_units[slurmsync_unwanted] }}
  when: slurmsync_unwanted in slurmsync_scheduler_units

- name: Remove the files of {{ slurmsync_unwanted }}
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ slurmsync_scheduler_files[slurmsync_unwanted] | select('in', slurmsync_host.ours) }}"

- name: Make systemd forget the units of {{ slurmsync_unwanted }}
  ansible.builtin.systemd:
    daemon_reload: true
  when: slurmsync_host.systemd and slurmsync_unwanted in slurmsync_scheduler_units
