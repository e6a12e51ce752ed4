"""All that a pass knows at one moment. Only the engine holds this, and hands out its parts."""

from typing import NamedTuple

from slurmsync.features.health.state import HealthState
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.replace.state import ReplaceState
from slurmsync.gate.state import Ownership
from slurmsync.model.claims import Claims
from slurmsync.model.decision import Decision
from slurmsync.model.fleet import Fleet
from slurmsync.model.job import ReservationsReading
from slurmsync.model.observation import Observation
from slurmsync.notify.state import Totals
from slurmsync.state.parts import P, Parts


class Knowledge(NamedTuple):
    seen: Observation
    memory: Parts = Parts()  # Every feature's state.
    readings: Parts = Parts()  # What each has read in this pass.

    def state(self, kind: type[P]) -> P:
        return self.memory.of(kind)

    def reading(self, kind: type[P]) -> P:
        return self.readings.of(kind)

    def remembering(self, *states: NamedTuple) -> "Knowledge":
        return self._replace(memory=self.memory.replace(*states))

    def having_read(self, *readings: NamedTuple) -> "Knowledge":
        return self._replace(readings=self.readings.replace(*readings))

    def after(self, decision: Decision) -> "Knowledge":
        known = self.remembering(*decision.states)
        return (
            known.remembering(known.state(Totals).plus(decision.counts))
            if decision.counts
            else known
        )

    def claims(self) -> Claims:
        ownership, config = self.state(Ownership), self.state(ReconfigureState)
        claims = Claims(
            our_drains=ownership.drained,
            foreign_vms=ownership.strangers,
            dropped=config.dropped,
            resizing=config.resizing,
            old_vms={name: row.persons_reason for name, row in config.old_vms.items()},
            new_templates=config.new_templates,
            worked_on=self.reading(ReservationsReading).worked_on(self.seen.now),
        )
        return self.state(ReplaceState).added_to(self.state(HealthState).added_to(claims))

    def fleet(self) -> Fleet:
        return Fleet(self.seen, self.claims())
