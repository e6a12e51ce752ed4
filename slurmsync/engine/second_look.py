"""The second look: nothing is changed on the strength of one reading, or of an old one."""

from collections.abc import Callable, Mapping, Sequence

from slurmsync.clock import OutOfTime
from slurmsync.errors import Failure
from slurmsync.gate import foreign_vms as strangers
from slurmsync.gate import guards, second_look
from slurmsync.gate.guards import GUARDS, Look
from slurmsync.gcp.instances import Inventory, find_instances, list_zones
from slurmsync.gcp.listing import Listing
from slurmsync.gcp.tpus import list_tpus
from slurmsync.model.finding import Finding, FindingKind
from slurmsync.model.machine import Machine, nodes_sharing
from slurmsync.model.node import Node
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Outcome, Result, Step, results
from slurmsync.reading.readers import Readers
from slurmsync.state.folder import StateFolder

# Slurm has no conditional update, so this bounds how long a change can go unnoticed.
_FRESH_FOR = 1.0


class SecondLook:
    """Reads each machine again once, Slurm whenever its last answer has aged, the holds always."""

    def __init__(
        self,
        readers: Readers,
        state: StateFolder,
        first: Situation,
        find: Callable[[Finding], None],
    ) -> None:
        self._readers, self._state, self._first, self._find = readers, state, first, find
        self._seen, self._fresh = first.seen, first
        self._found = Inventory(dict(first.machines), {}, Listing())
        self._names = {name for s in first.planned for name in nodes_sharing(s.name, s.machine)}
        self._asked: set[str] = set()
        self._read_at: float | None = None
        self._slurm_failure: Failure | None = None
        self._confirmed: dict[tuple[Action, str], Step] = {}  # Under the holds as they are.
        self._dropped: list[Result] = []

    def confirm(self, steps: Sequence[Step]) -> list[Step]:
        """The steps of one batch that still hold. Senders ask again before every try."""
        if not steps:
            return []
        looks = GUARDS[steps[0].action].look is not Look.NOTHING
        try:
            self._readers.deadline.timeout(1)
            if looks:
                self._find_machines(steps)
                self._read_slurm()
        except OutOfTime as failure:
            if self._readers.deadline.overdue() >= 0:
                self._readers.error(FindingKind.DEADLINE, str(failure))
            self._dropped += results(steps, Outcome.WAITING, "it is left to the next pass")
            return []
        except Failure as failure:
            self._readers.error(FindingKind.SLURM, f"cannot look twice at Slurm: {failure}")
            self._dropped += results(steps, Outcome.SKIPPED, "there was no second look")
            return []
        fresh = self._situation()
        steps = guards.hands_off(steps, fresh.holds, fresh.pause)
        self._dropped += (
            Result(s, Outcome.SKIPPED, f"at a second look, {s.detail}") for s in steps if s.waiting
        )
        steps = [step for step in steps if not step.waiting]
        if looks and (new := [step for step in steps if not self._stands(step, fresh)]):
            for step in new:
                self._confirmed.pop((step.action, step.name), None)
            again = second_look.confirm(new, fresh)
            self._confirmed |= {(step.action, step.name): step for step in again.steps}
            self._dropped += again.results
            for finding in again.findings:
                self._find(finding)
        kept = (self._confirmed.get((s.action, s.name)) if looks else s for s in steps)
        return list(filter(None, kept))

    def _stands(self, step: Step, fresh: Situation) -> bool:
        """A DOWN rests on no earlier step, so its first verdict counts as a confirmed one."""
        key = step.action, step.name
        if step.action is Action.DOWN and fresh.holds == self._first.holds:
            self._confirmed.setdefault(key, step)
        return key in self._confirmed and second_look.is_as_judged(self._confirmed[key], fresh)

    def take_dropped(self) -> list[Result]:
        dropped, self._dropped = self._dropped, []
        return dropped

    def nodes_now(self) -> Mapping[str, Node]:
        """Raises Failure."""
        self.forget()
        self._read_slurm()
        return self._situation().nodes

    def vm_now(self, vm: Machine) -> Machine | None:
        """By its name. If it has stopped or started, its steps are judged again."""
        google, cluster = self._readers.google, self._readers.cluster.name
        now = find_instances(google, cluster, {vm.name: [vm.zone]}).machines.get(vm.name)
        if now and (now.status, now.started) != (vm.status, vm.started):
            self._found.machines[vm.name] = now
            self.forget()
        return now

    def forget(self) -> None:
        self._read_at = None

    def expect(self, nodes: Mapping[str, Node]) -> None:
        """Take note of our own update without reading it back."""
        snapshot = self._seen.snapshot
        self._seen = self._seen._replace(
            snapshot=snapshot._replace(nodes={**snapshot.nodes, **nodes})
        )

    def _situation(self) -> Situation:
        if (holds := self._state.holds.read()[0]) != self._seen.holds:
            self._seen, self._confirmed = self._seen._replace(holds=holds), {}
        if self._seen is not self._fresh.seen:
            latest = self._state.store.memory
            memory = self._first.memory._replace(drained=latest.drained, strangers=latest.strangers)
            self._fresh = Situation(self._seen, memory)
        return self._fresh

    def _read_slurm(self) -> None:
        readers, clock = self._readers, self._readers.host.clock
        if self._slurm_failure:  # Asking a dead controller again would cost 10 s each time.
            raise self._slurm_failure
        if self._read_at is not None and clock.monotonic() - self._read_at < _FRESH_FOR:
            return
        try:
            with readers.deadline.whole():
                nodes, unclear = readers.slurm.nodes(self._names)
        except Failure as failure:
            self._slurm_failure = failure
            raise
        self._read_at, found = clock.monotonic(), self._found
        snapshot = self._seen.snapshot._replace(
            nodes=nodes, machines=found.machines, unclear=found.unclear | unclear
        )
        self._seen = self._seen._replace(snapshot=snapshot, now=readers.now())

    def _find_machines(self, steps: Sequence[Step]) -> None:
        readers, new = self._readers, [step for step in steps if step.name not in self._asked]
        if not any(ask := second_look.questions(new, self._first)):
            return
        with readers.deadline.share(0.5):
            found = find_instances(readers.google, readers.cluster.name, ask.vms, ask.going)
            if ask.listed:
                self._list_again(ask.listed, found)
            zones = sorted({zones[0] for zones in ask.tpus.values()})
            tpus = list_tpus(readers.google, readers.cluster, zones)
        found.merge(tpus)
        for name, where in (ask.vms | ask.listed | ask.tpus).items():
            self._asked.add(name)
            self._found.machines.pop(name, None)
            if not where or (name in ask.tpus and where[0] in tpus.listing.gaps):
                found.unclear[name] = "its machine could not be looked up"
        self._found.machines.update(found.machines)
        self._found.unclear.update(found.unclear)
        going = (found.machines[name] for name in ask.going & found.machines.keys())
        if others := strangers.among(going, self._first):
            store = self._state.store
            store.memory = store.memory._replace(strangers={**store.memory.strangers, **others})
        for listing in (found.listing, tpus.listing):
            if listing.gaps:
                readers.error(
                    FindingKind.GOOGLE, f"cannot look twice at some machines: {listing.problem()}"
                )
        self.forget()  # Slurm is read last, since it changes faster.

    def _list_again(self, absent: Mapping[str, list[str]], found: Inventory) -> None:
        """Add what a fresh listing says of these, unless the direct reads show that it lags."""
        readers, zones = self._readers, {zone for each in absent.values() for zone in each}
        again = list_zones(readers.google, readers.cluster.name, sorted(zones))
        lags = any(n not in again.machines for n, vm in found.machines.items() if vm.zone in zones)
        found.listing.merge(again.listing)
        for name, where in absent.items():
            if name in again.machines:
                found.add(name, again.machines[name])
            elif lags or not all(map(again.listing.covers, where)):
                found.unclear[name] = "its VM is in no listing, but those cannot be trusted now"
