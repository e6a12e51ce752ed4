---
# Not the package module: dnf's bindings exist only for the system's Python, which may be 3.6.
- name: Install a package for {{ slurmsync_need }}
  ansible.builtin.script:
    cmd: >-
      install-package.sh
      {{ slurmsync_packages[slurmsync_need]['apt-get'] | join(' ') | quote }}
      {{ slurmsync_packages[slurmsync_need]['dnf'] | join(' ') | quote }}
  environment: "{{ slurmsync_install_environment }}"
  register: slurmsync_installed
  changed_when: slurmsync_installed.rc == 0
  # A missing Python gets a message of its own.
  failed_when: slurmsync_installed.rc != 0 and slurmsync_need != 'python'
