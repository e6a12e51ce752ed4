"""Whether a change of config goes forward, goes back, or waits. No way may end a job."""

from collections.abc import Mapping
from typing import NamedTuple

from slurmsync.core.hostlists import abridge
from slurmsync.core.model.cluster import Cluster
from slurmsync.core.model.decision import Decision, Finding
from slurmsync.core.model.faults import Error
from slurmsync.core.model.memory import Memory, Past
from slurmsync.core.model.node import Node
from slurmsync.core.model.orders import CONTROLLER, Change
from slurmsync.core.model.step import Action, Step, Topic
from slurmsync.core.recovery import retries

_MOST_TRIES = 2


class Dropped(NamedTuple):
    nodes: list[str]
    partitions: frozenset[str]


def dropped(old: Cluster, new: Cluster) -> Dropped:
    names = (name for nodeset in old.nodesets.values() for name in old.node_names(nodeset))
    return Dropped([n for n in names if not new.locate(n).defined], old.partitions - new.partitions)


def jobs_on(going: Dropped, nodes: Mapping[str, Node], partitions_in_use: set[str]) -> str:
    """Slurm kills the jobs of what a config drops, and terraform may only be partway through."""
    if busy := [name for name in going.nodes if name in nodes and nodes[name].has_jobs]:
        return f"on {abridge(busy, 200)}"
    return f"in partition {min(both)}" if (both := going.partitions & partitions_in_use) else ""


def carried_on(change: Change, ends_forward: str, ends_back: str) -> Change:
    """What to do with an unfinished change, given the jobs that each way would end."""
    if ends_back:  # So the controller runs on the new files, and only has to pass them on.
        return change._replace(failure="", reload_only=True)
    if ends_forward:  # So it still runs on the old ones.
        return change._replace(failure=f"it would end the jobs {ends_forward}", daemon="")
    if change.tries >= _MOST_TRIES and not change.failure:
        return change._replace(failure="it was interrupted twice")
    return change


def backs_off(digest: str, memory: Memory, now: float) -> Decision | None:
    """The first failure is retried at once, and later ones after a growing pause."""
    retry = memory.config_failures.get(digest)
    if retry and retry.failures > 1 and retry.at <= now < retries.retry_at(retry):
        return Decision(memory, findings=[Finding(f"the new config is not applied: {retry.error}")])
    return None


def after_failure(digest: str, error: str, memory: Memory, now: Past) -> Memory:
    earlier = memory.config_failures.get(digest)
    retry = retries.after_failure(earlier, Action.WRITE, digest, Error(error), now)
    return memory._replace(config_failures={digest: retry})


def steps_of(change: Change) -> list[Step]:
    topic = Topic.RECONFIGURE if change.hash else Topic.TOPOLOGY
    why = "the config in the bucket changed" if change.hash else "the topology changed"
    why = f"it is rolled back, since {change.failure}" if change.failure else why
    files = [swap.path.rpartition("/")[2] for swap in change.swaps]
    if change.hash:  # Its hash goes with every change, and is worth naming only by itself.
        files = [name for name in files if name != ".config.hash"] or [".config.hash"]
    steps = [Step(Action.WRITE, name, topic, why, order=change) for name in files]
    if change.daemon == CONTROLLER if change.failure else change.daemon:
        action = Action.RELOAD if change.reload_only and not change.failure else Action.RESTART
        steps.append(Step(action, change.daemon, topic, why, order=change))
    return steps
