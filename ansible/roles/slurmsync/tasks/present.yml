---
- name: Check the host
  ansible.builtin.import_tasks: check_host.yml

- name: Install a release and prove that it starts
  ansible.builtin.import_tasks: install.yml

- name: Configure it
  ansible.builtin.import_tasks: configure.yml

- name: Put it to use
  ansible.builtin.import_tasks: activate.yml

- name: Schedule it
  ansible.builtin.import_tasks: schedule.yml

- name: Remove the other schedulers
  ansible.builtin.include_tasks: unschedule.yml
  loop: "{{ slurmsync_scheduler_files | reject('eq', slurmsync_scheduler) | list }}"
  loop_control:
    loop_var: slurmsync_unwanted
  when: slurmsync_scheduler_files[slurmsync_unwanted] | select('in', slurmsync_host.ours) is any

# Last, so that a failure above leaves the original in charge. Until here, the lock that the two
# share keeps their passes apart.
- name: Settle who is in charge
  ansible.builtin.include_tasks: "{{ 'hand_back' if slurmsync_shadow | bool else 'take_over' }}.yml"
