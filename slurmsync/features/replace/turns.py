"""Whose turn it is: within the nodeset's budget, idle nodes first, and the first alone."""

from collections.abc import Mapping

from slurmsync.features.replace.progress import Surroundings
from slurmsync.features.replace.state import Replacement, ReplaceState, Stage
from slurmsync.features.replace.wanted import may_begin
from slurmsync.model.cluster import Nodeset
from slurmsync.model.fleet import Fleet
from slurmsync.model.node import Flag, Node
from slurmsync.model.settings import Cure


def nodes_out(nodeset: Nodeset, fleet: Fleet, around: Surroundings) -> set[str]:
    """For whatever reason. A dynamic node that is off, or on its way up or down, is not."""

    def is_out(name: str, node: Node) -> bool:
        if not node.is_up:
            return name in fleet.static or node.is_down or node.is_drained
        machine = fleet.machines.get(name)
        return not node.without(Flag.COMPLETING).takes_jobs(machine.phase if machine else None)

    names = (name for name in fleet.cluster.node_names(nodeset) if name in fleet.nodes)
    return {name for name in names if is_out(name, fleet.nodes[name]) or around.owes_checks(name)}


def waits_for_jobs(name: str, row: Replacement, fleet: Fleet) -> bool:
    node = fleet.nodes.get(name)
    return row.leg is Stage.DRAINING and node is not None and node.has_jobs


class Queue:
    """The replacements that one nodeset wants."""

    def __init__(
        self,
        nodeset: Nodeset,
        rows: Mapping[str, Replacement],
        fleet: Fleet,
        state: ReplaceState,
        around: Surroundings,
    ) -> None:
        self._nodeset = nodeset
        self._rows = rows
        self._fleet = fleet
        self._state = state
        self._around = around
        self._roll = state.rolls[nodeset.name]
        self._budget = fleet.settings.of(nodeset.name).replace_at_once.of(nodeset.size)
        self._active = {name: row for name, row in rows.items() if row.has_begun}
        self._ahead = {name: row for name, row in self._active.items() if row.cure is Cure.REPLACE}

    def admit(self) -> dict[str, Replacement]:
        """The rows that begin now, and any first one that gives way to a node with no job."""
        room = self._room()
        if room <= 0:
            return {}
        out = nodes_out(self._nodeset, self._fleet, self._around) | self._active.keys()
        changed: dict[str, Replacement] = {}
        first_is_chosen = False
        for name in self._ready():
            # A roll is proven once one new VM has come up and passed any checks.
            goes_alone = self._rows[name].cure is Cure.REPLACE and not self._roll.proven
            fits = room > 0 and (name in out or len(out) < self._budget)
            if not fits or (goes_alone and not self._may_go_first(name, first_is_chosen)):
                continue
            if goes_alone:
                first_is_chosen = True
                changed |= self._sent_back()
            changed[name] = self._begun(name, goes_alone)
            out.add(name)
            room -= 1
        return changed

    def _room(self) -> int:
        if self._roll.stopped or self._fleet.pause or self._around.brake_holds_steps:
            return 0
        # A roll that set the brake off would page somebody.
        draining = sum(row.leg is Stage.DRAINING for row in self._state.replacements.values())
        return min(self._budget - len(self._active), self._around.brake_room() - draining)

    def _ready(self) -> list[str]:
        fleet = self._fleet

        def rank(name: str) -> tuple[bool, bool, bool, int, str]:
            is_out_already = bool(self._rows[name].drain)
            has_jobs = fleet.nodes[name].has_jobs
            return not is_out_already, has_jobs, name not in fleet.static, len(name), name

        waiting = (name for name, row in self._rows.items() if not row.has_begun)
        ready = (name for name in waiting if may_begin(name, self._rows[name], fleet, self._state))
        return sorted(ready, key=rank)

    def _may_go_first(self, name: str, first_is_chosen: bool) -> bool:
        """A first node that only waits for its jobs gives way to one that has none."""
        if first_is_chosen:
            return False
        if not self._ahead:
            return True
        all_wait = all(waits_for_jobs(n, row, self._fleet) for n, row in self._ahead.items())
        return all_wait and not self._fleet.nodes[name].has_jobs

    def _sent_back(self) -> dict[str, Replacement]:
        return {n: row._replace(leg=Stage.WAITING, first=False) for n, row in self._ahead.items()}

    def _begun(self, name: str, goes_alone: bool) -> Replacement:
        return self._rows[name]._replace(
            leg=Stage.DRAINING,
            since=self._fleet.now,
            slurmd=self._fleet.nodes[name].slurmd_started,
            first=goes_alone and len(self._rows) > 1,
        )
