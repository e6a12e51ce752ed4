"""Which files a controller gets, with their modes and links."""

from typing import NamedTuple

from slurmsync.render import templates
from slurmsync.render.blueprint import Blueprint
from slurmsync.render.check import check
from slurmsync.render.cloud_conf import cloud_conf
from slurmsync.render.facts import Fabric, Facts
from slurmsync.render.gres import gres_conf
from slurmsync.render.switches import place
from slurmsync.render.topology import topology_conf, topology_yaml

_PUBLIC, _PRIVATE = 0o644, 0o600


class SlurmFile(NamedTuple):
    name: str
    content: str
    mode: int
    link: str = ""  # A symlink to make beside it, unless something has that name.


def slurm_files(blueprint: Blueprint, facts: Facts) -> list[SlurmFile]:
    main, cloud = templates.slurm_conf(blueprint, facts), cloud_conf(blueprint, facts)
    check(blueprint, main, cloud)
    files = [
        SlurmFile("slurm.conf", main, _PUBLIC),
        SlurmFile("slurmdbd.conf", templates.slurmdbd_conf(blueprint, facts), _PRIVATE),
        SlurmFile("cgroup.conf", blueprint.cgroup_conf.text, _PRIVATE),
        SlurmFile("cloud.conf", cloud, _PUBLIC),
        SlurmFile("cloud_gres.conf", gres_conf(blueprint, facts), _PRIVATE, "gres.conf"),
    ]
    if topology := topology_file(blueprint, facts.fabric, facts.since_25_05):
        files.append(topology)
    if template := facts.programs.job_submit:
        script = templates.fill(template, {"scripts_dir": facts.programs.scripts_dir})
        files.append(SlurmFile("job_submit.lua", script, _PRIVATE))
    # A template that is not set is no reason to empty the installed file.
    return [file for file in files if file.content]


def topology_file(blueprint: Blueprint, fabric: Fabric, since_25_05: bool) -> SlurmFile | None:
    if blueprint.split and not blueprint.plain:
        return None
    leaves = place(blueprint, fabric)
    if not since_25_05:
        return SlurmFile("cloud_topology.conf", topology_conf(leaves), _PRIVATE, "topology.conf")
    text = topology_yaml(leaves, any(partition.in_blocks for partition in blueprint.partitions))
    return SlurmFile("cloud_topology.yaml", text, _PUBLIC, "topology.yaml")
