"""Whether a change of config goes forward, goes back, or waits. No way may end a job."""

from collections.abc import Iterable, Iterator

from slurmsync.core.hostlists import abridge, compress, expand
from slurmsync.core.model.cluster import Cluster, Kind
from slurmsync.core.model.decision import Decision
from slurmsync.core.model.faults import Error
from slurmsync.core.model.finding import About, Finding
from slurmsync.core.model.job import Defined, PendingJob
from slurmsync.core.model.memory import Leaving, Memory, Past
from slurmsync.core.model.orders import CONTROLLER, IN_PART, Change
from slurmsync.core.model.step import Action, Step, Topic
from slurmsync.core.recovery import retries

_MOST_TRIES = 2


def jobs_ended(in_use: Defined, before: Defined, after: Defined, cluster: Cluster) -> str:
    """Slurm kills the jobs of what its files no longer define, whatever config they came from."""

    def is_in_a_file(name: str) -> bool:
        nodeset = cluster.locate(name).nodeset
        is_ours = name.startswith(f"{cluster.name}-") and not (nodeset and nodeset.kind is Kind.DYN)
        return is_ours or name in before.nodes

    nodes, partitions = in_use.less(after)
    if busy := list(filter(is_in_a_file, nodes)):
        return f"on {abridge(busy, 200)}"
    partitions &= before.partitions | cluster.partitions
    return f"in partition {min(partitions)}" if partitions else ""


def waiting_for(digest: str, going: Defined, memory: Memory, now: Past) -> Memory:
    """The rules drain these nodes, so that the wait ends."""
    since = earlier.since if (earlier := memory.leaving.get(digest)) else now
    leaving = Leaving(since, compress(going.nodes), tuple(sorted(going.partitions)))
    return memory._replace(leaving={digest: leaving})


def pending_on(leaving: Leaving, jobs: Iterable[PendingJob]) -> Iterator[Finding]:
    """Drained nodes start no job, so only a person can end the wait for these."""
    nodes, stuck = set(expand(leaving.nodes)), dict[str, list[str]]()
    for job in jobs:
        if not job.wants.partitions.isdisjoint(leaving.partitions):
            stuck.setdefault("partition=OTHER", []).append(job.id)
        if not job.wants.nodes.isdisjoint(nodes):
            stuck.setdefault("reqnodelist=", []).append(job.id)
    for change, ids in stuck.items():
        move, end = f"scontrol update jobid={','.join(ids[:50])} {change}", " ".join(ids[:50])
        what = "pending jobs hold up the new config, since they wait for what it drops"
        text = f"{what}; move them with `{move}`, or end them with `scancel {end}`"
        yield Finding(About.NEW_CONFIG, text)


def without_an_answer(change: Change, old: Defined, new: Defined) -> Change:
    """A dead controller must be started, and on the files that its jobs are likeliest to need."""
    if change.answered or not (change.failure or any(old.less(new))):
        if any(new.less(old)) and change.tries <= _MOST_TRIES:
            return change._replace(failure="", reload_only=False)
    elif not change.failure:
        return change._replace(failure="slurmctld cannot say which jobs it would end")
    return carried_on(change, "", "")


def carried_on(change: Change, ends_forward: str, ends_back: str) -> Change:
    """What to do with an unfinished change, given the jobs that each way would end."""
    if ends_forward:  # So the controller still runs on the old files.
        return change._replace(failure=f"it would end the jobs {ends_forward}", daemon="")
    if ends_back:  # If it has answered on the new ones, it only has to pass them on.
        return change._replace(failure="", reload_only=change.answered)
    if change.tries >= _MOST_TRIES and not change.failure:
        return change._replace(failure="it was interrupted twice")
    return change


def back_again(change: Change) -> Change | None:
    """After a roll-back whose restart failed, the controller may still run on the new files."""
    is_worth_it = change.hash and change.tries < 2 * _MOST_TRIES
    return change._replace(tries=change.tries + 1) if is_worth_it else None


def backs_off(digest: str, memory: Memory, now: float) -> Decision | None:
    """The first failure is retried at once, and later ones after a growing pause."""
    retry = memory.config_failures.get(digest.removesuffix(IN_PART))
    if retry and retry.failures > 1 and retry.at <= now < retries.retry_at(retry):
        text = f"the new config is not applied: {retry.error}"
        return Decision(memory, findings=[Finding(About.NEW_CONFIG, text)])
    return None


def after_failure(digest: str, error: str, memory: Memory, now: Past) -> Memory:
    earlier = memory.config_failures.get(digest := digest.removesuffix(IN_PART))
    retry = retries.after_failure(earlier, Action.WRITE, digest, Error(error), now)
    leaving = {key: row for key, row in memory.leaving.items() if key == digest}
    return memory._replace(config_failures={digest: retry}, leaving=leaving)


def only_reloads(change: Change) -> bool:
    """A config's nodes can be taken back only by a restart."""
    return change.reload_only and not (change.failure and change.hash)


def steps_of(change: Change) -> list[Step]:
    topic = Topic.RECONFIGURE if change.hash else Topic.TOPOLOGY
    why = "the config in the bucket changed" if change.hash else "the topology changed"
    why += ", and this much of it ends no job" if change.hash.endswith(IN_PART) else ""
    why = f"it is rolled back, since {change.failure}" if change.failure else why
    files = [swap.path.rpartition("/")[2] for swap in change.swaps]
    if change.hash:  # Its hash goes with every change, and is worth naming only by itself.
        files = [name for name in files if name != ".config.hash"] or [".config.hash"]
    steps = [Step(Action.WRITE, name, topic, why, order=change) for name in files]
    if change.daemon == CONTROLLER if change.failure else change.daemon:
        action = Action.RELOAD if only_reloads(change) else Action.RESTART
        steps.append(Step(action, change.daemon, topic, why, order=change))
    return steps
