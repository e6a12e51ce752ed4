"""The doctor's checks. They only read, unless they are asked to send a test message."""

import json
import os
import pwd
import re
import shutil
from collections.abc import Callable, Iterator
from contextlib import suppress
from functools import partial
from pathlib import Path

from slurmsync.cli import api_checks as proofs
from slurmsync.cli.api_checks import Check
from slurmsync.config.release import find_release
from slurmsync.config.yamlfile import read_yaml
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.checks.read import missing_scripts
from slurmsync.features.reconfigure.known_keys import unknown_in
from slurmsync.gate.state import Timing
from slurmsync.model import hostlists
from slurmsync.model.claims import Claims
from slurmsync.model.fleet import Fleet
from slurmsync.model.words import count, duration, relative
from slurmsync.notify.channels import Reply, last_try_of, send
from slurmsync.notify.outbox import LastTry
from slurmsync.reading.both_sides import read_slurm_alone
from slurmsync.slurm.complaints import adding_association

_MOST_SKEW = 30
_CRONTABS = ("etc/crontab", "etc/cron.d/*", "var/spool/cron/*", "var/spool/cron/crontabs/*")


def check_all(session: Session, sends_test: bool) -> Iterator[Check]:
    yield from _config(session)
    checks: list[tuple[str, Callable[[Session], Iterator[Check]], str]] = [
        ("role", _role, "Set `role` in slurmsync.yaml."),
        ("credentials", _cloud, "Give the VM a service account, or the config a key file."),
        ("release", _release, ""),  # After the bucket has shown its layout.
        ("slurm", _slurm, "Start slurmctld, and check slurm_bin_dir and SLURM_CONF."),
        ("files", _files, "Run as root or as the owner of the config."),
        ("passes", _passes, ""),
        ("original", _original, ""),
        ("notify", partial(_notify, sends_test), ""),
    ]
    for name, check, cure in checks:
        try:
            with session.readers.deadline.share(0.5):
                yield from check(session)
        except (Failure, OSError) as failure:
            yield Check(name, "problem", str(failure), cure)


def _config(session: Session) -> Iterator[Check]:
    cluster = session.readers.cluster
    yield Check(
        "config", "ok", f"cluster {cluster.name}, {count(len(cluster.nodesets), 'nodeset')}"
    )
    if session.readers.config_damage:
        cure = f"Correct it, or copy {session.readers.config_path} over it."
        yield Check("config", "problem", session.readers.config_damage, cure)
    elif unknown := unknown_in(read_yaml(session.readers.config_path)):
        cure = (
            "If such a key should produce a line in cloud.conf, add the line yourself. slurmsync "
            "keeps it."
        )
        yield Check(
            "config",
            "warning",
            f"slurmsync does not know these keys: {', '.join(unknown):.300}",
            cure,
        )
    for name in session.settings.nodesets.keys() - cluster.nodesets.keys():
        yield Check(
            "settings",
            "warning",
            f"there is no nodeset {name}",
            "Correct or remove that name in slurmsync.yaml.",
        )
    if pause := session.state.holds.read()[0].pause:
        text = f"paused by {pause.owner}: {pause.why}"
        yield Check(
            "pause",
            "warning",
            text,
            "No failed node is recovered until you run `slurmsync unpause`.",
        )
    for script in missing_scripts(session.installation):
        yield Check(
            "settings", "problem", f"the check {script} cannot be read", "Correct its path or mode."
        )


def _role(session: Session) -> Iterator[Check]:
    yield Check("role", "ok", session.readers.metadata.role)


def _release(session: Session) -> Iterator[Check]:
    release, clues = find_release(session.readers.cluster, session.installation)
    yield Check("release", "ok", f"{release}, since {' and '.join(clues)}")


def _cloud(session: Session) -> Iterator[Check]:
    google = session.readers.google
    google.credentials.authorize({})
    yield Check("credentials", "ok", f"for project {google.project}")
    yield from proofs.prove_all(session)
    if session.readers.skew is not None:
        if (skew := abs(session.readers.skew)) > _MOST_SKEW:
            cure = (
                "Enable time synchronisation. Until then, slurmsync's waits follow the slower "
                "clock."
            )
            yield Check("clock", "problem", f"{duration(skew)} away from Google's", cure)
        else:
            yield Check("clock", "ok", "agrees with Google's")


def _slurm(session: Session) -> Iterator[Check]:
    if session.readers.metadata.role != "controller":
        return
    version = session.readers.slurm.version()
    shown = f"version {version[0]}.{version[1]:02}"
    if (22, 5) <= version <= (26, 5):
        yield Check("slurm", "ok", shown)
    else:
        yield Check("slurm", "warning", shown, "slurmsync is written for 22.05 to 26.05.")
    config = session.readers.slurm.config()
    if (value := config.get("ReturnToService")) != "2":
        text = f"ReturnToService is {value}, so a restarted node waits for a pass to resume it"
        yield Check("slurm", "warning", text, "Set ReturnToService=2 in slurm.conf.")
    if version[:1] == (22,) and "cloud" not in config.get("PrivateData", ""):
        text = "Slurm 22.05 hides cloud nodes that are powered down"
        yield Check("slurm", "problem", text, "Set PrivateData=cloud in slurm.conf.")
    elif unlisted := list(
        Fleet(read_slurm_alone(session.readers, session.knowledge().seen), Claims()).unlisted()
    ):
        text = f"Slurm does not list {hostlists.abridge(unlisted, 200)}"
        yield Check(
            "slurm",
            "problem",
            text,
            "Check that cloud.conf has these nodes, then restart slurmctld.",
        )
    else:
        yield Check("slurm", "ok", "lists every node of the config")
    if "associations" in config.get("AccountingStorageEnforce", ""):
        yield _association(session)


def _association(session: Session) -> Check:
    _, user = _user_of_passes(session)
    if session.readers.slurm.has_association(user):
        return Check("accounting", "ok", f"the user {user} has an association")
    text = f"Slurm refuses the jobs of the user {user}, who has no association"
    cure = f"Run `{adding_association(user)}`."
    if session.settings.has_checks:
        return Check(
            "accounting",
            "problem",
            f"{text}, so nodes cannot run their checks, and take no jobs",
            cure,
        )
    return Check(
        "accounting",
        "warning",
        f"{text}, so repaired nodes return to service without a test job",
        cure,
    )


def _user_of_passes(session: Session) -> tuple[int, str]:
    uid, name = session.state.files.owner[0] if session.state.files.owner else os.geteuid(), "root"
    with suppress(KeyError):
        name = pwd.getpwuid(uid).pw_name
    return uid, name


def _files(session: Session) -> Iterator[Check]:
    uid, name = _user_of_passes(session)
    paths = [
        session.installation.path(session.settings.pid_file),
        session.installation.log_path(session.readers.cluster),
        session.state.path,
        *session.state.path.glob("*"),
    ]
    # What does not exist yet is created in its nearest folder that does.
    existing = {next(each for each in (path, *path.parents) if each.exists()) for path in paths}
    barred = sorted(str(path) for path in existing if not _is_writable(path, uid))
    if barred:
        cure = f"Run `chown {name} {' '.join(barred)}`."
        yield Check("files", "problem", f"{name} cannot write {', '.join(barred)}", cure)
    else:
        yield Check("files", "ok", f"{name} can write the lock, the log and the state")
    store = session.state.store
    for problem in (store.memory and store.problem, session.state.holds.read()[1]):
        if problem:
            yield Check(
                "files",
                "warning",
                problem,
                "The next pass repairs what it can, and reports the rest.",
            )


def _is_writable(path: Path, uid: int) -> bool:
    found, groups = path.stat(), []
    with suppress(KeyError):
        user = pwd.getpwuid(uid)
        groups = os.getgrouplist(user.pw_name, user.pw_gid)
    bit = 0o200 if found.st_uid == uid else 0o020 if found.st_gid in groups else 0o002
    return uid == 0 or bool(found.st_mode & bit)


def _passes(session: Session) -> Iterator[Check]:
    """They have another user and environment, so they can fail where this command does not."""
    last, now = session.memory.of(Timing).last_pass, session.readers.now()
    log = session.installation.log_path(session.readers.cluster)
    if last is None:
        cure = f"The first one runs within a minute of the install. If not, read {log}."
        yield Check("passes", "warning", "none has run yet", cure)
        return
    text = f"the last one ran {relative(last.attempted, now)}"
    if now > last.attempted + session.settings.stale_after:
        cure = f"Check that cron runs, or slurmsync's systemd unit, and read {log}."
        yield Check("passes", "problem", text, cure)
    elif last.problems:
        cure = "If the other checks are ok, compare the passes' environment with your shell's."
        yield Check("passes", "warning", f"{text}, and failed: {last.problems[0]}", cure)
    else:
        yield Check("passes", "ok", text)


def _notify(sends_test: bool, session: Session) -> Iterator[Check]:
    settings, host, outbox = session.settings, session.readers.host, session.state.outbox
    if settings.cloud_monitoring and not (settings.channels or sends_test):
        text = "alerts go to Cloud Logging, and reach a person only through an alert policy"
        yield Check("notify", "ok", text)
    elif not settings.channels:
        has_mail = shutil.which("sendmail", path="/usr/sbin:/usr/lib")
        text = "alerts reach only cron's mail" if has_mail else "alerts would reach nobody"
        if settings.cloud_monitoring:
            text = "there is no webhook or command to test"
        cure = "Set notify_url or notify_command, or alert on the metrics."
        yield Check("notify", "problem" if sends_test else "warning", text, cure)
    test = json.dumps({"text": f"slurmsync on {host.name}: this is a test.", "event": "test"})
    for channel in settings.channels:
        last = last_try_of(channel, outbox, settings)
        if not sends_test and last.failure:
            text = f"the last message to {channel} failed: {last.failure}"
            yield Check(
                "notify", "warning", text, "Fix that, then run `slurmsync doctor --notify`."
            )
        elif not sends_test:
            yield Check(
                "notify", "ok", f"{channel} is set; to test it, run `slurmsync doctor --notify`"
            )
        elif (answer := send(channel, test.encode(), settings, host)).reply is not Reply.TAKEN:
            yield Check(
                "notify",
                "problem",
                f"{channel} did not accept a test message: {answer.why}",
                f"Correct {channel} in slurmsync.yaml.",
            )
        else:
            if last.failure:  # Or the messages that wait would do so for up to an hour more.
                outbox.note_try(channel, LastTry(destination=last.destination))
            yield Check("notify", "ok", f"{channel} accepted a test message")


def _original(session: Session) -> Iterator[Check]:
    places = []
    with suppress(OSError):  # There may be no systemd.
        argv = ["systemctl", "is-active", "--quiet", "slurmcmd.timer"]
        if session.readers.host.run(argv, session.readers.host.environ, 10).status == 0:
            places.append("slurmcmd.timer")
    for crontab in (path for pattern in _CRONTABS for path in Path("/").glob(pattern)):
        with suppress(OSError):
            if re.search(rb"(?m)^[^#\n]*slurmsync\.py", crontab.read_bytes()):
                places.append(str(crontab))
    if not places:
        yield Check("original", "ok", "no timer or crontab that could be read runs it")
    elif session.settings.shadow:
        yield Check(
            "original",
            "ok",
            f"in charge, from {places[0]}, while slurmsync only watches (shadow mode)",
        )
    else:
        cure = "Run slurmsync's Ansible playbook, or disable the original by hand."
        yield Check("original", "problem", f"it still runs, from {' and '.join(places)}", cure)
