"""What is read of the suspend program's queue. The queue itself is all the state."""

from typing import NamedTuple


class QueuedDelete(NamedTuple):
    """A file in the suspend program's queue. Without a node, it cannot be understood."""

    file: str
    node: str = ""
    operation: str = ""
    zone: str = ""


class QueueReading(NamedTuple):
    queue: tuple[QueuedDelete, ...] = ()
