---
- name: Install cron
  ansible.builtin.import_tasks: install_package.yml
  vars:
    slurmsync_need: cron
  when:
    - slurmsync_scheduler == 'cron'
    - slurmsync_host.programs | intersect(['cron', 'crond']) == []

- name: Make the installation's folder
  ansible.builtin.file:
    path: "{{ slurmsync_install_dir }}"
    state: directory
    owner: root
    group: root
    mode: "0755"

- name: Mark the folder as the role's
  ansible.builtin.copy:
    content: "{{ slurmsync_marker }}\n"
    dest: "{{ slurmsync_install_dir }}/README"
    owner: root
    group: root
    mode: "0644"

- name: Identify the source
  ansible.builtin.include_tasks: source/{{ slurmsync_source_kind }}.yml

- name: Install beside the release in use
  block:
    - name: Look for the release
      ansible.builtin.stat:
        path: "{{ slurmsync_release }}/bin/slurmsync"
      register: slurmsync_built

    - name: Build the release
      ansible.builtin.include_tasks: build.yml
      when: not slurmsync_built.stat.exists and not ansible_check_mode

    # runuser, since become cannot always reach a user who has no home and no shell.
    - name: Prove that the user can start it on this config and these settings
      ansible.builtin.command:
        argv:
          - runuser
          - --user={{ slurmsync_user }}
          - --
          - "{{ slurmsync_release }}/bin/python"
          - -c
          - "{{ lookup('ansible.builtin.file', 'check_release.py') }}"
          - "{{ slurmsync_config }}"
        # The settings may hold secrets, and every user can read a command line.
        stdin: "{{ lookup('ansible.builtin.template', 'slurmsync.yaml.j2') }}"
        chdir: /
      no_log: true
      register: slurmsync_proof
      changed_when: false
      failed_when: false
      check_mode: false
      when: slurmsync_built.stat.exists or not ansible_check_mode

    - name: Say why it cannot start
      ansible.builtin.fail:
        msg: "{{ slurmsync_proof.stderr | default(slurmsync_proof.msg, true) }}"
      when: slurmsync_proof is not skipped and slurmsync_proof.rc != 0

  rescue:
    - name: Remove the release that failed
      ansible.builtin.file:
        path: "{{ slurmsync_release }}"
        state: absent
      when: slurmsync_release != slurmsync_host.current

    - name: Stop before the switch
      ansible.builtin.fail:
        msg: >-
          What ran on this host before still runs. The new install failed:
          {{ ansible_failed_result.stderr | default(ansible_failed_result.msg, true) }}
