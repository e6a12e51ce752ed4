---
- name: Install git
  ansible.builtin.import_tasks: ../install_package.yml
  vars:
    slurmsync_need: git
  when: "'git' not in slurmsync_host.programs"

# A clone rather than pip's own, to learn which commit a branch has reached and what it pins.
- name: Fetch the repository
  ansible.builtin.git:
    repo: "{{ slurmsync_source | regex_replace(url_and_ref, '\\g<url>') }}"
    version: "{{ slurmsync_source | regex_replace(url_and_ref, '\\g<ref>') or 'HEAD' }}"
    dest: "{{ slurmsync_install_dir }}/clone"
    force: true
  environment: "{{ slurmsync_install_environment }}"
  register: slurmsync_clone
  vars:
    # As pip reads it: an @ before the path belongs to the user's name.
    url_and_ref: '^git\+(?P<url>\w+://[^/]*/[^@]+)@?(?P<ref>.*)$'

- name: Describe the commit
  ansible.builtin.set_fact:
    slurmsync_package:
      identity: "{{ slurmsync_clone.after }}"
      requirement: git+file://{{ slurmsync_install_dir }}/clone
      constraints: "{{ slurmsync_install_dir }}/clone/constraints.txt"
      uploads: {}
