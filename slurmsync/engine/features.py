"""The list of features, and what each is given.

A pass takes up its duties one at a time. First come the three that every host has, then on a
controller the nodes, and then FEATURES in their order. `nodes/rulebook.py` lists the features that
judge single nodes.
"""

from collections.abc import Callable, Sequence
from importlib import import_module
from types import ModuleType
from typing import NamedTuple

from slurmsync.engine.knowledge import Knowledge
from slurmsync.features.capacity.state import CapacityState
from slurmsync.features.checks.state import ChecksReading, ChecksState
from slurmsync.features.delete_queue.state import QueueReading
from slurmsync.features.flex_start.state import GroupsReading, GroupsState
from slurmsync.features.health.state import HealthReading, HealthState, WasteState
from slurmsync.features.holds.state import ExclusionsReading, HoldsState
from slurmsync.features.jobs.state import JobsReading, JobsState
from slurmsync.features.maintenance.state import MaintenanceReading, MaintenanceState
from slurmsync.features.nodes.state import NodesState, StopsReading
from slurmsync.features.placement.state import PoliciesReading
from slurmsync.features.reconfigure.state import ReconfigureState
from slurmsync.features.repair.state import RepairsReading
from slurmsync.features.replace.state import ReplaceState, RollJobsReading, TemplatesReading
from slurmsync.features.topology.state import TopologyReading, TopologyState
from slurmsync.features.trial.state import TrialState
from slurmsync.gate.state import BrakeState, ExcStatesReading, KnownExcStates, Ownership, Timing
from slurmsync.gcp.state import Learned
from slurmsync.model.decision import Planned
from slurmsync.model.job import ReservationsReading
from slurmsync.model.request import ProgressReading, Requests
from slurmsync.model.step import Step
from slurmsync.notify.state import FindingsState, Totals
from slurmsync.state.parts import Kinds

UNFINISHED, SCRIPTS, RECONFIGURE, NODES = (
    "interrupted reconfigure",
    "scripts",
    "reconfigure",
    "nodes",
)


class Feature(NamedTuple):
    """A folder of `features/` with a duty of its own. It is imported only when it is on.

    Its `read.py`, if it has a reading, has `read(readers, fleet, *reads_with)`. That returns a list
    of readings, or None if there is nothing to do. Its `rules.py` has `plan(fleet, *plans_with)`,
    which returns a Decision.
    """

    duty: str  # Its name in findings and records.
    folder: str
    plans_with: Kinds
    state: type[NamedTuple] | None = None
    reading: type[NamedTuple] | None = None
    reads_with: Kinds = ()
    is_on: Callable[[Knowledge], object] = lambda known: True
    needs_nodes: bool = True  # It is left out if they could not be read.
    # With these, its `start` is called before the nodes are read, and `read` gets the result last.
    starts_with: Kinds = ()


FEATURES = [
    Feature(
        "jobs",
        folder="jobs",
        state=JobsState,
        reading=JobsReading,
        reads_with=(JobsState, JobsReading, HealthState),
        plans_with=(
            JobsState,
            JobsReading,
            ReservationsReading,
            HealthState,
            CapacityState,
            WasteState,
        ),
        is_on=lambda known: known.state(JobsState).has_work(known.seen.snapshot.nodes.values()),
        needs_nodes=False,
    ),
    Feature(
        "holds",
        folder="holds",
        state=HoldsState,
        reading=ExclusionsReading,
        reads_with=(HoldsState,),
        plans_with=(HoldsState, ExclusionsReading, Requests),
        needs_nodes=False,
    ),
    Feature(
        "placement",
        folder="placement",
        reading=PoliciesReading,
        starts_with=(NodesState,),
        reads_with=(Requests, ProgressReading),
        plans_with=(PoliciesReading, Requests, ProgressReading),
        needs_nodes=False,
    ),
    Feature(
        "maintenance",
        folder="maintenance",
        state=MaintenanceState,
        reading=MaintenanceReading,
        reads_with=(MaintenanceState, ReservationsReading),
        plans_with=(
            MaintenanceState,
            MaintenanceReading,
            ReservationsReading,
            ChecksState,
            Planned,
        ),
        is_on=lambda known: (
            known.state(MaintenanceState).ways(known.seen.cluster) or known.seen.settings.has_checks
        ),
    ),
    Feature(
        "checks",
        folder="checks",
        state=ChecksState,
        reading=ChecksReading,
        reads_with=(ReservationsReading,),
        plans_with=(ChecksState, ChecksReading, ReservationsReading, Planned),
        is_on=lambda known: (
            known.seen.settings.has_checks
            or known.state(ChecksState).checks
            or known.reading(ReservationsReading).has_ours_for_checks
        ),
    ),
    Feature(
        "deletes",
        folder="delete_queue",
        reading=QueueReading,
        reads_with=(ProgressReading,),
        plans_with=(QueueReading, ProgressReading),
    ),
    Feature(
        "groups",
        folder="flex_start",
        state=GroupsState,
        reading=GroupsReading,
        reads_with=(GroupsState,),
        plans_with=(GroupsState, GroupsReading),
        is_on=lambda known: known.state(GroupsState).groups,
    ),
    Feature(
        "topology",
        folder="topology",
        state=TopologyState,
        reading=TopologyReading,
        plans_with=(TopologyState, TopologyReading),
        is_on=lambda known: known.seen.settings.topology,
    ),
]

DUTIES = [UNFINISHED, SCRIPTS, RECONFIGURE, NODES, *(feature.duty for feature in FEATURES)]

STATES: Kinds = [
    *(Requests, BrakeState, Ownership, Timing, KnownExcStates),  # The gate's.
    *(NodesState, CapacityState, HealthState, WasteState, ReplaceState),  # Of the nodes.
    *(ReconfigureState, TrialState, FindingsState, Totals, Learned),
    *(feature.state for feature in FEATURES if feature.state),
]
READINGS: Kinds = [
    *(ProgressReading, ReservationsReading, ExcStatesReading),  # Shared.
    *(
        StopsReading,
        HealthReading,
        RepairsReading,
        TemplatesReading,
        RollJobsReading,
    ),  # Of the nodes.
    *(feature.reading for feature in FEATURES if feature.reading),
]


def module_of(feature: Feature, name: str) -> ModuleType:
    return import_module(f"slurmsync.features.{feature.folder}.{name}")


def parts_for(kinds: Kinds, known: Knowledge, planned: Sequence[Step] = ()) -> list[NamedTuple]:
    def part(kind: type[NamedTuple]) -> NamedTuple:
        if kind is Planned:
            return Planned(planned)
        return known.reading(kind) if kind in READINGS else known.state(kind)

    return list(map(part, kinds))
