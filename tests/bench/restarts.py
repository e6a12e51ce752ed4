"""How soon a job that has lost a node runs again: the original's way, and ours."""

import tempfile
from pathlib import Path

from tests.support import real_slurm
from tests.support.restarts import restart
from tests.support.site import RealSite, cluster_config

_WAYS = {"plain": "A plain DOWN", "cron": "slurmsync under cron", "watch": "`slurmsync watch`"}


def table(server):
    rows = [["", "No other job waits", "A rival waits"], ["---"] * 3]
    for how, title in _WAYS.items():
        rows.append([title, *(_cell(server, how, has_rival) for has_rival in (False, True))])
    return "\n".join(f"| {' | '.join(cells)} |" for cells in rows)


def _cell(server, how, has_rival):
    with tempfile.TemporaryDirectory() as folder:
        slurm = real_slurm.RealSlurm(Path(folder, "slurm"), real_slurm.main_prefix())
        try:
            seconds, passes = restart(
                RealSite(Path(folder), cluster_config(0, 3), server, slurm), how, has_rival
            )
        finally:
            slurm.close()
    if seconds is None:
        return "The rival gets the nodes"
    return f"{seconds:.0f} s" + (f", in pass {passes}" if passes else "")
