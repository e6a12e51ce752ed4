---
# A script, since a module would itself need Python.
- name: Look for a Python that the user can run
  ansible.builtin.script:
    cmd: find-python.sh {{ slurmsync_user | quote }} {{ slurmsync_python | quote }}
  register: slurmsync_search
  changed_when: false
  check_mode: false

- name: Remember which Python that is
  ansible.builtin.set_fact:
    # Over SSH, whatever sudo had to say comes first.
    slurmsync_interpreter: "{{ slurmsync_search.stdout_lines | last | from_json }}"
