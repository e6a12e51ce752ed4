"""What is remembered and read about SuspendExcNodes. The holds have a file of their own."""

from collections.abc import Mapping
from typing import NamedTuple


class HoldsState(NamedTuple):
    edited_files: Mapping[str, bool] = {}  # Those of Slurm's that may name held nodes.
    in_repair: Mapping[str, bool] = {}  # The nodes that are spared for a report of their host.


class ExclusionsFile(NamedTuple):
    """The file of Slurm's that has SuspendExcNodes, or is to get it."""

    path: str
    root: str
    own: str
    added: str
    obstacle: str  # To editing it.


class ExclusionsReading(NamedTuple):
    excluded: str | None = None  # SuspendExcNodes, if this Slurm lets it be changed.
    exclusions_file: ExclusionsFile | None = None
