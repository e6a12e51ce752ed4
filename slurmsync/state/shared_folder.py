"""Where two controllers keep the holds and the pause, so that both obey them.

Slurm cannot fail over unless the two share its StateSaveLocation, so ours is a folder in there.
"""

import os
import re
from collections.abc import Mapping
from pathlib import Path

from slurmsync.model.cluster import Cluster

_LOCATION = re.compile(r'(?im)^[^#\n]*?\bStateSaveLocation\s*=\s*"?([^\s#"]+)')
_CONTROLLER = re.compile(r"(?im)^\s*(?:SlurmctldHost|ControlMachine|BackupController)\s*=")


def slurm_conf_path(cluster: Cluster, environ: Mapping[str, str]) -> Path:
    return Path(environ.get("SLURM_CONF") or f"{cluster.output_dir}/slurm.conf")


def shared_folder(slurm_conf: Path, has_backup: bool) -> Path | None:
    """None on a lone controller, unless it once was one of a pair, and on any other host."""
    if not os.access(slurm_conf, os.R_OK):
        return None
    from slurmsync.slurm.conf_files import read_conf

    text = "\n".join(read_conf(slurm_conf).values())
    locations = _LOCATION.findall(text)
    if not (locations and os.path.lexists(locations[-1])):
        return None
    folder = Path(locations[-1], "slurmsync")
    is_pair = has_backup or len(_CONTROLLER.findall(text)) > 1
    return folder if is_pair or os.path.isdir(folder) else None
