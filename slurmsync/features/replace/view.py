"""What is outdated, and how the replacing goes."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence
from typing import Any

from slurmsync.features.replace.groups import last_jobs, soonest_first
from slurmsync.features.replace.progress import Surroundings
from slurmsync.features.replace.state import Replacement, ReplaceState, Roll, Stage
from slurmsync.features.replace.turns import nodes_out
from slurmsync.features.replace.wanted import (
    OUTDATED,
    WORKED_ON,
    is_outdated,
    outdated,
    wanted,
    why_not,
)
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.hostlists import abridge
from slurmsync.model.job import PlacedJob
from slurmsync.model.node import Node
from slurmsync.model.settings import Cure


def progress_of_rolls(
    fleet: Fleet, state: ReplaceState, around: Surroundings
) -> dict[str, dict[str, Any]]:
    """By nodeset. `outdated` is None where the template has not been read, and `jobs` likewise."""
    rows = wanted(fleet, state)
    old = Counter(map(fleet.nodeset_name_of, outdated(fleet, state.templates)))
    queues = group(rows, fleet.nodeset_name_of)
    jobs = _jobs_by_nodeset(around.jobs or (), rows, fleet)
    progress = {}
    for name, nodeset in fleet.cluster.nodesets.items():
        roll = state.rolls.get(name) or Roll(nodeset.template)
        template = state.templates.get(nodeset.template)
        queue = queues.get(name, [])
        begun = [each for each in queue if rows[each].has_begun]
        out = nodes_out(nodeset, fleet, around) if queue else set()
        progress[name] = {
            "outdated": old[name] if template and template.created else None,
            "done": roll.done,
            "under_way": begun,
            "waiting": len(queue) - len(begun),
            "stopped": roll.stopped,
            "others_out": sorted(out.difference(begun)),
            "jobs": None if queue and around.jobs is None else jobs.get(name, []),
        }
    return progress


def _jobs_by_nodeset(
    jobs: Sequence[PlacedJob], rows: Mapping[str, Replacement], fleet: Fleet
) -> dict[str, list[dict[str, Any]]]:
    """Those that a roll waits for. On a shared node, that is the one which may end last."""
    last = last_jobs(jobs)
    found: dict[str, list[dict[str, Any]]] = {}
    for job in soonest_first(jobs):
        own = (name for name in job.names if name in rows and last[name] is job)
        for nodeset, names in group(own, fleet.nodeset_name_of).items():
            nodes = map(fleet.nodes.get, names)
            is_drained = all(node and node.is_down_or_drained for node in nodes)
            shown = {"id": job.id, "user": job.user, "names": names, "ends": job.ends}
            found.setdefault(nodeset, []).append(shown | {"drained": is_drained})
    return found


def stage_of(row: Replacement) -> str:
    if not row.job:
        return row.leg.value
    if row.back:
        return f"done, and drained until the other nodes of job {row.job} are too"
    together = "drained" if row.leg is Stage.DRAINING else "returning"
    return f"{together} with the other nodes of job {row.job}"


def explain_replacing(name: str, fleet: Fleet, state: ReplaceState) -> Iterator[str]:
    if is_outdated(name, fleet, state.templates):
        yield f"it is outdated: {OUTDATED}"
    node = fleet.nodes.get(name)
    if node and node.is_drained and not node.reason.is_ours:
        yield from _explain_drain_rule(name, node, fleet)
    row = wanted(fleet, state).get(name)
    if row and row.has_begun:
        yield f"its replacement is under way ({stage_of(row)}), since {row.why}"
    elif row and fleet.is_worked_on(name):
        yield f"its replacement waits, since {WORKED_ON}"
    elif row:
        yield f"its replacement waits for its turn, since {row.why}"


def _explain_drain_rule(name: str, node: Node, fleet: Fleet) -> Iterator[str]:
    rule = fleet.rule_for(node)
    if rule is None:
        if fleet.settings_of(name).drain_rules:
            yield "no drain rule matches"
        return
    yield f"the drain rule {rule.reason!r} matches: {rule.action.value}"
    if rule.action is Cure.REPLACE and (why := why_not(name, fleet)):
        yield why


def state_of(progress: dict[str, Any]) -> str:
    if progress["stopped"]:
        return f"stopped after {progress['stopped']}"
    if progress["under_way"]:
        return f"now {abridge(progress['under_way'], 40)}"
    if progress["waiting"] and progress["others_out"]:
        return f"waits while {abridge(progress['others_out'], 40)} is out"
    return "waits for a pass" if progress["waiting"] else ""
