"""An Ansible module that reads, in one visit, all that the role needs to know about a host."""

import grp
import os
import pwd
import re
from pathlib import Path

from ansible.module_utils.basic import AnsibleModule

DOCUMENTATION = """
module: slurmsync_survey
short_description: Read what the slurmsync role needs to know about a host
description: Changes nothing.
options:
  user: {description: Who runs the passes., type: str, required: true}
  config: {description: The cluster's config., type: path, required: true}
  install_dir: {description: The role's own folder., type: path, required: true}
  program: {description: The link to the installed program., type: path, required: true}
  timer_note: {description: Exists if the role stopped a running timer., type: path, required: true}
  marker: {description: Text in every file that the role wrote., type: str, required: true}
  files: {description: What the role may write., type: list, elements: path, required: true}
"""

RETURN = """
ours: {description: The role's paths that exist., type: list}
foreign: {description: The role's paths that hold something that it did not write., type: list}
releases: {description: The folders of the installed releases., type: list}
current: {description: The release in use or an empty string., type: str}
account: {description: The user's group and whether its home exists., type: dict}
has_config_folder: {description: Whether the config's folder exists., type: bool}
programs: {description: Which of the programs that the role may need are installed., type: list}
systemd: {description: Whether systemd is running., type: bool}
original: {description: What starts the cluster's own script., type: dict}
"""

PROGRAMS = ("apt-get", "cron", "crond", "git", "logrotate", "systemctl")
CRONTABS = ("etc/crontab", "etc/cron.d/*", "var/spool/cron/*", "var/spool/cron/crontabs/*")


def text_of(path):
    return path.read_text(errors="replace") if path.is_file() else ""


def ownership(files, marker, install_dir, program):
    """For each of the role's paths that is in use, whether the role made it."""
    made = {path: marker in text_of(path) for path in files if os.path.lexists(path)}
    if os.path.lexists(program):
        made[program] = link_target(program) == str(install_dir / "current/bin/slurmsync")
    if install_dir.is_dir() and any(install_dir.iterdir()):
        made[install_dir] = marker in text_of(install_dir / "README")
    return made


def link_target(path):
    return os.readlink(path) if path.is_symlink() else ""


def account(name):
    try:
        user = pwd.getpwnam(name)
    except KeyError:
        return {}
    return {"group": grp.getgrgid(user.pw_gid).gr_name, "has_home": os.path.isdir(user.pw_dir)}


def original_timer_runs(module, systemd):
    """Where systemd is not running, as in an image being built, whether it would."""
    systemctl = module.get_bin_path("systemctl")
    question = "is-active" if systemd else "is-enabled"
    return bool(systemctl) and module.run_command([systemctl, question, "slurmcmd.timer"])[0] == 0


def original_crontabs():
    tables = (path for pattern in CRONTABS for path in Path("/").glob(pattern))
    job = re.compile(r"^[^#\n]*\bslurmsync\.py\b", re.MULTILINE)
    return sorted(str(path) for path in tables if job.search(text_of(path)))


def main():
    module = AnsibleModule(
        argument_spec={
            "user": {"type": "str", "required": True},
            "config": {"type": "path", "required": True},
            "install_dir": {"type": "path", "required": True},
            "program": {"type": "path", "required": True},
            "timer_note": {"type": "path", "required": True},
            "marker": {"type": "str", "required": True},
            "files": {"type": "list", "elements": "path", "required": True},
        },
        supports_check_mode=True,
    )
    given = module.params
    install_dir = Path(given["install_dir"])
    made = ownership(
        map(Path, given["files"]), given["marker"], install_dir, Path(given["program"])
    )
    systemd = os.path.isdir("/run/systemd/system")
    module.exit_json(
        ours=[str(path) for path in made if made[path]],
        foreign=[str(path) for path in made if not made[path]],
        releases=[str(path) for path in install_dir.glob("releases/*")],
        current=link_target(install_dir / "current"),
        account=account(given["user"]),
        has_config_folder=Path(given["config"]).parent.is_dir(),
        programs=[name for name in PROGRAMS if module.get_bin_path(name)],
        systemd=systemd,
        original={
            "timer_runs": original_timer_runs(module, systemd),
            "timer_ran": os.path.exists(given["timer_note"]),
            "crontabs": original_crontabs(),
        },
    )


if __name__ == "__main__":
    main()
