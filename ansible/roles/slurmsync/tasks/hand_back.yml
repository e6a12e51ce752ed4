---
# The drop-ins show that slurmsync was in charge, and the note that an earlier try failed.
- name: Lift what the original would never lift
  when:
    - (slurmsync_drop_ins + [slurmsync_hand_back_note]) | intersect(slurmsync_host.ours) != []
    - not ansible_check_mode
  block:
    # A failure stops nothing: the original must run again in any case.
    - name: Lift our drains, exclusions, reservations and topology pins
      ansible.builtin.command:
        argv: [runuser, "--user={{ slurmsync_user }}", --, /bin/sh, -a]
        # Not the keyword environment, which Ansible puts on a command line that every user can read.
        stdin: |
          {{ lookup('ansible.builtin.template', 'environment.j2') }}
          exec {{ slurmsync_program }} hand-back </dev/null
        chdir: /
      no_log: true
      register: slurmsync_handed_back
      changed_when: true
      failed_when: false

    - name: Say which holds that has ended
      ansible.builtin.debug:
        msg: "{{ slurmsync_handed_back.stdout_lines + slurmsync_handed_back.stderr_lines }}"

    - name: Note that the next run must try again
      ansible.builtin.copy:
        content: "{{ slurmsync_marker }}\n"
        dest: "{{ slurmsync_hand_back_note }}"
        owner: root
        group: root
        mode: "0644"
      when: slurmsync_handed_back.rc != 0

    - name: Note that nothing is left to lift
      ansible.builtin.file:
        path: "{{ slurmsync_hand_back_note }}"
        state: absent
      when: slurmsync_handed_back.rc == 0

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

- name: Say what could not be handed back
  ansible.builtin.debug:
    msg:
      - >-
        NOT handed back: the drains, exclusions from power saving, reservations and topology pins
        of slurmsync may still be in Slurm. The original is in charge again, and never lifts them.
      - "{{ slurmsync_handed_back.stdout_lines + slurmsync_handed_back.stderr_lines }}"
      - >-
        {{ slurmsync_program }} stays installed to lift them. Mend the cause, and run the playbook
        again with the same variables. To give up instead, first delete
        {{ slurmsync_hand_back_note }}.
  when: slurmsync_handed_back.rc | default(0) != 0
