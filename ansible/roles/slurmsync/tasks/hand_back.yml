---
- name: Let the original's units start again
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ slurmsync_drop_ins | intersect(slurmsync_host.ours) }}"

- name: Tidy up after the drop-ins
  when: slurmsync_drop_ins | intersect(slurmsync_host.ours) != []
  block:
    - name: Remove their folders, unless others use them
      ansible.builtin.command:
        argv: "{{ ['rmdir', '--ignore-fail-on-non-empty'] + folders }}"
      vars:
        folders: "{{ slurmsync_drop_ins | intersect(slurmsync_host.ours) | map('dirname') }}"
      changed_when: true

    - name: Make systemd forget them
      ansible.builtin.systemd:
        daemon_reload: true
      when: slurmsync_host.systemd

- name: Restore the original's timer
  when: slurmsync_host.original.timer_ran
  block:
    - name: Start the original's timer
      ansible.builtin.systemd:
        name: slurmcmd.timer
        state: started
        daemon_reload: true
      when: slurmsync_host.systemd

    - name: Remove the note that it was running
      ansible.builtin.file:
        path: "{{ slurmsync_timer_note }}"
        state: absent
