"""Keeps Slurm's cloud nodes and their Google Cloud machines in step.

The names in `__all__` are the whole public Python interface.
"""

from collections.abc import Sequence
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from slurmsync.model.node import NodeStatus

__version__ = "1.2.0"
__all__ = ["NodeStatus", "__version__", "main"]


def __getattr__(name: str) -> "type[NodeStatus]":
    """Loads `NodeStatus` on first use, so that importing the package stays cheap."""
    if name != "NodeStatus":
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    from slurmsync.model.node import NodeStatus

    return NodeStatus


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    from slurmsync import cli

    return cli.main(argv)
