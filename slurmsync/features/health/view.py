"""The columns of `status`: each nodeset's nodes by what an operator would say they are doing."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from slurmsync.features.health.state import Waste, WasteState
from slurmsync.features.health.troubles import Health
from slurmsync.features.nodes.restarts import Restarts
from slurmsync.model.drain import is_drained_as
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.node import HALTED, Flag, Node, NodeStatus
from slurmsync.model.reason import Why
from slurmsync.model.settings import Settings
from slurmsync.model.verdict import Verdict

COLUMNS = ("up", "booting", "off", "recovering", "resting", "held", "stuck", "out")
_RECYCLING = (NodeStatus.unbacked, NodeStatus.power_down, NodeStatus.restore)


def count_nodes(
    verdicts: Mapping[str, Verdict], health: Health, restarts: Restarts
) -> dict[str, dict[str, int]]:
    fleet = health.fleet
    counts = _count_plain_nodes(verdicts, fleet)
    for name in verdicts.keys() & fleet.nodes.keys():
        node, place = fleet.nodes[name], fleet.place(name)
        if place.nodeset:
            row = counts[place.nodeset.name]
            row[_column_of(name, verdicts[name], health, restarts)] += 1
            row["wanted"] += place.static or node.has_jobs or not node.is_off
    return {name: {key: row[key] for key in ("wanted", *COLUMNS)} for name, row in counts.items()}


def _count_plain_nodes(judged: Collection[str], fleet: Fleet) -> dict[str, Counter[str]]:
    """A node that no rule has looked at is plainly up or plainly off, and needs no look here."""
    counts = {name: Counter[str]() for name in fleet.cluster.nodesets}
    plain = Counter(
        (name.rpartition("-")[0], name in fleet.machines)
        for name in fleet.nodes
        if name not in judged
    )
    for (prefix, is_up), number in plain.items():
        if nodeset := fleet.nodeset_of(f"{prefix}-0"):
            columns = ("up", "wanted") if is_up else ("off",)
            counts[nodeset.name].update(dict.fromkeys(columns, number))
    return counts


def _column_of(name: str, verdict: Verdict, health: Health, restarts: Restarts) -> str:
    node = health.fleet.nodes[name]
    if health.fleet.hold_on(name):
        return "held"
    if not node.is_off and health.leak_of(name):
        return "stuck"
    if is_drained_as(node, Why.RESTING):
        return "resting"
    if _is_recovering(name, node, verdict.status, restarts):
        return "recovering"
    if verdict.status in HALTED or node.is_down or node.is_drained:
        return "out"
    return _column_in_service(node, verdict)


def _column_in_service(node: Node, verdict: Verdict) -> str:
    if verdict.notice and node.has(Flag.COMPLETING):
        return "stuck"
    if node.is_booting or (node.is_off and node.has_jobs):
        return "booting"
    return "off" if node.is_off else "up"


def _is_recovering(name: str, node: Node, status: NodeStatus, restarts: Restarts) -> bool:
    if status is NodeStatus.orphan:
        return True
    if restarts.fleet.is_being_replaced(name) and not node.is_booting:
        return True
    if status in HALTED:
        return restarts.how_to_recover(name) is not None
    if status in _RECYCLING and (node.is_down or node.is_up):
        return True
    return node.is_down and name in restarts.requests.operations


def static_nodes_out(fleet: Fleet) -> list[dict[str, Any]]:
    """By reason, with the oldest time. What we have set ourselves has a column of its own."""
    nodes = fleet.nodes
    out = fleet.static.intersection(fleet.where(lambda n, _: n.is_drained or n.is_down))
    theirs = (n for n in sorted(out) if not (nodes[n].is_drained_by_us or nodes[n].is_down_by_us))
    return [
        {
            "names": names,
            "reason": reason,
            "since": min(nodes[n].reason_time for n in names) or None,
        }
        for reason, names in group(theirs, lambda name: nodes[name].reason.text).items()
    ]


def waste_rows(state: WasteState, settings: Settings) -> list[dict[str, Any]]:
    def with_cost(row: Waste) -> dict[str, Any]:
        price = settings.of(row.nodeset).price_per_hour
        return row._asdict() | {
            "cost_per_hour": row.vms * price if price else None,
            "cost": row.hours * price if price else None,
        }

    return [with_cost(row) for row in sorted(state.waste.values())]
