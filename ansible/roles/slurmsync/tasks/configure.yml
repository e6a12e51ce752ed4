---
- name: Write the settings
  ansible.builtin.template:
    src: slurmsync.yaml.j2
    dest: "{{ slurmsync_settings_file }}"
    owner: "{{ slurmsync_user }}"
    group: "{{ slurmsync_host.account.group }}"
    mode: "0600"
  diff: false  # They may hold a webhook's URL.
  notify: Restart slurmsync watch

- name: Write the environment of the passes
  ansible.builtin.template:
    src: environment.j2
    dest: "{{ slurmsync_environment_file }}"
    owner: "{{ slurmsync_user }}"
    group: "{{ slurmsync_host.account.group }}"
    mode: "0600"
  diff: false  # It may hold a proxy's password.
  notify: Restart slurmsync watch

# Only an installed release can say where these are, and --check installs none.
- name: Prepare the log and the state
  when: slurmsync_proof is not skipped
  vars:
    slurmsync_folders: "{{ slurmsync_proof.stdout | from_json | combine({'public': slurmsync_public_dir}) }}"
    slurmsync_log: "{{ slurmsync_folders.log }}/slurmsync.log"
  block:
    # Not the file module: a folder that exists keeps its owner and mode.
    - name: Make the folders that are missing
      ansible.builtin.command:
        argv:
          - install
          - --directory
          - --owner={{ slurmsync_user }}
          - --group={{ slurmsync_host.account.group }}
          - "{{ item }}"
        creates: "{{ item }}"
      loop: "{{ slurmsync_folders.values() | list if slurmsync_proof is not skipped else [] }}"

    # Before logrotate is asked, since a wildcard covers only files that exist.
    - name: Make the log if it is missing
      ansible.builtin.copy:
        content: ""
        dest: "{{ slurmsync_log }}"
        force: false
        owner: "{{ slurmsync_user }}"
        group: "{{ slurmsync_host.account.group }}"
        mode: "0600"

    - name: Ask logrotate whether another rule covers the log
      ansible.builtin.script:
        cmd: is-rotated.sh {{ slurmsync_log | quote }}
      register: slurmsync_rotated
      changed_when: false
      failed_when: slurmsync_rotated.rc > 1
      check_mode: false

    - name: Remove our rule, since logrotate fails on a duplicate
      ansible.builtin.file:
        path: "{{ slurmsync_logrotate_file }}"
        state: absent
      when: slurmsync_rotated.rc == 0 and slurmsync_logrotate_file in slurmsync_host.ours

    - name: Learn who owns the log's folder
      ansible.builtin.stat:
        path: "{{ slurmsync_folders.log }}"
        follow: true
      register: slurmsync_log_folder
      when: slurmsync_rotated.rc == 1

    - name: Rotate the log
      ansible.builtin.template:
        src: logrotate.j2
        dest: "{{ slurmsync_logrotate_file }}"
        owner: root
        group: root
        mode: "0644"
      when: slurmsync_rotated.rc == 1 and 'logrotate' in slurmsync_host.programs
