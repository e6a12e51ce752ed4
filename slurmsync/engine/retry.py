"""Ends the waits that follow failures, once a person has mended their cause."""

from collections.abc import Collection, Mapping
from typing import Any

from slurmsync.model.cluster import Cluster
from slurmsync.model.hold import ALL
from slurmsync.model.memory import Memory, SharedFault, Trial


def end_waits(
    memory: Memory, names: Collection[str], cluster: Cluster
) -> tuple[Memory, dict[str, list[str]]]:
    """Also returns what has ended. A rest ends with any of its nodes, a stop with its own."""

    def among(table: Mapping[str, Any], chosen: Collection[str]) -> list[str]:
        return [key for key in table if key in chosen or ALL in names]

    nodes = set(names)
    nodesets = {each.name for name in names if (each := cluster.locate(name).nodeset)}
    tried = {table: among(getattr(memory, table), nodes) for table in ("retries", "policy_retries")}
    halted = {
        name: roll
        for name in among(memory.rolls, nodesets)
        if not (roll := memory.rolls[name]).stopped
        or among({roll.node: roll}, nodes)
        or not cluster.locate(roll.node).defined
    }
    failed = {
        fault: nodeset
        for fault, row in memory.shared_faults.items()
        if row.trial is Trial.FAILED
        for nodeset in among({fault.partition(":")[0]: row}, nodesets)
    }
    ended = {
        "failed_trial": sorted(set(failed.values())),
        "back_off": [name for table in tried.values() for name in table],
        "rest": [name for name in among(memory.rests, nodesets) if not memory.rests[name].reopened],
        "hour_left_alone": [
            n for n in among(memory.comebacks, nodes) if len(memory.comebacks[n]) > 2
        ],
        "stopped_roll": [n for n, roll in halted.items() if roll.stopped or roll.shared],
        "day_left_alone": [n for n in among(memory.relapses, nodes) if len(memory.relapses[n]) > 1],
        "config_back_off": ["the new config"] if among(memory.config_failures, ()) else [],
    }
    dropped = {"comebacks": nodes, "rests": nodesets, "tallies": nodesets, "config_failures": set()}
    dropped["relapses"] = nodes
    going_on = {
        n: r._replace(stopped="", shared=(), insisted=r.insisted or bool(r.shared))
        for n, r in halted.items()
    }
    changes: dict[str, Any] = {"rolls": {**memory.rolls, **going_on}}
    changes["shared_faults"] = {**memory.shared_faults, **dict.fromkeys(failed, SharedFault())}
    for name, chosen in dropped.items():
        going = set(among(table := getattr(memory, name), chosen))
        changes[name] = {key: table[key] for key in table if key not in going}
    afresh = {"at": 0, "refusals": 0, "shortages": 0}
    # These rows stay, and with them their finding, until a request has worked.
    for name, keys in tried.items():
        table = getattr(memory, name)
        changes[name] = {**table, **{key: table[key]._replace(**afresh) for key in keys}}
    return memory._replace(**changes), {what: ended[what] for what in ended if ended[what]}
