"""The note of which physical hosts the installed topology was rendered from."""

import json
from pathlib import Path

from slurmsync.files import read_if_present

# The original keeps the same file, so switching either way reloads nothing.
SUMMARY = "cloud_topology.summary.json"


def told_hosts(folder: Path) -> dict[str, str]:
    """The physical hosts that the installed topology was rendered from."""
    try:
        hosts = json.loads(read_if_present(folder / SUMMARY) or b"{}")["physical_host"]
        return {name: host for name, host in hosts.items() if isinstance(host, str)}
    except (ValueError, LookupError, TypeError, AttributeError):
        return {}
