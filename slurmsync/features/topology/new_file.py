"""Renders the topology file for the hosts that the VMs are on now. Nothing is written."""

import json
from collections.abc import Mapping
from pathlib import Path

from slurmsync.config.section import Section
from slurmsync.config.yamlfile import read_yaml
from slurmsync.features.reconfigure.render_files import render_topology
from slurmsync.features.reconfigure.swaps import swap_for
from slurmsync.features.reconfigure.topology_summary import SUMMARY
from slurmsync.features.topology.places import physical_hosts, summary
from slurmsync.features.topology.rules import change_for
from slurmsync.model.fleet import Fleet
from slurmsync.model.orders import Change
from slurmsync.reading.readers import Readers


def read_change(
    readers: Readers, fleet: Fleet, told: Mapping[str, str], unpins: bool
) -> Change | None:
    """None if this cluster has no such file. Raises Failure, UsageError or OSError."""
    path, folder = readers.config_path, Path(readers.cluster.output_dir)
    hosts = physical_hosts(told, fleet)
    file = render_topology(readers, Section(read_yaml(path), str(path)), hosts)
    if file is None:
        return None
    slurm = readers.slurm.version()
    new_file = swap_for(folder / file.name, *file[1:])
    new_summary = swap_for(folder / SUMMARY, json.dumps(summary(hosts, fleet)), 0o600)
    return change_for(new_file, new_summary, unpins, slurm)
