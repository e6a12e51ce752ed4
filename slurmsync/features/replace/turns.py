"""Whose turn it is: within the nodeset's budget, idle nodes first, and the first alone."""

from collections.abc import Iterable, Mapping, Sequence, Set
from enum import Enum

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


class Fit(Enum):
    """How a group stands to the budget."""

    WITHIN = "within"
    OVER = "over"  # It could never fit, and no other such group has begun.
    NOT_YET = "not yet"


class Queue:
    """The replacements that one nodeset wants, as one pass moves them on."""

    def __init__(
        self,
        nodeset: Nodeset,
        roll: Roll,
        rows: Mapping[str, Replacement],
        fleet: Fleet,
        around: Surroundings,
    ) -> None:
        self.rows = dict(rows)
        self.changed: dict[str, Replacement] = {}
        self._roll = roll
        self._fleet = fleet
        self._around = around
        self._budget = fleet.settings.of(nodeset.name).replace_at_once.of(nodeset.size)
        self._active = {name: row for name, row in rows.items() if row.has_begun}
        self._others_out = nodes_out(nodeset, fleet, around) - self._active.keys()
        self._ready = self._in_order(
            name for name, row in rows.items() if not row.has_begun and may_begin(name, row, fleet)
        )
        self._is_stuck = not roll.proven and any(map(around.has_no_deadline, self._on_trial()))

    @property
    def going(self) -> int:
        return sum(row.is_going for row in self._active.values())

    def _set(self, name: str, row: Replacement) -> None:
        self.rows[name] = self.changed[name] = row
        if row.has_begun:
            self._active[name] = row
        else:
            del self._active[name]

    def _in_order(self, names: Iterable[str]) -> list[str]:
        def rank(name: str) -> tuple[bool, bool, int, str]:
            return self._has_jobs(name), name not in self._fleet.static, len(name), name

        return sorted(names, key=rank)

    def _has_jobs(self, name: str) -> bool:
        return name in self._fleet.nodes and self._fleet.nodes[name].has_jobs

    def _drained(self, name: str, parked: bool) -> Replacement:
        return self.rows[name]._replace(leg=Stage.DRAINING, since=self._fleet.now, parked=parked)

    # The first goes alone.

    def _on_trial(self) -> list[str]:
        """The nodes that have left or are about to, and are not back."""
        rows = self._active.items()
        return [name for name, row in rows if not (row.back or self._only_waits(name))]

    def _only_waits(self, name: str) -> bool:
        row = self.rows[name]
        return row.leg is Stage.DRAINING and (row.parked or self._has_jobs(name))

    def _breaker(self, chosen: str = "") -> Breaker:
        """A roll is proven once one new VM has come up and passed any checks."""
        if self._roll.proven:
            return Breaker(trial=Trial.WORKED)
        on_trial = self._on_trial()
        return Breaker(min(on_trial), Trial.BOOTING) if on_trial else Breaker(chosen)

    @property
    def _others_wait_for_it(self) -> bool:
        return not self._roll.proven and len(self.rows) > 1

    # Nodes that are drained already.

    def let_go(self, brake_room: int) -> None:
        """Those whose jobs have ended, as far as the breaker and the brake allow."""
        parked = [name for name, row in self._active.items() if row.parked]
        if self._is_stuck:  # They would stand idle for as long as the first does.
            self._send_back(parked)
            return
        free = self._in_order(name for name in parked if self._is_free(name))
        breaker = self._breaker().trying_one_of(free)
        for name in list(filter(breaker.admits, free))[: max(0, brake_room)]:
            self._set(name, self._drained(name, False)._replace(first=self._others_wait_for_it))

    def _is_free(self, name: str) -> bool:
        return self._fleet.has_seen(name) and not self._has_jobs(name)

    def _send_back(self, names: Iterable[str]) -> None:
        for name in names:
            self._set(name, self.rows[name].waiting_again())

    # The nodes of one job.

    def may_join(self, job: str, name: str) -> bool:
        row = self.rows[name]
        if self._roll.stopped or self._is_stuck or row.drain:
            return False
        if row.has_begun:
            return row.parked and row.job in ("", job)
        return may_begin(name, row, self._fleet)

    def fit(self, members: Set[str], in_groups: Set[str]) -> Fit:
        """Idle nodes come first. `in_groups` has the nodes of all groups."""
        others_out = len(self._others_out - members)
        if others_out + len(members) <= self._budget:
            idle = {name for name in self._ready if not self._has_jobs(name)} - in_groups
            is_full = len(self._out() | idle | members) > self._budget
            return Fit.NOT_YET if is_full else Fit.WITHIN
        is_taken = any(row.over_budget for n, row in self._active.items() if n not in members)
        return Fit.NOT_YET if is_taken or others_out >= self._budget else Fit.OVER

    def drain_together(self, job: str, members: Iterable[str], fit: Fit) -> None:
        for name in members:
            row = self._drained(name, parked=True)
            self._set(name, row._replace(job=job, over_budget=fit is Fit.OVER, first=False))

    def _counted(self) -> set[str]:
        """A group over the budget would keep idle nodes waiting for as long as its job runs."""
        rows = self._active.items()
        return {
            name
            for name, row in rows
            if not (row.over_budget and row.parked and self._has_jobs(name))
        }

    def _out(self) -> set[str]:
        return self._counted() | (self._others_out - self._active.keys())

    # Single nodes.

    def admit(self, brake_room: int, in_groups: Set[str]) -> None:
        """Begins with the next nodes, of those that are not `in_groups`."""
        ready = [name for name in self._ready if name not in self._active]
        asked = [name for name in ready if self.rows[name].drain]
        for name in asked:
            self._set(name, self._drained(name, parked=False))
        if asked or self._roll.stopped:
            return
        alone = (name for name in ready if name not in in_groups and self._is_known(name))
        room = min(self._budget - len(self._counted()), brake_room)
        self._through_the_breaker(self._within_the_budget(alone)[: max(0, room)])

    def _is_known(self, name: str) -> bool:
        """Until the jobs are read, any busy node may be one of a group."""
        return self._around.jobs is not None or not self._has_jobs(name)

    def _within_the_budget(self, ready: Iterable[str]) -> list[str]:
        """A node that is out already costs nothing more."""
        out, fitting = self._out(), []
        for name in ready:
            if name in out or len(out) < self._budget:
                out.add(name)
                fitting.append(name)
        return fitting

    def _through_the_breaker(self, fitting: Sequence[str]) -> None:
        """A first node that only waits for its jobs gives way to one that has none."""
        idle = [name for name in fitting if not self._has_jobs(name)]
        singles = [name for name, row in self._active.items() if not row.job]
        before = self._breaker(min(singles, default=""))
        breaker = before.trying_one_of(idle if singles else fitting)
        if breaker.node != before.node:
            self._send_back(name for name in singles if self.rows[name].parked)
        for name in filter(breaker.admits, fitting):
            row = self._drained(name, parked=self._has_jobs(name))
            self._set(name, row._replace(first=self._others_wait_for_it))

    def why_stalled(self) -> str:
        """If no node is being replaced, and nothing that has a finding of its own says why."""
        fleet = self._fleet
        if self._active or self._roll.stopped or fleet.pause or self._around.brake_holds_steps:
            return ""
        out = self._others_out
        if self._ready:
            is_full = len(out) >= self._budget
            return (
                f"as many nodes are out of service as `replace_at_once` allows: {abridge(out, 200)}"
                if is_full
                else ""
            )
        left = [name for name in self.rows if name in out and not fleet.hold_on(name)]
        return (
            "the remaining nodes are out of service. To replace them anyway, name them to "
            f"slurmsync's command replace: {abridge(left, 200)}"
            if left
            else ""
        )
