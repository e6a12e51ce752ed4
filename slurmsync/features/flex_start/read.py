"""Reads the sizes of the managed groups that we have deleted members of."""

from typing import NamedTuple

from slurmsync.errors import Failure
from slurmsync.features.flex_start.state import GroupsReading, GroupsState
from slurmsync.gcp.groups import read_sizes
from slurmsync.model.finding import FindingKind
from slurmsync.model.fleet import Fleet
from slurmsync.reading.readers import Readers


def read(readers: Readers, fleet: Fleet, state: GroupsState) -> list[NamedTuple]:
    sizes = {}
    for link, size in read_sizes(readers.google, state.groups).items():
        if isinstance(size, Failure):
            readers.error(FindingKind.GOOGLE, f"cannot read the group {link}: {size}")
        else:
            sizes[link] = size
    return [GroupsReading(sizes)]
