---
# The drop-ins show that slurmsync was in charge.
- name: Lift what the original would never lift
  when: slurmsync_drop_ins | intersect(slurmsync_host.ours) != [] and not ansible_check_mode
  block:
    - name: Lift our drains, exclusions, reservations and topology pins
      ansible.builtin.command:
        argv: [runuser, "--user={{ slurmsync_user }}", --, "{{ slurmsync_program }}", hand-back]
        chdir: /
      environment: "{{ slurmsync_all_environment }}"
      register: slurmsync_handed_back
      changed_when: true
      failed_when: false

    - name: Say which holds that has ended
      ansible.builtin.debug:
        msg: "{{ slurmsync_handed_back.stdout_lines + slurmsync_handed_back.stderr_lines }}"

    # A shadow can still be told to hand back, so there the original is started regardless.
    - name: Stop before the only program that can lift them is removed
      ansible.builtin.assert:
        that: slurmsync_handed_back.rc == 0 or slurmsync_state == 'present'
        fail_msg: >-
          Slurm may still have drains of ours, and nothing runs now. Mend the cause and run this
          again, or set slurmsync_shadow to start the original at once.
        quiet: true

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
