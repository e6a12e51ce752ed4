"""Which files a controller gets, with their modes and links."""

from typing import NamedTuple

from slurmsync.features.reconfigure.render import templates
from slurmsync.features.reconfigure.render.check import check
from slurmsync.features.reconfigure.render.cloud_conf import cloud_conf
from slurmsync.features.reconfigure.render.facts import Fabric, Facts
from slurmsync.features.reconfigure.render.gres import gres_conf
from slurmsync.features.reconfigure.render.parameters import tunable
from slurmsync.features.reconfigure.render.spec import SlurmSpec
from slurmsync.features.reconfigure.render.switches import place
from slurmsync.features.reconfigure.render.topology import (
    TREE,
    is_in_yaml,
    topology_conf,
    topology_yaml,
)

_PUBLIC, _PRIVATE = 0o644, 0o600


class SlurmFile(NamedTuple):
    name: str
    content: str
    mode: int
    link: str = ""  # A symlink to make beside it, unless something has that name.


def slurm_files(spec: SlurmSpec, facts: Facts) -> list[SlurmFile]:
    main = templates.slurm_conf(spec, facts)
    cloud = cloud_conf(spec, facts)
    check(spec, main, cloud)
    files = [
        SlurmFile("slurm.conf", main, _PUBLIC),
        SlurmFile("slurmdbd.conf", templates.slurmdbd_conf(spec, facts), _PRIVATE),
        SlurmFile("cgroup.conf", spec.cgroup_conf.text, _PRIVATE),
        SlurmFile("cloud.conf", cloud, _PUBLIC),
        SlurmFile("cloud_gres.conf", gres_conf(spec, facts), _PRIVATE, "gres.conf"),
    ]
    if topology := topology_file(spec, facts.fabric, facts.slurm):
        files.append(topology)
    if template := facts.programs.job_submit:
        script = templates.fill(template, {"scripts_dir": facts.programs.scripts_dir})
        files.append(SlurmFile("job_submit.lua", script, _PRIVATE))
    # A template that is not set is no reason to empty the installed file.
    return [file for file in files if file.content]


def has_topology_file(spec: SlurmSpec) -> bool:
    if spec.release.follows_slurm:
        return bool(spec.plain)
    # With another plugin, the site writes its own.
    return not spec.split or tunable(spec)["TopologyPlugin"] == TREE


def topology_file(spec: SlurmSpec, fabric: Fabric, slurm: tuple[int, ...]) -> SlurmFile | None:
    if not has_topology_file(spec):
        return None
    leaves = place(spec, fabric)
    if not is_in_yaml(spec, slurm):
        return SlurmFile("cloud_topology.conf", topology_conf(leaves), _PRIVATE, "topology.conf")
    text = topology_yaml(leaves, any(partition.in_blocks for partition in spec.partitions))
    return SlurmFile("cloud_topology.yaml", text, _PUBLIC, "topology.yaml")
