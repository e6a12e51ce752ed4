---
- name: Make the release's folder
  ansible.builtin.file:
    path: "{{ slurmsync_release }}"
    state: directory
    owner: root
    group: root
    mode: "0755"

- name: Upload the checkout
  ansible.builtin.include_tasks: upload_checkout.yml
  when: slurmsync_source_kind == 'checkout'

- name: Upload the other files that pip needs
  ansible.builtin.copy:
    src: "{{ item.value }}"
    dest: "{{ slurmsync_release }}/{{ item.key }}"
    owner: root
    group: root
    mode: "0644"
  loop: "{{ slurmsync_package.uploads | dict2items }}"

# Not the pip module, which needs the package "packaging" outside the virtual environment.
# Under a stricter umask only root could run the result.
- name: Install into a new virtual environment
  ansible.builtin.shell:
    cmd: >-
      umask 022 &&
      {{ slurmsync_interpreter.path | quote }} -m venv . &&
      bin/pip install --quiet --no-cache-dir --disable-pip-version-check
      --constraint {{ slurmsync_package.constraints | quote }}
      {{ slurmsync_package.requirement | quote }}
    chdir: "{{ slurmsync_release }}"
    creates: bin/slurmsync
  environment: "{{ slurmsync_install_environment }}"
