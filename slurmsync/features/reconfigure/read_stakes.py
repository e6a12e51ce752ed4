"""Reads what a change of Slurm's files puts at stake, from those files and from the controller."""

from collections.abc import Mapping
from pathlib import Path
from typing import NamedTuple

from slurmsync.features.reconfigure import stakes
from slurmsync.features.reconfigure.render.layout import layout_in
from slurmsync.files import read_if_present
from slurmsync.model.decision import Decision
from slurmsync.model.layout import Layout, Stakes
from slurmsync.model.orders import Change
from slurmsync.reading.readers import Readers
from slurmsync.slurm.conf_files import read_conf
from slurmsync.slurm.parse import decode


class Plan(NamedTuple):
    decision: Decision
    at_stake: Stakes = Stakes()  # Its steps may go only once these are drained and have no job.


def layouts_of(change: Change, folder: Path) -> tuple[Layout, Layout]:
    """By Slurm's files without the change, and with it."""

    def layout(instead: Mapping[str, str | None]) -> Layout:
        gres = (folder / "cloud_gres.conf").resolve()
        gres_conf = instead.get(str(gres), decode(read_if_present(gres) or b""))
        return layout_in(read_conf(folder / "slurm.conf", instead).values(), gres_conf or "")

    old = layout({swap.path: swap.old for swap in change.swaps})
    return old, layout({swap.path: swap.new for swap in change.swaps})


def of_the_controller(readers: Readers, target: Layout, other: Layout) -> Stakes:
    """Of starting on `target`, where it is not known which files the controller runs on."""
    running = readers.slurm.resources()
    dropped = (other.nodes.keys() & running.keys()) - target.nodes.keys()
    return Stakes(
        dropped=stakes.not_in(target, readers.slurm.nodes().nodes) | dropped,
        resized=stakes.unlike(running, target),
        partitions=(other.partitions | readers.cluster.partitions) - target.partitions,
    )
