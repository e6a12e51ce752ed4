"""Whether a change of config goes forward, goes back, or waits. No way may end a job."""

from collections.abc import Collection, Iterable, Iterator

from slurmsync.features.reconfigure.state import Leaving, ReconfigureState
from slurmsync.gate import back_off
from slurmsync.model.action import Action, Topic
from slurmsync.model.cluster import Cluster
from slurmsync.model.decision import Decision
from slurmsync.model.error import Error
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.hostlists import compress, expand
from slurmsync.model.job import LiveJob
from slurmsync.model.layout import Stakes
from slurmsync.model.orders import CONTROLLER, IN_PART, Change
from slurmsync.model.step import Step
from slurmsync.model.timers import Past

_MOST_TRIES = 2
STILL_STARTING = (
    "A change to Slurm's config files is unfinished, because slurmctld runs but does not answer "
    "yet. slurmsync does not restart it again. If this lasts, read slurmctld's log"
)


def waiting_for(
    digest: str, stakes: Stakes, obstacle: str, state: ReconfigureState, now: Past
) -> ReconfigureState:
    """The rules drain these nodes, so that the wait ends and no job slips in."""
    if not any(stakes):
        return state._replace(leaving={})
    digest = digest.removesuffix(IN_PART)
    since = state.leaving[digest].since if digest in state.leaving else now
    partitions, resized = tuple(sorted(stakes.partitions)), compress(stakes.resized)
    # While a change waits, the rest of its config is applied, and with that the new templates.
    is_in_part = bool(obstacle) or any(row.has_new_templates for row in state.leaving.values())
    leaving = Leaving(since, compress(stakes.dropped), partitions, resized, obstacle, is_in_part)
    return state._replace(leaving={digest: leaving})


def waiting(leaving: Leaving) -> Finding:
    if leaving.obstacle:
        return Finding(
            FindingKind.CONFIG_WAITS,
            f"The new cluster config is not applied yet, because {leaving.obstacle}",
        )
    return Finding(
        FindingKind.CONFIG_WAITS,
        "The new cluster config removes or resizes nodes. Those take no new jobs until it is "
        "applied",
    )


def pending_on(leaving: Leaving, jobs: Iterable[LiveJob]) -> Iterator[Finding]:
    """Drained nodes start no job, so only a person can end the wait for these."""
    nodes, stuck = set(expand(leaving.nodes)), dict[str, list[str]]()
    for job in (job for job in jobs if not job.nodes):
        if not set(job.partitions).isdisjoint(leaving.partitions):
            stuck.setdefault("partition=OTHER", []).append(job.id)
        if not nodes.isdisjoint(expand(job.wants)):
            stuck.setdefault("reqnodelist=", []).append(job.id)
    for change, ids in stuck.items():
        move = f"scontrol update jobid={','.join(ids[:50])} {change}"
        # The pending tasks of an array have the id of the whole, whose other tasks may run.
        end = f"scancel --state=PENDING {' '.join(ids[:50])}"
        hint = ", with another partition for OTHER" if change == "partition=OTHER" else ""
        what = (
            "The new cluster config is not applied yet, because pending jobs ask for nodes or "
            "partitions that it removes"
        )
        text = (
            f"{what}. To let the jobs run elsewhere, run `{move}`{hint}. "
            f"To cancel them, run `{end}`"
        )
        yield Finding(FindingKind.NEW_CONFIG, text, cause=f"pending jobs need {change}")


def without_an_answer(change: Change, forward: Stakes, back: Stakes) -> Change:
    """A dead controller must be started, and on the files that its jobs are likeliest to need."""
    change = change._replace(slow_after="")
    if change.answered or not (change.failure or any(forward)):
        if any(back) and change.tries <= _MOST_TRIES:
            return change._replace(failure="", reload_only=False)
    elif not change.failure:
        return change._replace(failure="slurmctld cannot say which jobs it would end")
    return carried_on(change, "", "")


def once_it_is_back(change: Change) -> Change:
    """A controller that was slow has read the files, so only what was not sent is left."""
    return change._replace(daemon=CONTROLLER if change.slow_after == "restart" else "")


def carried_on(change: Change, harm_forward: str, harm_back: str) -> Change:
    """What to do with an unfinished change, given the jobs that each way would end."""
    if harm_forward:  # So the controller still runs on the old files.
        return change._replace(failure=harm_forward, daemon="")
    if harm_back:  # If it has answered on the new ones, it only has to pass them on.
        return change._replace(failure="", reload_only=change.answered)
    if change.tries >= _MOST_TRIES and not change.failure:
        return change._replace(failure="it was interrupted twice")
    return change


def back_again(change: Change) -> Change | None:
    """After a roll-back whose restart failed, the controller may still run on the new files."""
    is_worth_it = change.hash and change.tries < 2 * _MOST_TRIES
    return change._replace(tries=change.tries + 1, slow_after="") if is_worth_it else None


def backs_off(digest: str, state: ReconfigureState, now: float) -> Decision | None:
    """The first failure is retried at once, and later ones after a growing pause."""
    retry = state.config_failures.get(digest.removesuffix(IN_PART))
    if retry and retry.failures > 1 and retry.at <= now < back_off.retry_at(retry):
        text = f"the new config is not applied: {retry.error}"
        return Decision(findings=[Finding(FindingKind.NEW_CONFIG, text)])
    return None


def after_failure(digest: str, error: str, state: ReconfigureState, now: Past) -> ReconfigureState:
    digest = digest.removesuffix(IN_PART)
    earlier = state.config_failures.get(digest)
    retry = back_off.after_failure(earlier, Action.WRITE, digest, Error(error), now)
    leaving = _misfits(state) | {key: row for key, row in state.leaving.items() if key == digest}
    return state._replace(config_failures={digest: retry}, leaving=leaving)


def after_roll_back(state: ReconfigureState) -> ReconfigureState:
    """No node stays drained for a config that keeps failing, unless no new VM would fit it."""
    keeps_failing = any(retry.failures > 1 for retry in state.config_failures.values())
    return state._replace(leaving=_misfits(state)) if keeps_failing else state


def _misfits(state: ReconfigureState) -> dict[str, Leaving]:
    why = "it cannot be applied; nodes with a new template and their old size stay drained"
    return {
        key: Leaving(row.since, "", (), row.resized, why, has_new_templates=True)
        for key, row in state.leaving.items()
        if row.resized and row.has_new_templates
    }


def only_reloads(change: Change) -> bool:
    """A config's nodes can be taken back only by a restart."""
    is_taken_back = bool(change.failure and change.hash)
    return bool(change.slow_after) or (change.reload_only and not is_taken_back)


def steps_of(change: Change) -> list[Step]:
    topic = Topic.RECONFIGURE if change.hash else Topic.TOPOLOGY
    why = _why(change)
    steps = [Step(Action.WRITE, name, topic, why, order=change) for name in _files_of(change)]
    # A roll-back restarts only the controller.
    tells_a_daemon = change.daemon == CONTROLLER if change.failure else bool(change.daemon)
    if tells_a_daemon:
        action = Action.RELOAD if only_reloads(change) else Action.RESTART
        steps.append(Step(action, change.daemon, topic, why, order=change))
    return steps


def _why(change: Change) -> str:
    if change.failure:
        return f"it is rolled back, since {change.failure}"
    if change.hash.endswith(IN_PART):
        return "the config in the bucket changed, and this much of it ends no job"
    return "the config in the bucket changed" if change.hash else "the topology changed"


def _files_of(change: Change) -> list[str]:
    files = [swap.path.rpartition("/")[2] for swap in change.swaps]
    if change.hash:  # Its hash goes with every change, and is worth naming only by itself.
        return [name for name in files if name != ".config.hash"] or [".config.hash"]
    return files


def findings_of_waits(state: ReconfigureState, fleet: Fleet) -> Iterator[Finding]:
    names = tuple(sorted((state.dropped | state.resizing).intersection(fleet.nodes)))
    for leaving in state.leaving.values():
        if names or leaving.obstacle:
            yield waiting(leaving)._replace(names=names)


def templates_of(cluster: Cluster) -> set[str]:
    return {each.template for each in cluster.nodesets.values() if each.template}


def with_new_templates(
    state: ReconfigureState, links: Collection[str], installed: Cluster, now: float
) -> ReconfigureState:
    """Until now, VMs were made from the earlier templates, however old the new ones are.

    This is noted before each try to apply them, so that no kill or full disk can lose it.
    """
    in_use = templates_of(installed)
    known = {link: at for link, at in state.new_templates.items() if link in in_use}
    return state._replace(new_templates=dict.fromkeys(links, now) | known)
