---
- name: Deploy slurmsync
  hosts: all
  become: true
  # Gathering needs a recent Python, which older cluster images lack until the role installs one.
  gather_facts: false
  roles:
    - slurmsync
