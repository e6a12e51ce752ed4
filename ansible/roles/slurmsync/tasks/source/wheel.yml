---
- name: Take a checksum of the wheel
  ansible.builtin.stat:
    path: "{{ slurmsync_source_path }}"
  register: slurmsync_wheel
  delegate_to: localhost
  become: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Describe the wheel
  ansible.builtin.set_fact:
    slurmsync_package:
      identity: "{{ slurmsync_wheel.stat.checksum ~ lookup('ansible.builtin.file', constraints) }}"
      requirement: ./{{ slurmsync_source | basename }}
      constraints: constraints.txt
      uploads: >-
        {{ {slurmsync_source | basename: slurmsync_source_path, 'constraints.txt': constraints} }}
  vars:
    constraints: "{{ slurmsync_wheel_constraints | expanduser | realpath }}"
