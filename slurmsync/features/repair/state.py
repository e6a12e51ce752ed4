"""What is read for host repair. Our own reports are remembered with the other requests."""

from collections.abc import Mapping
from typing import NamedTuple


class TheirRepair(NamedTuple):
    """One that the original has noted as under way."""

    operation: str
    began: float | None


class RepairsReading(NamedTuple):
    their_repairs: Mapping[str, TheirRepair] = {}  # By node.
