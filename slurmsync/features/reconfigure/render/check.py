"""Faults that kill slurmctld although Slurm's commands read the files without complaint.

Our own lines cannot have them, but a site's template and partition_conf can add some.
"""

import re
from collections import Counter

from slurmsync.errors import UsageError
from slurmsync.features.reconfigure.render import syntax
from slurmsync.features.reconfigure.render.spec import SlurmSpec
from slurmsync.model import hostlists

_INCLUDE = re.compile(r"^[ \t]*include[ \t]+(?:\S*/)?([^\s#]+)", re.IGNORECASE | re.MULTILINE)
_WIDTH = 200


def check(spec: SlurmSpec, slurm_conf: str, cloud_conf: str) -> None:
    includes = _INCLUDE.findall(slurm_conf)
    lines = [*syntax.parse(slurm_conf), *syntax.parse(cloud_conf)]
    if includes.count("cloud.conf") > 1:
        raise UsageError(f"{spec.slurm_conf.origin}: includes cloud.conf more than once")
    nodes = _defined(lines, "nodename")
    for kind, names in (("node", nodes), ("partition", _defined(lines, "partitionname"))):
        if twice := [name for name, times in Counter(names).items() if times > 1]:
            problem = f"{kind} {hostlists.abridge(twice, _WIDTH)} would be defined twice"
            raise UsageError(f"{spec.slurm_conf.origin} and cloud.conf: {problem}")
    if set(includes) <= {"cloud.conf"}:  # Another file could define anything.
        _check_members(spec, lines, {*nodes, *_defined(lines, "nodeset")})


def _defined(lines: list[dict[str, str]], key: str) -> list[str]:
    texts = (pairs[key] for pairs in lines if key in pairs)
    return [name for text in texts if text.upper() != "DEFAULT" for name in names_in(text)]


def _check_members(spec: SlurmSpec, lines: list[dict[str, str]], known: set[str]) -> None:
    ours = {partition.name for partition in spec.partitions}
    for pairs in lines:
        name = pairs.get("partitionname")
        members = names_in(pairs.get("nodes", "")) if name else []
        if missing := [each for each in members if each not in known and each.upper() != "ALL"]:
            override = f"{spec.source}: partitions.{name}.partition_conf.Nodes"
            where = override if name in ours else spec.slurm_conf.origin
            shown = hostlists.abridge(missing, _WIDTH)
            raise UsageError(f"{where}: partition {name} names {shown}, which nothing defines")


def names_in(text: str) -> list[str]:
    try:
        return hostlists.expand(text.replace(" ", ","))
    except ValueError:
        return []  # Slurm knows forms that we do not, so it is left to judge.
