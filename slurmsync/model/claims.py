"""Whose each node and VM is. The features that know say so here, and all others can ask."""

from collections.abc import Mapping
from typing import NamedTuple


class Turn(NamedTuple):
    """A node is being replaced."""

    drain: str  # The reason that a drain rule has matched, if one has.
    goes_first: bool  # Others wait to see its new VM come up.


class Claims(NamedTuple):
    our_drains: Mapping[str, str] = {}  # By node: the reason that we set.
    foreign_vms: Mapping[str, str] = {}  # By instance id: why it is another deployment's.
    turns: Mapping[str, Turn] = {}  # By node.
    marked_vms: frozenset[str] = frozenset()  # The ids of those that a person wants replaced.
    dropped: frozenset[str] = frozenset()  # The nodes that a new config takes away,
    resizing: frozenset[str] = frozenset()  # and those that it gives another size.
    old_vms: Mapping[str, str] = {}  # Nodes with a VM of their old size, and any person's reason.
