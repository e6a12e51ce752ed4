---
- name: Stop if the user does not exist
  ansible.builtin.raw: id -u {{ slurmsync_user | quote }}
  changed_when: false
  check_mode: false

- name: Install the distribution's Python
  ansible.builtin.import_tasks: install_package.yml
  vars:
    slurmsync_need: python
  when: not slurmsync_python

- name: Look again
  ansible.builtin.import_tasks: find_python.yml

- name: Stop if there is still no Python
  ansible.builtin.assert:
    that: slurmsync_interpreter != {}
    fail_msg: >-
      slurmsync needs Python 3.10 or later, with venv and ensurepip, that the user
      {{ slurmsync_user }} can run. {{ why }} Install one, or name it in slurmsync_python.
    quiet: true
  vars:
    why: >-
      {{ slurmsync_python ~ ' is not such a Python.' if slurmsync_python
         else 'None was found, and --check installs none.' if ansible_check_mode
         else 'None was found or could be installed: ' ~ slurmsync_installed.stdout | trim }}
