"""Keeps Slurm's cloud nodes and their Google Cloud machines in step.

The names in `__all__` are the whole public Python interface.
"""

from collections.abc import Sequence

__version__ = "1.1.0"
__all__ = ["NodeStatus", "__version__", "main"]


def main(argv: Sequence[str] | None = None) -> int:
    """Run the command line and return its exit status."""
    from slurmsync import cli

    return cli.main(argv)
