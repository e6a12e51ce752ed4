"""Whose each node and VM is. The features that know say so here, and all others can ask."""

from collections.abc import Mapping
from typing import NamedTuple


class Claims(NamedTuple):
    our_drains: Mapping[str, str] = {}  # By node: the reason that we set.
    foreign_vms: Mapping[str, str] = {}  # By instance id: why it is another deployment's.
    # By node: the reason of a drain or DOWN that a drain rule, or `replace`, has left to us.
    handed_over: Mapping[str, str] = {}
    replacing: frozenset[str] = frozenset()  # The nodes whose turn in a roll has come.
    grouped: frozenset[str] = frozenset()  # Those of them that stay drained for a job's others.
    on_trial: frozenset[str] = frozenset()  # Other nodes wait to see these work.
    on_test: frozenset[str] = frozenset()  # These must pass a test, since they had a remedy.
    marked_vms: frozenset[str] = frozenset()  # The ids of those that a person wants replaced.
    dropped: frozenset[str] = frozenset()  # The nodes that a new config takes away,
    resizing: frozenset[str] = frozenset()  # and those that it gives another size.
    old_vms: Mapping[str, str] = {}  # Nodes with a VM of their old size, and any person's reason.
    new_templates: Mapping[str, float] = {}  # By link: when a new config began to use it.
    # By node: somebody's active maintenance reservation. None if Slurm's were not read.
    worked_on: Mapping[str, str] | None = None
