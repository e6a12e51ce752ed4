---
# As one archive, since the copy module makes a round trip for each file.
- name: Make a file for the archive
  ansible.builtin.tempfile:
    suffix: .tar.gz
  register: slurmsync_archive
  delegate_to: localhost
  become: false
  vars:
    ansible_python_interpreter: "{{ ansible_playbook_python }}"

- name: Send the archive
  block:
    - name: Pack the checkout
      ansible.builtin.command:
        argv: >-
          {{ [ansible_playbook_python, '-m', 'tarfile', '--create', slurmsync_archive.path]
             + slurmsync_project_files + ['slurmsync'] }}
        chdir: "{{ slurmsync_source_path }}"
      changed_when: true
      delegate_to: localhost
      become: false
      vars:
        ansible_python_interpreter: "{{ ansible_playbook_python }}"

    - name: Upload the archive
      ansible.builtin.copy:
        src: "{{ slurmsync_archive.path }}"
        dest: "{{ slurmsync_release }}/source.tar.gz"
        owner: root
        group: root
        mode: "0644"

  always:
    - name: Remove the archive from the control node
      ansible.builtin.file:
        path: "{{ slurmsync_archive.path }}"
        state: absent
      delegate_to: localhost
      become: false
      vars:
        ansible_python_interpreter: "{{ ansible_playbook_python }}"
