"""The columns of `status`: each nodeset's nodes by what an operator would say they are doing."""

from collections import Counter
from collections.abc import Collection, Mapping
from typing import Any

from slurmsync.features.health.deadlines import Health
from slurmsync.features.health.state import HealthState, Outage, Trouble, Waste, WasteState
from slurmsync.features.health.telling import is_being_healed, tried, what_is_done
from slurmsync.features.health.troubles import TRAITS, USUALLY_BRIEF
from slurmsync.features.nodes.restarts import Restarts
from slurmsync.model.fleet import Fleet
from slurmsync.model.grouping import group
from slurmsync.model.node import HALTED, Node, NodeStatus
from slurmsync.model.settings import Settings
from slurmsync.model.verdict import Verdict

COLUMNS = ("up", "booting", "off", "recovering", "resting", "held", "stuck", "out")
_RECYCLING = (NodeStatus.unbacked, NodeStatus.power_down, NodeStatus.restore)


def count_nodes(
    verdicts: Mapping[str, Verdict], health: Health, restarts: Restarts
) -> dict[str, dict[str, int]]:
    fleet = health.fleet
    judged = verdicts.keys() | health.state.troubles.keys()
    counts = _count_plain_nodes(judged, fleet)
    for name in judged & fleet.nodes.keys():
        node, place = fleet.nodes[name], fleet.place(name)
        if place.nodeset:
            row = counts[place.nodeset.name]
            status = verdicts[name].status if name in verdicts else NodeStatus.unchanged
            row[_column_of(name, status, health, restarts)] += 1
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


def _column_of(name: str, status: NodeStatus, health: Health, restarts: Restarts) -> str:
    node, trouble = health.fleet.nodes[name], health.classifier.trouble_of(name)
    if trouble is None:
        return "off" if node.is_off else "up"
    if trouble in USUALLY_BRIEF and health.has_lasted(name, trouble):
        return "stuck"
    is_set_aside = trouble in (Trouble.HELD, Trouble.RESTING, Trouble.BOOTING)
    is_coming_back = is_being_healed(name, health.state) or _is_recovering(
        name, node, status, restarts
    )
    return "recovering" if is_coming_back and not is_set_aside else TRAITS[trouble].column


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


def static_nodes_out(state: HealthState, fleet: Fleet) -> list[dict[str, Any]]:
    """By cause, with the oldest time. A job that is completing is no news."""

    def row_of(name: str) -> tuple[str, str, str]:
        outage, node = state.outages[name].outage, fleet.nodes[name]
        has_anothers_reason = node.is_down_or_drained and not node.reason.is_ours
        reason = node.reason.text if has_anothers_reason else ""
        return outage.cause.name.lower(), reason or outage.story, what_is_done(name, state)

    def is_shown(name: str) -> bool:
        watch = state.outages[name]
        return watch.outage.cause is not Trouble.COMPLETING or watch.finding is not None

    names = filter(is_shown, sorted(fleet.static & state.outages.keys() & fleet.nodes.keys()))
    return [
        {
            "names": alike,
            "cause": cause,
            "reason": reason,
            "since": min(state.outages[name].outage.began for name in alike),
            "remedy": remedy,
        }
        for (cause, reason, remedy), alike in group(names, row_of).items()
    ]


def outage_as_json(outage: Outage) -> dict[str, Any]:
    remedies = [
        {"remedy": each.remedy.name.lower(), "time": each.at, "effect": each.effect.name.lower()}
        for each in outage.attempts
    ]
    return {
        "began": outage.began,
        "ended": outage.ended,
        "cause": outage.cause.name.lower(),
        "words": outage.words,
        "machine": outage.machine,
        "host": outage.host,
        "remedies": remedies,
        "text": "; ".join([outage.story, *tried(outage)]),
    }


def waste_rows(state: WasteState, settings: Settings) -> list[dict[str, Any]]:
    def with_cost(row: Waste) -> dict[str, Any]:
        price = settings.of(row.nodeset).price_per_hour
        return row._asdict() | {
            "cost_per_hour": row.vms * price if price else None,
            "cost": row.hours * price if price else None,
        }

    return [with_cost(row) for row in sorted(state.waste.values())]
