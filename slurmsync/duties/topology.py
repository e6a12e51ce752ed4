"""Reads where Slurm has been told that the VMs physically are."""

import json
from pathlib import Path

from slurmsync.core.model.memory import Memory
from slurmsync.core.model.observation import Observation
from slurmsync.duties.readers import Readers
from slurmsync.files import read_if_present

# The original keeps the same file, so switching either way reloads nothing.
SUMMARY = "cloud_topology.summary.json"


def read(readers: Readers, seen: Observation, memory: Memory) -> Observation | None:
    if not any(machine.host for machine in seen.snapshot.machines.values()):
        return None
    return seen._replace(told_hosts=told_hosts(Path(seen.cluster.output_dir)))


def told_hosts(folder: Path) -> dict[str, str]:
    """The physical hosts that the installed topology was rendered from."""
    try:
        hosts = json.loads(read_if_present(folder / SUMMARY) or b"{}")["physical_host"]
        return {name: host for name, host in hosts.items() if isinstance(host, str)}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
