"""Reads what a change of Slurm's files puts at stake, from those files and from the controller."""

from collections.abc import Mapping
from pathlib import Path

from slurmsync.errors import Failure
from slurmsync.features.reconfigure import stakes
from slurmsync.features.reconfigure.render.layout import layout_in
from slurmsync.features.reconfigure.waiting import Obstacles, obstacles_on_a_standby, obstacles_to
from slurmsync.files import read_if_present
from slurmsync.model.layout import Layout, Stakes
from slurmsync.model.orders import CONTROLLER, Change
from slurmsync.reading.readers import Readers
from slurmsync.slurm.conf_files import read_conf
from slurmsync.slurm.parse import decode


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


def read_obstacles(readers: Readers, change: Change, folder: Path, in_doubt: bool) -> Obstacles:
    """`in_doubt` says that the controller may not have read the files that are installed."""
    if change.daemon != CONTROLLER:
        return Obstacles()
    old, new = layouts_of(change, folder)
    at_stake = stakes.between(old, new)
    try:
        if in_doubt:
            running = of_the_controller(readers, new, old)
            at_stake = running._replace(resized=running.resized | at_stake.resized)
        nodes = readers.slurm.nodes().nodes
        at_stake = at_stake._replace(dropped=at_stake.dropped | stakes.not_in(new, nodes))
        jobs = tuple(readers.slurm.live_jobs())
    except Failure:
        if in_doubt or any(at_stake):
            raise
        return Obstacles()
    if not (readers.is_standby and at_stake.resized):
        return obstacles_to(at_stake, nodes, jobs)
    behind = stakes.unlike(readers.slurm.resources(), new)
    return obstacles_on_a_standby(at_stake, nodes, jobs, behind)
