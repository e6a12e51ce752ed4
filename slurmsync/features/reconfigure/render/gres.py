"""cloud_gres.conf: the device files behind each node's GPUs."""

from collections import defaultdict

from slurmsync.features.reconfigure.render.facts import Facts
from slurmsync.features.reconfigure.render.sizes import Gpus
from slurmsync.features.reconfigure.render.spec import SlurmSpec
from slurmsync.features.reconfigure.render.syntax import document, line


def gres_conf(spec: SlurmSpec, facts: Facts) -> str:
    hostlists: defaultdict[Gpus, list[str]] = defaultdict(list)
    typed = spec.release.types_gpus(facts.slurm >= (25, 5))
    for nodes in spec.plain:
        size = facts.sizes[nodes.name]
        gpus = (size if typed else size._replace(gpu_model="")).gpus
        if gpus.number:
            hostlists[gpus].append(nodes.hostlist)
    return document(_line(gpus, lists) for gpus, lists in hostlists.items())


def _line(gpus: Gpus, hostlists: list[str]) -> str:
    devices = f"/dev/nvidia[0-{gpus.number - 1}]" if gpus.number > 1 else "/dev/nvidia0"
    nodes = ",".join(hostlists)
    return line({"NodeName": nodes, "Name": "gpu", "Type": gpus.model, "File": devices})
