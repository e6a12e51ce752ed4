"""Reads which nodes Slurm's power saving spares, and which its files would have it spare."""

import os
from pathlib import Path
from typing import NamedTuple

from slurmsync.features.holds.repairs import asking_with_an_idle_timer
from slurmsync.features.holds.state import ExclusionsFile, ExclusionsReading, HoldsState
from slurmsync.files import read_if_present
from slurmsync.model.fleet import Fleet
from slurmsync.model.observation import Observation
from slurmsync.reading.readers import Readers
from slurmsync.slurm import exclusions
from slurmsync.slurm.conf_files import read_conf


def read(readers: Readers, fleet: Fleet, state: HoldsState) -> list[NamedTuple] | None:
    if not (_has_work(fleet.seen, state) or asking_with_an_idle_timer(fleet)):
        return None
    config = readers.slurm.config()
    root = config.get("SLURM_CONF") or f"{fleet.cluster.output_dir}/slurm.conf"
    can_change = "SuspendExcStates" in config  # Both came with 23.02.
    excluded = config.get("SuspendExcNodes", "") if can_change else None
    return [ExclusionsReading(excluded, _read_file(root))]


def _has_work(seen: Observation, state: HoldsState) -> bool:
    has_left_something = seen.holds.spared or seen.holds.protected or any(state)
    if has_left_something or any(hold.owner for hold in seen.holds.holds):
        return True
    usual = Path(seen.cluster.output_dir, "cloud.conf")  # In case the state has been lost.
    return exclusions.MARK.encode() in (read_if_present(usual) or b"")


def _read_file(root: str) -> ExclusionsFile | None:
    texts = read_conf(Path(root))
    path = exclusions.where(texts)
    if path is None:
        return None
    own, added = exclusions.split(texts[path]) or ("", "")
    obstacle = "" if os.access(path.parent, os.W_OK) else "cannot be written"
    if not exclusions.can_be_edited(texts[path]):
        obstacle = "must have SuspendExcNodes on one plain line"
    return ExclusionsFile(str(path), root, own, added, obstacle)
