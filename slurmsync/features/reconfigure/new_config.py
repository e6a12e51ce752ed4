"""Plans a new config: the whole of it, or while jobs are in its way, all that ends none.

The reading and the deciding take turns here, since what must be rendered depends on what waits.
"""

from pathlib import Path

from slurmsync.config import layouts
from slurmsync.errors import Failure, UsageError
from slurmsync.features.reconfigure import rules as reconfigure
from slurmsync.features.reconfigure.detect import is_applied
from slurmsync.features.reconfigure.fetch_config import Fetched, as_saved, fetch_config
from slurmsync.features.reconfigure.interim import interim
from slurmsync.features.reconfigure.known_keys import unknown_in
from slurmsync.features.reconfigure.prepare import installed_config, prepare
from slurmsync.features.reconfigure.read_stakes import read_obstacles
from slurmsync.features.reconfigure.rules import templates_of
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.reconfigure.waiting import (
    Obstacles,
    Plan,
    for_a_standby,
    must_close_partitions,
    why_it_waits,
)
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.layout import Stakes
from slurmsync.model.orders import IN_PART, Change
from slurmsync.reading.readers import Readers


def plan_new(readers: Readers, digest: str, state: ReconfigureState, in_doubt: bool) -> Plan:
    """Everything is fetched, rendered and checked before any step is planned.

    `in_doubt` says that a daemon may not have read the files that are installed.
    """
    assert readers.bucket
    try:
        fetched = fetch_config(readers, readers.bucket)
        if is_applied(readers, fetched.hash):
            return Plan(Decision())
        return _plan(readers, fetched, state, in_doubt)
    except (Failure, UsageError, OSError) as error:
        text = f"the new config is not applied: {error}"
        finding = Finding(FindingKind.NEW_CONFIG, text, is_error=True)
        state = reconfigure.after_failure(digest, str(error), state, readers.now())
        return Plan(Decision(findings=[finding], states=[state]))


def _plan(readers: Readers, fetched: Fetched, state: ReconfigureState, in_doubt: bool) -> Plan:
    whole = prepare(readers, fetched, in_doubt)
    found = read_obstacles(readers, whole, Path(fetched.cluster.output_dir), in_doubt)
    findings = _new_keys(readers, fetched)
    state = reconfigure.waiting_for(fetched.hash, found.at_stake, found.why, state, readers.now())
    links = sorted(templates_of(fetched.cluster) - templates_of(readers.cluster))
    state = reconfigure.with_new_templates(state, links, readers.cluster, readers.googles_now())
    if found.why:
        findings += why_it_waits(
            state, found.jobs, readers.settings.nodes.stuck_after, readers.now()
        )
    decision = Decision(findings=findings, states=[state])

    change: Change | None = whole
    at_stake = found.at_stake
    closes_partitions = must_close_partitions(at_stake, readers.cluster, readers.is_standby)
    is_in_part = is_applied(readers, fetched.hash + IN_PART)
    if found.why or (closes_partitions and not is_in_part):
        change, at_stake = _meanwhile(readers, fetched, found, in_doubt)
    if change is None:
        return Plan(decision)
    change = change._replace(new_templates=tuple(links))
    if readers.is_standby:
        change = for_a_standby(change, bool(change.daemon) and readers.slurm.answers())
        at_stake = Stakes()
    diffs = {swap.path: swap.diff.splitlines() for swap in change.swaps}
    return Plan(decision._replace(steps=reconfigure.steps_of(change), diffs=diffs), at_stake)


def _meanwhile(
    readers: Readers, fetched: Fetched, whole: Obstacles, in_doubt: bool
) -> tuple[Change | None, Stakes]:
    """All of the new config that ends no job. Terraform has deleted the old templates by now."""
    resized = fetched.cluster.nodesets_of(whole.at_stake.resized)
    busy = resized & fetched.cluster.nodesets_of(whole.busy)
    is_in_part = is_applied(readers, fetched.hash + IN_PART)
    if is_in_part and busy == resized and not readers.is_standby:
        return None, Stakes()
    both = _old_and_new(readers, fetched)
    going = both.cluster.nodesets.keys() - fetched.cluster.nodesets.keys()
    change = prepare(readers, both, in_doubt, going, busy)
    found = read_obstacles(readers, change, Path(both.cluster.output_dir), in_doubt)
    if found.why or found.at_stake.partitions:  # Slurm's files are not from the local config.
        change, found = _only_the_config(readers, change), Obstacles()
    has_nothing_new = is_in_part and not change.swaps
    return None if has_nothing_new else change, found.at_stake


def _old_and_new(readers: Readers, fetched: Fetched) -> Fetched:
    try:
        old = layouts.load(readers.config_path.read_bytes(), str(readers.config_path))
    except (UsageError, OSError):
        old = {}
    values, source = interim(old, fetched.values), fetched.config.source
    return as_saved(readers, values, source, fetched.cluster.split, fetched.hash + IN_PART)


def _only_the_config(readers: Readers, change: Change) -> Change:
    config = str(readers.installation.config_path.resolve())
    return Change(change.hash, tuple(swap for swap in change.swaps if swap.path == config))


def _new_keys(readers: Readers, fetched: Fetched) -> list[Finding]:
    if readers.metadata.role != "controller":
        return []
    before, after = unknown_in(installed_config(readers) or {}), unknown_in(fetched.config.values)
    keys = ", ".join(key for key in sorted(before | after) if before.get(key) != after.get(key))
    cure = "if that should change cloud.conf, put the line in the template of slurm.conf"
    cause = f"the new config changes {keys:.300}, which slurmsync has no rule for; {cure}"
    text = (
        f"The new cluster config changes {keys:.300}, which slurmsync does not know. Slurm's "
        "files do not get that change. If they need it, put the line in the template of "
        "slurm.conf"
    )
    return [Finding(FindingKind.SETUP, text, cause=cause)] if keys else []
