---
argument_specs:
  main:
    short_description: Install and schedule slurmsync in place of the cluster's own script
    options:
      slurmsync_state:
        description: C(absent) hands back to the original and removes all but logs and state.
        type: str
        choices: [present, absent]
        default: present
      slurmsync_shadow:
        description: Leave the original in charge, and only log what slurmsync would do.
        type: bool
        default: false
      slurmsync_scheduler:
        description: What starts the passes.
        type: str
        choices: [cron, timer, watch]
        default: cron
      slurmsync_settings:
        description: The keys of slurmsync.yaml, except C(shadow).
        type: dict
        default: {}
        no_log: true
      slurmsync_environment:
        description: More environment variables for the passes. Only root and the user can read them.
        type: dict
        default: {}
        no_log: true
      slurmsync_notify_url:
        description: The webhook that findings are posted to. Only root and the user can read it.
        type: str
        default: ""
        no_log: true
      slurmsync_notify_command:
        description: The program, and its arguments, that gets each finding on its input.
        type: list
        elements: str
        default: []
        no_log: true
      slurmsync_mailto:
        description: Where cron mails findings. If empty, to the user.
        type: str
        default: ""
      slurmsync_source:
        description: >-
          A checkout or a wheel on the control node, or C(git+URL) with an optional C(@REF).
          By default, the checkout that holds this role.
        type: str
      slurmsync_wheel_constraints:
        description: >-
          The file on the control node that pins a wheel's dependencies. By default, the
          constraints.txt of the checkout that holds this role.
        type: path
      slurmsync_python:
        description: The Python to run on. If empty, one is found or installed.
        type: str
        default: ""
      slurmsync_install_dir:
        description: A folder for this role alone, which holds the virtual environments.
        type: path
        default: /opt/slurmsync
      slurmsync_install_environment:
        description: Environment variables for pip, git and the package manager.
        type: dict
        default: {}
      slurmsync_config:
        description: The cluster's config. The settings are written beside it.
        type: path
        default: /slurm/scripts/config.yaml
      slurmsync_user:
        description: The existing user who runs the passes.
        type: str
        default: slurm
