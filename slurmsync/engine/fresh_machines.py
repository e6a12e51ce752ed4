"""The second look's reading of Google: each machine that a step could harm, once."""

from collections.abc import Iterable, Mapping, Sequence

from slurmsync.engine.knowledge import Knowledge
from slurmsync.features.nodes.state import NodesState, StopsReading
from slurmsync.features.nodes.stops import Stops
from slurmsync.gate.foreign_vms import foreign_among
from slurmsync.gate.second_look import Questions, questions_for
from slurmsync.gate.state import Ownership
from slurmsync.gcp.instances import Inventory, find_instances, list_zones
from slurmsync.gcp.listing import Listing
from slurmsync.gcp.tpus import list_tpus
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.model.machine import Machine
from slurmsync.model.step import Step
from slurmsync.reading.readers import Readers
from slurmsync.state.store import Store


class FreshMachines:
    def __init__(self, readers: Readers, store: Store, known: Knowledge, first: Fleet) -> None:
        self._readers = readers
        self._store = store
        self._first = first
        self._stops = Stops(first, known.state(NodesState).losses)
        self._just_read = known.reading(StopsReading)
        self._asked: set[str] = set()
        self.found = Inventory(dict(first.machines), {}, Listing())

    def read(self, steps: Sequence[Step]) -> bool:
        """Whether any of these steps needed a read."""
        new = (step for step in steps if step.name not in self._asked)
        ask = questions_for(
            (s for s in new if self._stops.must_be_read_again(s, self._just_read)), self._first
        )
        if not any(ask):
            return False
        found, tpus = self._ask(ask)
        for name, zones in (ask.vms | ask.listed | ask.tpus).items():
            self._asked.add(name)
            self.found.machines.pop(name, None)
            if not zones or (name in ask.tpus and zones[0] in tpus.gaps):
                found.unclear[name] = "its VM or TPU could not be looked up"
        self.found.machines.update(found.machines)
        self.found.unclear.update(found.unclear)
        self._note_foreign(found.machines[name] for name in ask.going & found.machines.keys())
        self._tell_of_gaps(found.listing, tpus)
        return True

    def _ask(self, ask: Questions) -> tuple[Inventory, Listing]:
        """All that was found, and how the listing of TPUs went."""
        readers = self._readers
        with readers.deadline.share(0.5):
            found = find_instances(readers.google, readers.cluster.name, ask.vms, ask.going)
            if ask.listed:
                self._list_again(ask.listed, found)
            zones = sorted({zones[0] for zones in ask.tpus.values()})
            tpus = list_tpus(readers.google, readers.cluster, zones)
        found.merge(tpus)
        return found, tpus.listing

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
                found.unclear[name] = (
                    "Google's list of VMs lacks it, but that list may be incomplete"
                )

    def _note_foreign(self, going: Iterable[Machine]) -> None:
        if foreign := foreign_among(going, self._first.seen):
            ownership = self._store.memory.of(Ownership)
            self._store.update(ownership._replace(strangers={**ownership.strangers, **foreign}))

    def _tell_of_gaps(self, *listings: Listing) -> None:
        for listing in listings:
            if listing.gaps:
                problem = (
                    "cannot check some VMs again before changing them, so those changes wait: "
                    f"{listing.problem()}"
                )
                self._readers.error(FindingKind.GOOGLE, problem)
