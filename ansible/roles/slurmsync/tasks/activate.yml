---
- name: Switch to the release
  ansible.builtin.file:
    src: "{{ slurmsync_release }}"
    dest: "{{ slurmsync_install_dir }}/current"
    state: link
    follow: false
    force: "{{ ansible_check_mode }}"
  notify: Restart slurmsync watch

- name: Link the program
  ansible.builtin.file:
    src: "{{ slurmsync_install_dir | normpath }}/current/bin/slurmsync"
    dest: "{{ slurmsync_program }}"
    state: link
    follow: false
    force: "{{ ansible_check_mode }}"

# The one before stays: a pass may still be running from it, and it makes a roll-back quick.
- name: Remove older releases
  ansible.builtin.file:
    path: "{{ item }}"
    state: absent
  loop: "{{ slurmsync_host.releases | difference([slurmsync_release, slurmsync_host.current]) }}"
  when: slurmsync_release != slurmsync_host.current
