"""A controller's duties. Each reads, decides and acts before the next, the most urgent first."""

from collections.abc import Callable, Mapping, Sequence
from pathlib import Path

from slurmsync.engine.decide import decide_for
from slurmsync.engine.nodes import read as nodes
from slurmsync.engine.session import Session
from slurmsync.errors import Failure
from slurmsync.features.checks import read as checks
from slurmsync.features.delete_queue import read as deletes
from slurmsync.features.flex_start import read as groups
from slurmsync.features.holds import protection
from slurmsync.features.holds import read as holds
from slurmsync.features.holds.rules import left_in_slurm
from slurmsync.features.jobs import read as jobs
from slurmsync.features.maintenance import read as maintenance
from slurmsync.features.placement import read as placement
from slurmsync.features.topology import read as topology
from slurmsync.gate.guards import GUARDS
from slurmsync.model.decision import Decision, Note
from slurmsync.model.finding import FindingKind
from slurmsync.model.hold import Holds
from slurmsync.model.memory import Duty, Memory, unchecked
from slurmsync.model.observation import Observation
from slurmsync.model.situation import Situation
from slurmsync.model.step import Action, Outcome, Step, Topic
from slurmsync.reading.readers import Readers
from slurmsync.state.records import Record, encode_record, keep_record

Read = Callable[[Readers, Observation, Memory], Observation | None]  # None if the duty is off.
_WITHOUT_NODES = (Duty.NODES, Duty.JOBS, Duty.HOLDS, Duty.PLACEMENT)


def all_duties(readers: Readers, memory: Memory) -> dict[Duty, Read]:
    return {
        Duty.NODES: nodes.read,
        Duty.JOBS: jobs.read,
        Duty.HOLDS: holds.read,
        Duty.PLACEMENT: placement.start_listing(readers, memory),
        Duty.MAINTENANCE: maintenance.read,
        Duty.CHECKS: checks.read,
        Duty.DELETES: deletes.read,
        Duty.GROUPS: groups.read,
        Duty.TOPOLOGY: topology.read,
    }


class Reconciliation:
    """`decision` is always what `decide(seen, first)` would give."""

    def __init__(self, session: Session) -> None:
        self._session, self.first, self.seen = session, session.memory, session.observe()
        self.decision = Decision(self.first)
        self.unread = ""  # Why the nodes could not be read.
        self._earlier_errors = len(session.readers.errors)  # Those may quote the config.

    def run(self, duties: Mapping[Duty, Read]) -> "Reconciliation":
        for duty, read in duties.items():
            if duty in _WITHOUT_NODES or Duty.NODES in self.seen.duties:
                with self._session.duty(duty):
                    self._take_up(duty, read)
        return self

    def _take_up(self, duty: Duty, read: Read) -> None:
        session, before = self._session, self.decision.memory
        try:
            seen = read(session.readers, self.seen, before)
        except Failure as failure:
            if duty is not Duty.NODES:
                raise
            self.unread = str(failure)
            session.state.store.apply(before, unchecked(before, session.settings))
            raise failure.within("nothing was changed, because") from None
        if seen is None:
            return
        if duty is Duty.NODES and session.state.holds.never_saved():
            seen = self._with_holds_left_in_slurm(seen)
        if duty is Duty.NODES and seen.holds.protected:
            seen = self._without_lifted_protections(seen, before)
        part = decide_for(duty, seen, self.decision)
        if duty is Duty.NODES:
            more = nodes.read_for_steps(session.readers, seen, part.steps)
            if more.unsuspendable is not None or more.ending_jobs:
                part = decide_for(duty, more, self.decision)
            seen, snapshot = more, seen.snapshot
            names = {*snapshot.nodes, *snapshot.machines, *snapshot.unclear}
            session.report.count(part.verdicts, len(names))
        self.seen, self.decision = (
            seen._replace(duties=(*seen.duties, duty)),
            self.decision.then(part),
        )
        outcomes = session.act(before, part, self.seen, self._keep_record(part.steps))
        done = (result.step for result in outcomes if result.outcome is Outcome.DONE)
        if lost := {s.node.name: s.why for s in done if s.action is Action.DOWN and s.node}:
            self.seen = self.seen._replace(lost=lost)

    def count(self) -> None:
        """For the metrics, and the status that users read."""
        from slurmsync.features.health import view as counts
        from slurmsync.features.replace import view as fleet

        situation, report = Situation(self.seen, self.decision.memory), self._session.report
        report.nodesets = counts.count_nodes(situation, self.decision.verdicts)
        report.replacing = fleet.replacing(situation)

    def _with_holds_left_in_slurm(self, seen: Observation) -> Observation:
        """A controller that was made anew has lost its state, but Slurm has kept our drains."""
        session, found = self._session, left_in_slurm(seen)
        if found and not session.dry_run:
            session.state.holds.change(lambda was: was._replace(holds=(*was.holds, *found)))
            for hold in found:
                why = f"{hold.owner}: {hold.why}"
                warning = (
                    f"the holds were lost, so {hold.nodes} is held until it is released, for {why}"
                )
                session.tell([Note(Topic.HOLD, "hold", hold.names(), why, warning)])
        return seen._replace(holds=seen.holds._replace(holds=found)) if found else seen

    def _without_lifted_protections(self, seen: Observation, memory: Memory) -> Observation:
        def without(holds: Holds) -> Holds:
            rest = {name: vm for name, vm in holds.protected.items() if lifted.get(name) != vm}
            return holds._replace(protected=rest)

        session, names = self._session, protection.lifted(Situation(seen, memory))
        lifted = {name: seen.holds.protected[name] for name in names}
        if lifted and not session.dry_run:
            session.report.saves("the holds", session.state.holds.change, without)
        return seen._replace(holds=without(seen.holds))

    def _record(self) -> Record:
        errors = self._session.readers.errors[self._earlier_errors :]
        return Record(self.seen, self.first, tuple(errors))

    def write_record(self, path: Path) -> None:
        try:
            path.write_bytes(encode_record(self._record(), path))
        except OSError as error:
            self._session.report.error(
                FindingKind.FILES, f"cannot write the record {path}: {error.strerror}"
            )

    def _keep_record(self, steps: Sequence[Step]) -> str:
        state, ready = self._session.state, [GUARDS[s.action] for s in steps if not s.waiting]
        if self._session.dry_run or not any(guards.recorded for guards in ready):
            return ""
        removes = any(guards.recorded and guards.final for guards in ready)
        try:
            return str(keep_record(self._record(), "removal" if removes else "down", state))
        except OSError as error:
            self._session.report.error(
                FindingKind.FILES, f"cannot save this pass's record: {error}"
            )
            return ""
