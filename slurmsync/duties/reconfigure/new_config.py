"""Plans a change of config: a new one, or one that is unfinished. Both meet the same guard."""

import difflib
import re
from collections.abc import Sequence
from pathlib import Path

from slurmsync.config.layouts import same_meaning
from slurmsync.config.yamlfile import read_yaml
from slurmsync.core.model.decision import Decision, Finding
from slurmsync.core.model.job import Defined
from slurmsync.core.model.memory import Memory
from slurmsync.core.model.orders import CONTROLLER, Change, Swap
from slurmsync.core.plans import reconfigure
from slurmsync.duties.conf_files import read_conf
from slurmsync.duties.readers import Readers
from slurmsync.duties.reconfigure.detect import is_applied
from slurmsync.duties.reconfigure.fetch_config import Fetched, fetch_config
from slurmsync.duties.reconfigure.render_files import render_files
from slurmsync.duties.reconfigure.swaps import swap_for
from slurmsync.duties.topology import told_hosts
from slurmsync.errors import Failure, UsageError
from slurmsync.render.check import defined_in
from slurmsync.slurm import exclusions

_SECRET = re.compile(r"(?i)((?:pass|secret|token|developer_key)\w*[\"']?(?:=|: )).+")


def plan_new(readers: Readers, digest: str, memory: Memory, in_doubt: bool) -> Decision:
    """Everything is fetched, rendered and checked before any step is planned.

    `in_doubt` says that a daemon may not have read the files that are installed.
    """
    assert readers.bucket
    try:
        fetched = fetch_config(readers, readers.bucket)
        if is_applied(readers.installation, fetched.hash):
            return Decision(memory)
        change, secrets = _prepare(readers, fetched, in_doubt)
        busy = ""
        if change.daemon == CONTROLLER:
            old, new = _defined(Path(fetched.cluster.output_dir), change)
            try:
                busy = reconfigure.jobs_ended(readers.slurm.in_use(), old, new, readers.cluster)
            except Failure:
                if in_doubt or any(old.less(new)):
                    raise
    except (Failure, UsageError, OSError) as error:
        finding = Finding(f"the new config is not applied: {error}", is_error=True)
        memory = reconfigure.after_failure(digest, str(error), memory, readers.now())
        return Decision(memory, findings=[finding])
    if busy:
        finding = Finding(f"the new config waits, since it would end the jobs {busy}")
        return Decision(memory, findings=[finding])
    diffs = {swap.path: _diff(swap, secrets) for swap in change.swaps}
    return Decision(memory, reconfigure.steps_of(change), diffs=diffs)


def plan_unfinished(readers: Readers, change: Change, memory: Memory) -> Decision:
    forward = back = ""
    if change.failure and not change.hash:  # A failed reload is undone by a reload, if it can be.
        change = change._replace(reload_only=change.reload_only and readers.slurm.answers(tries=3))
    if change.hash and change.daemon == CONTROLLER:
        old, new = _defined(Path(readers.cluster.output_dir), change)
        try:
            in_use = readers.slurm.in_use()
        except Failure as failure:
            if readers.slurm.answers(tries=3):
                raise Failure(f"it waits until Slurm says where jobs run: {failure}") from None
            change = reconfigure.without_an_answer(change, old, new)
            return Decision(memory, reconfigure.steps_of(change))
        forward = reconfigure.jobs_ended(in_use, old, new, readers.cluster)
        back = reconfigure.jobs_ended(in_use, new, old, readers.cluster)
    if back and (waiting := reconfigure.backs_off(change.hash, memory, readers.now())):
        return waiting
    return Decision(memory, reconfigure.steps_of(reconfigure.carried_on(change, forward, back)))


def _defined(folder: Path, change: Change) -> tuple[Defined, Defined]:
    """By Slurm's files without the change, and with it."""
    old = read_conf(folder / "slurm.conf", {swap.path: swap.old for swap in change.swaps})
    new = read_conf(folder / "slurm.conf", {swap.path: swap.new for swap in change.swaps})
    return defined_in(old.values()), defined_in(new.values())


def _prepare(readers: Readers, fetched: Fetched, in_doubt: bool) -> tuple[Change, Sequence[str]]:
    config_path = readers.installation.config_path
    try:
        installed = read_yaml(config_path)
    except UsageError:
        installed = None
    is_controller = readers.metadata.role == "controller"
    # Beside a stale hash, a current config.yaml does not show that Slurm's files are current too.
    trusted = not (in_doubt or (is_controller and readers.installation.hash_path.exists()))
    if installed and trusted and same_meaning(installed, fetched.config.values):
        return Change(fetched.hash, ()), ()
    if installed and installed.get("partitions") and "partitions" not in fetched.config:
        raise fetched.config.error("partitions", "there are none, or not yet")

    swaps = [swap_for(config_path, fetched.content.decode(), 0o600)]
    secrets: Sequence[str] = ()
    if is_controller:
        folder = Path(fetched.cluster.output_dir)
        hosts = told_hosts(folder) if readers.settings.topology else {}
        files, secrets = render_files(readers, fetched.config, fetched.split, folder, hosts)
        readers.slurm.check_syntax({file.name: file.content for file in files}, folder)
        rendered = (swap_for(folder / file.name, *file[1:]) for file in files)
        swaps += [swap for swap in rendered if swap and not _only_has_held_nodes(swap)]
        daemon = CONTROLLER if in_doubt or any(swaps[1:]) else ""
    elif installed is None:
        daemon = ""
    else:
        daemon = "sackd" if fetched.split and readers.metadata.role == "login" else "slurmd"
    return Change(fetched.hash, tuple(filter(None, swaps)), daemon), secrets


def _only_has_held_nodes(swap: Swap) -> bool:
    same = exclusions.with_added(swap.old or "", "") == swap.new and swap.mode == swap.old_mode
    return same and not swap.link


def _diff(swap: Swap, secrets: Sequence[str]) -> list[str]:
    old, new = (swap.old or "").splitlines(), swap.new.splitlines()
    lines = list(difflib.unified_diff(old, new, swap.path, f"{swap.path} (new)", lineterm=""))
    for secret in filter(None, secrets):
        lines = [line.replace(secret, "***") for line in lines]
    return [_SECRET.sub(r"\1***", line) for line in lines]
