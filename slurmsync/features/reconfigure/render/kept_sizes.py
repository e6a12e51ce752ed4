"""Keeps the size that the installed cloud.conf gives a nodeset, while its machine is the same.

The rules for sizes changed between releases of the cluster's scripts, and Slurm aborts the jobs of
a node whose cores change. So our tables are used only for a new nodeset or another machine.
"""

import re
from collections.abc import Iterable, Mapping
from typing import NamedTuple

from slurmsync.features.reconfigure.render import syntax
from slurmsync.features.reconfigure.render.sizes import ALL_KEYS, KEYS, Hardware, Size, size_of
from slurmsync.features.reconfigure.render.spec import Conf, Nodes
from slurmsync.model.release import Release

_PREFIX = re.compile(r"(.+?-)(?:\[|[0-9]+(?:,|$))")
_STAMP = re.compile(r"^# Size of (\S+), for machine (\S+), except (\S+)$", re.MULTILINE)
_NUMBER = re.compile(r"[1-9][0-9]{0,17}")
_ANOTHER = "unknown"  # In a stamp: a machine that is not the template's, of which no more is known.


class Installed(NamedTuple):
    """One nodeset's size in the installed files."""

    pairs: Conf  # With their keys in lower case.
    gpu_model: str
    machine: str  # From its stamp. The original writes none.
    overridden: frozenset[str]  # The keys whose values are only echoes of node_conf.
    template: str  # That of the installed config.

    @property
    def size(self) -> Size:
        conf = {key: self.pairs.get(key.lower(), "") for key in KEYS}
        return Size(conf, self.gpu_model, self.machine or _ANOTHER, self.overridden)

    @property
    def is_whole(self) -> bool:
        return all(_NUMBER.fullmatch(self.pairs.get(key, "")) for key in ("realmemory", "cpus"))


def read_installed(
    nodesets: Iterable[Nodes], before: Mapping[str, Nodes], cloud_conf: str, gres_conf: str
) -> dict[str, Installed]:
    """`before` has the nodesets of the config that the files are from, if that is known."""
    lines = _node_lines(cloud_conf)
    gres_lines = list(syntax.parse(gres_conf))
    stamps = {name: (machine, keys) for name, machine, keys in _STAMP.findall(cloud_conf)}
    installed = {}
    for nodes in nodesets:
        if nodes.prefix not in lines:
            continue
        earlier = before.get(nodes.name)
        machine, keys = stamps.get(nodes.name, ("", ""))
        if keys:
            overridden = ALL_KEYS.intersection(keys.split(","))
        else:
            overridden = overridden_in(earlier or nodes)
        installed[nodes.name] = Installed(
            pairs={key: text for key, text in lines[nodes.prefix].items() if key in ALL_KEYS},
            gpu_model=_gpu_model(nodes, gres_lines),
            machine=machine,
            overridden=overridden,
            template=earlier.instance_template if earlier else "",
        )
    return installed


def _gpu_model(nodes: Nodes, gres_lines: Iterable[Conf]) -> str:
    for pairs in gres_lines:
        if nodes.prefix in pairs.get("nodename", ""):
            return pairs.get("type", "")
    return ""


def overridden_in(nodes: Nodes) -> frozenset[str]:
    return ALL_KEYS.intersection(map(str.lower, nodes.conf))


def stamp(name: str, size: Size) -> str:
    """A comment that says what a size is for. Terraform deletes the template that would tell."""
    overridden = ",".join(sorted(size.overridden)) or "-"
    return f"# Size of {name}, for machine {size.machine}, except {overridden}"


def likeliest_rules(
    release: Release, machines: Mapping[str, Hardware], installed: Mapping[str, Installed]
) -> int:
    """Only the installed sizes tell v1.91 from v1.92, whose rules a new nodeset must follow."""

    def matches(minor: int) -> int:
        known = machines.keys() & installed.keys()
        return sum(size_of(machines[n], minor).conf == installed[n].size.conf for n in known)

    return max(release.newest, release.oldest, key=matches)


def size_for(nodes: Nodes, hardware: Hardware, minor: int, installed: Installed | None) -> Size:
    """`minor` is the cluster's release."""
    size = size_of(hardware, minor)._replace(overridden=overridden_in(nodes))
    if installed is None or not is_for(installed, nodes, hardware, minor):
        return size
    own_keys = (key for key in KEYS if key.lower() not in installed.overridden)
    kept = {key: installed.size.conf[key] for key in own_keys}
    return size._replace(conf={**size.conf, **kept})


def is_for(installed: Installed, nodes: Nodes, hardware: Hardware, minor: int) -> bool:
    """Whether the installed size was worked out for this hardware."""
    if not installed.is_whole:
        return False
    if installed.machine == hardware.summary:
        return True
    if installed.machine:
        is_same_type = installed.machine.partition("/")[0] == hardware.machine_type
        return is_same_type and _totals_agree(installed, hardware, minor)
    is_same_template = installed.template == nodes.instance_template
    return is_same_template or _totals_agree(installed, hardware, minor)


def _totals_agree(installed: Installed, hardware: Hardware, minor: int) -> bool:
    """Releases differ in how they divide a machine up, and hardly in how much it has."""
    ours = size_of(hardware, minor).conf
    cpus = {ours["CPUs"]}
    if not hardware.visible_cores:  # Early releases take some families to have SMT.
        cpus.add(size_of(hardware, 0).conf["CPUs"])
    totals = {"realmemory": {ours["RealMemory"]}, "cpus": cpus, "gres": {ours["Gres"]}}
    comparable = totals.keys() - installed.overridden
    agrees = all(installed.pairs.get(key, "") in totals[key] for key in comparable)
    return agrees and bool(comparable - {"gres"})


def conf_for_now(nodes: Nodes, installed: Installed) -> Conf:
    """A node_conf that leaves the size as it is installed, for a nodeset that still has jobs."""
    rest = {key: text for key, text in nodes.conf.items() if key.lower() not in ALL_KEYS}
    spelled = {key.lower(): key for key in KEYS}
    return {spelled.get(key, key): text for key, text in installed.pairs.items()} | rest


def _node_lines(cloud_conf: str) -> dict[str, Conf]:
    """By the prefix of their nodes' names."""
    lines: dict[str, Conf] = {}
    default: dict[str, str] = {}
    for pairs in syntax.parse(cloud_conf):
        name = pairs.get("nodename", "")
        if name.upper() == "DEFAULT":
            default = pairs  # Slurm would add to the last one, which leaks between nodesets.
        elif prefix := _PREFIX.match(name):
            lines[prefix[1]] = default | pairs
    return lines
