"""Whose turn it is: within the nodeset's budget, idle nodes first, and the first alone."""

from collections.abc import Iterable, Mapping, Sequence

from slurmsync.features.health.state import Trouble
from slurmsync.features.replace.progress import Surroundings
from slurmsync.features.replace.state import Replacement, Roll, Stage
from slurmsync.features.replace.wanted import may_begin
from slurmsync.model.breaker import Breaker, Trial
from slurmsync.model.cluster import Nodeset
from slurmsync.model.fleet import Fleet
from slurmsync.model.hostlists import abridge

_ON_ITS_WAY = (
    Trouble.POWERING_DOWN,
    Trouble.ORPHAN,
    Trouble.RETURNING,
    Trouble.QUEUED,
    Trouble.BOOTING,
)


def nodes_out(nodeset: Nodeset, fleet: Fleet, around: Surroundings) -> set[str]:
    """For whatever reason. A dynamic node that is off, or on its way up or down, is not."""

    def is_out(name: str) -> bool:
        node, trouble = fleet.nodes[name], around.trouble_of(name)
        if name in fleet.static and not node.is_up:
            return True
        is_on_its_way = trouble in _ON_ITS_WAY and not node.is_down
        return trouble not in (None, Trouble.COMPLETING) and not is_on_its_way

    names = (name for name in fleet.cluster.node_names(nodeset) if name in fleet.nodes)
    return {name for name in names if is_out(name) or around.owes_checks(name)}


class Queue:
    """The replacements that one nodeset wants."""

    def __init__(
        self,
        nodeset: Nodeset,
        roll: Roll,
        rows: Mapping[str, Replacement],
        fleet: Fleet,
        around: Surroundings,
    ) -> None:
        self._roll = roll
        self._rows = rows
        self._fleet = fleet
        self._around = around
        self._budget = fleet.settings.of(nodeset.name).replace_at_once.of(nodeset.size)
        self._active = {name: row for name, row in rows.items() if row.has_begun}
        self._out = nodes_out(nodeset, fleet, around) | self._active.keys()

    def admit(self, draining: int) -> dict[str, Replacement]:
        """The rows that begin now, and any first one that gives way to a node with no job.

        `draining` counts the nodes of all nodesets that are yet to be powered down.
        """
        if self._fleet.pause or self._around.brake_holds_steps:
            return {}
        ready = self._ready()
        asked = {
            name: self._begun(name, is_first=False) for name in ready if self._rows[name].drain
        }
        if asked or self._roll.stopped:
            return asked
        # A roll that set the brake off would page somebody.
        room = min(self._budget - len(self._active), self._around.brake_room() - draining)
        return self._through_the_breaker(self._within_the_budget(ready)[: max(0, room)])

    def _through_the_breaker(self, fitting: Sequence[str]) -> dict[str, Replacement]:
        """A first node that only waits for its jobs gives way to one that has none."""
        idle = [name for name in fitting if not self._fleet.nodes[name].has_jobs]
        before = self._breaker()
        breaker = before.trying_one_of(idle if self._active else fitting)
        is_first = breaker.trial is not Trial.WORKED and len(self._rows) > 1
        admitted = {name: self._begun(name, is_first) for name in fitting if breaker.admits(name)}
        return self._sent_back() | admitted if breaker.node != before.node else admitted

    def _breaker(self) -> Breaker:
        """A roll is proven once one new VM has come up and passed any checks."""
        if self._roll.proven:
            return Breaker(trial=Trial.WORKED)
        has_begun = not all(map(self._waits_for_jobs, self._active))
        return Breaker(min(self._active, default=""), Trial.BOOTING if has_begun else Trial.WAITING)

    def _waits_for_jobs(self, name: str) -> bool:
        node = self._fleet.nodes.get(name)
        return self._rows[name].leg is Stage.DRAINING and node is not None and node.has_jobs

    def _ready(self) -> list[str]:
        fleet = self._fleet

        def rank(name: str) -> tuple[bool, bool, int, str]:
            return fleet.nodes[name].has_jobs, name not in fleet.static, len(name), name

        waiting = (name for name, row in self._rows.items() if not row.has_begun)
        return sorted((n for n in waiting if may_begin(n, self._rows[n], fleet)), key=rank)

    def _within_the_budget(self, ready: Iterable[str]) -> list[str]:
        """A node that is out already costs nothing more."""
        out, fitting = set(self._out), []
        for name in ready:
            if name in out or len(out) < self._budget:
                out.add(name)
                fitting.append(name)
        return fitting

    def _sent_back(self) -> dict[str, Replacement]:
        rows = self._active.items()
        return {n: row._replace(leg=Stage.WAITING, first=False) for n, row in rows if not row.drain}

    def _begun(self, name: str, is_first: bool) -> Replacement:
        return self._rows[name]._replace(leg=Stage.DRAINING, since=self._fleet.now, first=is_first)

    def why_stalled(self) -> str:
        """If no node is being replaced, and nothing that has a finding of its own says why."""
        fleet = self._fleet
        if self._active or self._roll.stopped or fleet.pause or self._around.brake_holds_steps:
            return ""
        if self._ready():
            is_full = len(self._out) >= self._budget
            return f"`replace_at_once` nodes are out: {abridge(self._out, 200)}" if is_full else ""
        left = [name for name in self._rows if name in self._out and not fleet.hold_on(name)]
        return (
            f"its last nodes are out; to replace them, name them: {abridge(left, 200)}"
            if left
            else ""
        )
