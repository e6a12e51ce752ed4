"""Plans a new config: the whole of it, or while jobs are in its way, all that ends none."""

from pathlib import Path
from typing import NamedTuple

from slurmsync.config import layouts
from slurmsync.errors import Failure, UsageError
from slurmsync.features.reconfigure import rules as reconfigure
from slurmsync.features.reconfigure import stakes
from slurmsync.features.reconfigure.detect import is_applied
from slurmsync.features.reconfigure.fetch_config import Fetched, as_saved, fetch_config
from slurmsync.features.reconfigure.interim import interim
from slurmsync.features.reconfigure.known_keys import unknown_in
from slurmsync.features.reconfigure.prepare import installed_config, prepare
from slurmsync.features.reconfigure.read_stakes import Plan, layouts_of, of_the_controller
from slurmsync.model.decision import Decision
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.hostlists import abridge
from slurmsync.model.job import LiveJob
from slurmsync.model.layout import Stakes
from slurmsync.model.memory import Memory
from slurmsync.model.orders import CONTROLLER, IN_PART, Change
from slurmsync.reading.readers import Readers


class _Look(NamedTuple):
    """What stands in the way of one change."""

    at_stake: Stakes = Stakes()
    obstacle: str = ""
    busy: frozenset[str] = frozenset()  # The nodes that it waits for.
    jobs: tuple[LiveJob, ...] = ()


def plan_new(readers: Readers, digest: str, memory: Memory, in_doubt: bool) -> Plan:
    """Everything is fetched, rendered and checked before any step is planned.

    `in_doubt` says that a daemon may not have read the files that are installed.
    """
    assert readers.bucket
    try:
        fetched = fetch_config(readers, readers.bucket)
        if is_applied(readers, fetched.hash):
            return Plan(Decision(memory))
        return _plan(readers, fetched, memory, in_doubt)
    except (Failure, UsageError, OSError) as error:
        finding = Finding(
            FindingKind.NEW_CONFIG, f"the new config is not applied: {error}", is_error=True
        )
        memory = reconfigure.after_failure(digest, str(error), memory, readers.now())
        return Plan(Decision(memory, findings=[finding]))


def _plan(readers: Readers, fetched: Fetched, memory: Memory, in_doubt: bool) -> Plan:
    whole = prepare(readers, fetched, in_doubt)
    look, findings = _look(readers, fetched, whole, in_doubt), _new_keys(readers, fetched)
    memory = reconfigure.waiting_for(
        fetched.hash, look.at_stake, look.obstacle, memory, readers.now()
    )
    if look.obstacle:
        findings += _why_it_waits(readers, look, memory)
    # A drained node still takes submissions. Only a partition's own state refuses them.
    going_partitions = look.at_stake.partitions & readers.cluster.partitions
    must_close_partitions = going_partitions and not readers.is_standby
    is_in_part = is_applied(readers, fetched.hash + IN_PART)
    if look.obstacle or (must_close_partitions and not is_in_part):
        change, at_stake = _meanwhile(readers, fetched, look, in_doubt)
    else:
        change, at_stake = whole, look.at_stake
    if change is None:
        return Plan(Decision(memory, findings=findings))
    if readers.is_standby:  # One that is stopped stays so: a primary would take control back.
        daemon = change.daemon and (CONTROLLER if readers.slurm.answers() else "")
        change, at_stake = change._replace(daemon=daemon, standby=True), Stakes()
    diffs = {swap.path: swap.diff.splitlines() for swap in change.swaps}
    return Plan(Decision(memory, reconfigure.steps_of(change), findings, diffs=diffs), at_stake)


def _look(readers: Readers, fetched: Fetched, change: Change, in_doubt: bool) -> _Look:
    if change.daemon != CONTROLLER:
        return _Look()
    old, new = layouts_of(change, Path(fetched.cluster.output_dir))
    at_stake = stakes.between(old, new)
    try:
        if in_doubt:
            running = of_the_controller(readers, new, old)
            at_stake = running._replace(resized=running.resized | at_stake.resized)
        nodes = readers.slurm.nodes().nodes
        at_stake = at_stake._replace(dropped=at_stake.dropped | stakes.not_in(new, nodes))
        jobs = tuple(readers.slurm.live_jobs())
    except Failure:
        if in_doubt or any(at_stake):
            raise
        return _Look()

    # A standby must have the sizes that the jobs have, or it would abort them as it takes over.
    follows_the_other = readers.is_standby and at_stake.resized
    behind = stakes.unlike(readers.slurm.resources(), new) if follows_the_other else frozenset()
    if readers.is_standby:
        at_stake = at_stake._replace(resized=at_stake.resized & behind)
    rebooting = frozenset(n for n in at_stake.nodes if n in nodes and nodes[n].is_rebooting)
    look = _Look(at_stake, "", rebooting | behind, jobs)
    if in_the_way := stakes.in_the_way(at_stake, jobs):
        return look._replace(obstacle=str(in_the_way), busy=look.busy | in_the_way.nodes)
    if rebooting:  # A drain would be cleared as such a node comes back.
        return look._replace(obstacle=f"{abridge(rebooting, 200)} is rebooting")
    if readers.is_standby and at_stake.resized:
        return look._replace(obstacle="the controller in charge still has the old sizes")
    return look


def _why_it_waits(readers: Readers, look: _Look, memory: Memory) -> list[Finding]:
    (leaving,) = memory.leaving.values()
    findings = [reconfigure.waiting(leaving)]
    if readers.now() >= leaving.since + readers.settings.nodes.stuck_after:
        findings += reconfigure.pending_on(leaving, look.jobs)
    return findings


def _meanwhile(
    readers: Readers, fetched: Fetched, whole: _Look, in_doubt: bool
) -> tuple[Change | None, Stakes]:
    """All of the new config that ends no job. Terraform has deleted the old templates by now."""

    def nodesets_of(names: frozenset[str]) -> set[str]:
        places = map(fetched.cluster.locate, names)
        return {place.nodeset.name for place in places if place.nodeset}

    resized = nodesets_of(whole.at_stake.resized)
    busy = resized & nodesets_of(whole.busy)
    is_in_part = is_applied(readers, fetched.hash + IN_PART)
    if is_in_part and busy == resized and not readers.is_standby:
        return None, Stakes()
    try:
        old = layouts.load(readers.config_path.read_bytes(), str(readers.config_path))
    except (UsageError, OSError):
        old = {}
    values, source = interim(old, fetched.values), fetched.config.source
    both = as_saved(readers, values, source, fetched.cluster.split, fetched.hash + IN_PART)
    going = both.cluster.nodesets.keys() - fetched.cluster.nodesets.keys()
    change = prepare(readers, both, in_doubt, going, busy)
    look = _look(readers, both, change, in_doubt)
    if look.obstacle or look.at_stake.partitions:  # Slurm's files are not from the local config.
        config = str(readers.installation.config_path.resolve())
        swaps = tuple(swap for swap in change.swaps if swap.path == config)
        change, look = Change(both.hash, swaps), _Look()
    return None if is_in_part and not change.swaps else change, look.at_stake


def _new_keys(readers: Readers, fetched: Fetched) -> list[Finding]:
    if readers.metadata.role != "controller":
        return []
    before, after = unknown_in(installed_config(readers) or {}), unknown_in(fetched.config.values)
    keys = ", ".join(key for key in sorted(before | after) if before.get(key) != after.get(key))
    cure = "if that should change cloud.conf, put the line in the template of slurm.conf"
    text = f"the new config changes {keys:.300}, which slurmsync has no rule for; {cure}"
    return [Finding(FindingKind.SETUP, text)] if keys else []
