---
- name: Take checksums of the checkout
  ansible.builtin.find:
    paths: "{{ slurmsync_source_path }}/slurmsync"
    excludes: "*.pyc"
    recurse: true
    get_checksum: true
  register: slurmsync_modules
  delegate_to: localhost
  become: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Describe the checkout
  ansible.builtin.set_fact:
    slurmsync_package:
      identity: "{{ [names, checksums, query('ansible.builtin.file', *project)] | hash('sha256') }}"
      requirement: ./source.tar.gz
      constraints: constraints.txt
      uploads:
        constraints.txt: "{{ slurmsync_source_path }}/constraints.txt"
  vars:
    modules: "{{ slurmsync_modules.files | sort(attribute='path') }}"
    names: "{{ modules | map(attribute='path') | map('relpath', slurmsync_source_path) }}"
    checksums: "{{ modules | map(attribute='checksum') }}"
    project: "{{ [slurmsync_source_path] | product(slurmsync_project_files) | map('path_join') }}"
