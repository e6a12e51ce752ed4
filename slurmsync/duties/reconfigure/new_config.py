"""Plans a change of config: a new one, or one that is unfinished. Both meet the same guard."""

from collections.abc import Collection, Mapping
from pathlib import Path
from typing import Any

from slurmsync.config import layouts
from slurmsync.config.interim import interim
from slurmsync.config.known_keys import unknown_in
from slurmsync.config.yamlfile import read_yaml
from slurmsync.core.model.decision import Decision
from slurmsync.core.model.finding import About, Finding
from slurmsync.core.model.job import Defined
from slurmsync.core.model.memory import Memory
from slurmsync.core.model.orders import CONTROLLER, IN_PART, Change, Swap
from slurmsync.core.plans import reconfigure
from slurmsync.duties.conf_files import read_conf
from slurmsync.duties.readers import Readers
from slurmsync.duties.reconfigure.detect import is_applied
from slurmsync.duties.reconfigure.diffs import diff_of
from slurmsync.duties.reconfigure.fetch_config import Fetched, as_saved, fetch_config
from slurmsync.duties.reconfigure.render_files import render_files
from slurmsync.duties.reconfigure.swaps import swap_for
from slurmsync.duties.topology import told_hosts
from slurmsync.errors import Failure, UsageError
from slurmsync.render.check import defined_in
from slurmsync.slurm import exclusions
from slurmsync.slurm.syntax_check import check_syntax


def plan_new(
    readers: Readers, digest: str, memory: Memory, in_doubt: bool, standby: bool
) -> Decision:
    """Everything is fetched, rendered and checked before any step is planned.

    `in_doubt` says that a daemon may not have read the files that are installed.
    """
    assert readers.bucket
    try:
        fetched = fetch_config(readers, readers.bucket)
        if is_applied(readers, fetched.hash):
            return Decision(memory)
        change: Change | None = _prepare(readers, fetched, in_doubt)
        findings = _new_keys(readers, fetched)
        if busy := _in_the_way(readers, fetched, change, in_doubt):
            memory = reconfigure.waiting_for(fetched.hash, *busy[1:], memory, readers.now())
            findings += _why_it_waits(readers, busy[0], memory)
            change = _meanwhile(readers, fetched, in_doubt)
        else:
            memory = memory._replace(leaving={})
    except (Failure, UsageError, OSError) as error:
        finding = Finding(
            About.NEW_CONFIG, f"the new config is not applied: {error}", is_error=True
        )
        memory = reconfigure.after_failure(digest, str(error), memory, readers.now())
        return Decision(memory, findings=[finding])
    if change is None:
        return Decision(memory, findings=findings)
    if standby:  # One that is stopped stays so: a primary would take control back as it starts.
        daemon = change.daemon and (CONTROLLER if readers.slurm.answers() else "")
        change = change._replace(daemon=daemon, standby=True)
    diffs = {swap.path: swap.diff.splitlines() for swap in change.swaps}
    return Decision(memory, reconfigure.steps_of(change), findings, diffs=diffs)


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
        # A standby runs no job, and is better alive on the old files than dead on the new.
        back = "" if change.standby else reconfigure.jobs_ended(in_use, new, old, readers.cluster)
    if back and (waiting := reconfigure.backs_off(change.hash, memory, readers.now())):
        return waiting
    return Decision(memory, reconfigure.steps_of(reconfigure.carried_on(change, forward, back)))


def _in_the_way(
    readers: Readers, fetched: Fetched, change: Change | None, in_doubt: bool
) -> tuple[str, Defined] | None:
    """The jobs that it would end, in words, and all that it takes away."""
    if change is None or change.daemon != CONTROLLER:
        return None
    old, new = _defined(Path(fetched.cluster.output_dir), change)
    try:
        busy = reconfigure.jobs_ended(readers.slurm.in_use(), old, new, readers.cluster)
    except Failure:
        if in_doubt or any(old.less(new)):
            raise
        return None
    return (busy, old.less(new)) if busy else None


def _why_it_waits(readers: Readers, busy: str, memory: Memory) -> list[Finding]:
    (leaving,) = memory.leaving.values()
    findings = [
        Finding(About.CONFIG_WAITS, f"the new config waits, since it would end the jobs {busy}")
    ]
    if readers.now() >= leaving.since + readers.settings.nodes.stuck_after:
        findings += reconfigure.pending_on(leaving, readers.slurm.pending_jobs())
    return findings


def _meanwhile(readers: Readers, fetched: Fetched, in_doubt: bool) -> Change | None:
    """All of the new config that ends no job. Terraform has deleted the old templates by now."""
    if is_applied(readers, fetched.hash + IN_PART):
        return None
    try:
        old = layouts.load(readers.config_path.read_bytes(), str(readers.config_path))
    except (UsageError, OSError):
        old = {}
    values, source = interim(old, fetched.values), fetched.config.source
    both = as_saved(readers, values, source, fetched.cluster.split, fetched.hash + IN_PART)
    going = both.cluster.nodesets.keys() - fetched.cluster.nodesets.keys()
    change = _prepare(readers, both, in_doubt, going)
    if _in_the_way(readers, both, change, in_doubt):  # Slurm's files are not from the local config.
        config = str(readers.installation.config_path.resolve())
        return Change(both.hash, tuple(swap for swap in change.swaps if swap.path == config))
    return change


def _defined(folder: Path, change: Change) -> tuple[Defined, Defined]:
    """By Slurm's files without the change, and with it."""
    old = read_conf(folder / "slurm.conf", {swap.path: swap.old for swap in change.swaps})
    new = read_conf(folder / "slurm.conf", {swap.path: swap.new for swap in change.swaps})
    return defined_in(old.values()), defined_in(new.values())


def _installed(readers: Readers) -> Mapping[str, Any] | None:
    if readers.config_damage and readers.config_path == readers.installation.config_path:
        return None
    try:
        return dict(read_yaml(readers.config_path))
    except (UsageError, TypeError, ValueError):
        return None


def _new_keys(readers: Readers, fetched: Fetched) -> list[Finding]:
    if readers.metadata.role != "controller":
        return []
    before, after = unknown_in(_installed(readers) or {}), unknown_in(fetched.config.values)
    keys = ", ".join(key for key in sorted(before | after) if before.get(key) != after.get(key))
    cure = "if that should change cloud.conf, put the line in the template of slurm.conf"
    text = f"the new config changes {keys:.300}, which slurmsync has no rule for; {cure}"
    return [Finding(About.SETUP, text)] if keys else []


def _prepare(
    readers: Readers, fetched: Fetched, in_doubt: bool, going: Collection[str] = ()
) -> Change:
    installed, is_controller = _installed(readers), readers.metadata.role == "controller"
    is_same = installed is not None and layouts.same_meaning(installed, fetched.config.values)
    # Beside a stale hash, a current config.yaml does not show that Slurm's files are current too.
    trusted = not (in_doubt or (is_controller and readers.installation.hash_path.exists()))
    if is_same and trusted and not readers.config_damage:
        return Change(fetched.hash, ())
    if installed and installed.get("partitions") and "partitions" not in fetched.config:
        raise fetched.config.error("partitions", "there are none, or not yet")

    config = swap_for(readers.installation.config_path, fetched.content.decode(), 0o600)
    swaps, secrets = list[Swap](), tuple[str, ...]()
    if is_controller:
        folder = Path(fetched.cluster.output_dir)
        hosts = told_hosts(folder) if readers.settings.topology else {}
        release = fetched.cluster.release
        files, secrets = render_files(readers, fetched.config, release, folder, hosts, going)
        check_syntax(readers.slurm, {file.name: file.content for file in files}, folder)
        rendered = (swap_for(folder / file.name, *file[1:]) for file in files)
        swaps = [swap for swap in rendered if swap and not _only_has_held_nodes(swap)]
        daemon = CONTROLLER if in_doubt or swaps else ""
    elif installed is None or (is_same and trusted):
        daemon = ""
    else:
        is_a_node = readers.metadata.role != "login" or fetched.cluster.release.logins_are_nodes
        daemon = "slurmd" if is_a_node else "sackd"
    told = (s._replace(diff=diff_of(s, secrets, s is config)) for s in [config, *swaps] if s)
    return Change(fetched.hash, tuple(told), daemon)


def _only_has_held_nodes(swap: Swap) -> bool:
    same = exclusions.with_added(swap.old or "", "") == swap.new and swap.mode == swap.old_mode
    return same and not swap.link
