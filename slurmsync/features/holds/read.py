"""Reads which nodes Slurm's power saving spares, and which its files would have it spare."""

import os
from pathlib import Path

from slurmsync.files import read_if_present
from slurmsync.model.memory import Memory
from slurmsync.model.observation import ExclusionsFile, Observation
from slurmsync.reading.readers import Readers
from slurmsync.slurm import exclusions
from slurmsync.slurm.conf_files import read_conf


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    left_behind = seen.holds.spared or seen.holds.protected or memory.edited_files
    known = left_behind or any(hold.owner for hold in seen.holds.holds)
    usual = Path(seen.cluster.output_dir, "cloud.conf")  # In case the state has been lost.
    if not (known or exclusions.MARK.encode() in (read_if_present(usual) or b"")):
        return None
    config, file = readers.slurm.config(), None
    root = config.get("SLURM_CONF") or f"{seen.cluster.output_dir}/slurm.conf"
    texts = read_conf(Path(root))
    if path := exclusions.where(texts):
        own, added = exclusions.split(texts[path]) or ("", "")
        obstacle = "" if os.access(path.parent, os.W_OK) else "cannot be written"
        if not exclusions.can_be_edited(texts[path]):
            obstacle = "must have SuspendExcNodes on one plain line"
        file = ExclusionsFile(str(path), root, own, added, obstacle)
    can_change = "SuspendExcStates" in config  # Both came with 23.02.
    excluded = config.get("SuspendExcNodes", "") if can_change else None
    return seen._replace(excluded=excluded, exclusions_file=file)
