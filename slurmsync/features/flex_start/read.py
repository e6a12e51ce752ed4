"""Reads the managed groups that we have deleted members of."""

from slurmsync.errors import Failure
from slurmsync.gcp.groups import read_sizes
from slurmsync.model.finding import FindingKind
from slurmsync.model.memory import Memory
from slurmsync.model.observation import Observation
from slurmsync.reading.readers import Readers


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    if not memory.groups:
        return None
    sizes = {}
    for group, size in read_sizes(readers.google, memory.groups).items():
        if isinstance(size, Failure):
            readers.error(FindingKind.GOOGLE, f"cannot read the group {group}: {size}")
        else:
            sizes[group] = size
    return seen._replace(group_sizes=sizes)
