"""Reads which nodes Slurm's power saving spares."""

from slurmsync.core.model.memory import Memory
from slurmsync.core.model.observation import Observation
from slurmsync.duties.readers import Readers


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    if not (seen.holds.spared or any(hold.owner for hold in seen.holds.holds)):
        return None
    config = readers.slurm.config()
    can_change = "SuspendExcStates" in config  # Both came with 23.02.
    return seen._replace(excluded=config.get("SuspendExcNodes", "") if can_change else None)
