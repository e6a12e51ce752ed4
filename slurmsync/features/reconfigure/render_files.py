"""Gathers the facts that Slurm's files depend on, and renders them. Nothing is written."""

import os
from collections.abc import Collection, Mapping
from pathlib import Path

from slurmsync.config.section import Section
from slurmsync.config.yamlfile import read_yaml
from slurmsync.errors import Failure, UsageError
from slurmsync.features.reconfigure import catalog
from slurmsync.features.reconfigure.parse_spec import parse_plain_nodesets, parse_spec
from slurmsync.features.reconfigure.render.facts import Database, Fabric, Facts, Programs
from slurmsync.features.reconfigure.render.files import (
    SlurmFile,
    has_topology_file,
    slurm_files,
    topology_file,
)
from slurmsync.features.reconfigure.render.kept_sizes import (
    Installed,
    conf_for_now,
    is_for,
    likeliest_rules,
    read_installed,
    size_for,
)
from slurmsync.features.reconfigure.render.sizes import Hardware, Size
from slurmsync.features.reconfigure.render.spec import Nodes, SlurmSpec, Template
from slurmsync.features.reconfigure.render.templates import template
from slurmsync.files import read_if_present
from slurmsync.log import log
from slurmsync.model.orders import IN_PART
from slurmsync.model.release import Release
from slurmsync.reading.readers import Readers


def render_files(
    readers: Readers,
    config: Section,
    release: Release,
    folder: Path,
    physical_hosts: Mapping[str, str],
    going: Collection[str] = (),
    busy: Collection[str] = (),
) -> list[SlurmFile]:
    """`config` is the new one.

    The templates of the nodesets that are `going` may be gone, and those that are `busy` keep the
    size that they have.
    """
    spec = parse_spec(config, release)
    cloud_conf = _read(folder / "cloud.conf")
    gres_conf = _read(folder / "cloud_gres.conf")
    installed = read_installed([*spec.plain, *spec.tpus], _previous(readers), cloud_conf, gres_conf)
    slurm = readers.slurm.version() if spec.split else ()
    controllers = spec.controllers
    names = filter(None, [controllers.host, controllers.backup] if spec.split else [])
    facts = Facts(
        slurm,
        cloud_conf,
        programs=_programs(readers, spec, folder, slurm),
        sizes=_sizes(readers, spec, installed, going, busy),
        fabric=_fabric(readers, spec, physical_hosts),
        database=_database(readers, spec),
        full_name="" if controllers.address else readers.host.full_name(),
        addresses={name: readers.host.address_of(name) for name in names},
    )
    return slurm_files(_with_sizes_for_now(spec, installed, busy), facts)


def render_topology(
    readers: Readers, config: Section, physical_hosts: Mapping[str, str]
) -> SlurmFile | None:
    """The split layout's topology file alone."""
    spec = parse_spec(config, readers.cluster.release)
    if not has_topology_file(spec):
        return None
    fabric = _fabric(readers, spec, physical_hosts)
    return topology_file(spec, fabric, readers.slurm.version())


def _project(readers: Readers, spec: SlurmSpec) -> str:
    return spec.project or readers.google.project


def _sizes(
    readers: Readers,
    spec: SlurmSpec,
    installed: Mapping[str, Installed],
    going: Collection[str],
    busy: Collection[str],
) -> dict[str, Size]:
    whole = {name: each for name, each in installed.items() if each.is_whole}
    sizes = {nodes.name: whole[nodes.name].size for nodes in spec.plain if nodes.name in whole}
    # The template of a nodeset that leaves the config may be gone, so its installed size stands.
    settled = whole.keys() & going
    to_size = [nodes for nodes in spec.plain if nodes.name not in settled]
    if not to_size:
        return sizes
    machines = _read_machines(readers, spec, to_size)
    minor = likeliest_rules(spec.release, machines, whole)
    for nodes in to_size:
        kept = whole.get(nodes.name)
        sizes[nodes.name] = _size(nodes, machines[nodes.name], minor, kept, nodes.name in busy)
    return sizes


def _read_machines(readers: Readers, spec: SlurmSpec, nodesets: list[Nodes]) -> dict[str, Hardware]:
    """By nodeset."""
    links = [nodes.instance_template for nodes in nodesets]
    hardware = catalog.read_hardware(readers.google, _project(readers, spec), links)
    return {nodes.name: hardware[nodes.instance_template] for nodes in nodesets}


def _size(
    nodes: Nodes, machine: Hardware, minor: int, kept: Installed | None, is_busy: bool
) -> Size:
    """A busy nodeset keeps its installed size, since Slurm aborts jobs when cores change."""
    if kept is None or not is_busy:
        return size_for(nodes, machine, minor, kept)
    if is_for(kept, nodes, machine, minor):
        return kept.size._replace(machine=machine.summary)
    return kept.size


def _with_sizes_for_now(
    spec: SlurmSpec, installed: Mapping[str, Installed], busy: Collection[str]
) -> SlurmSpec:
    def for_now(nodes: Nodes) -> Nodes:
        if nodes.name in busy and nodes.name in installed:
            return nodes._replace(conf=conf_for_now(nodes, installed[nodes.name]))
        return nodes

    return spec._replace(plain=tuple(map(for_now, spec.plain)), tpus=tuple(map(for_now, spec.tpus)))


def _previous(readers: Readers) -> dict[str, Nodes]:
    """The nodesets of the config that Slurm's files are from."""
    if (read_if_present(readers.installation.hash_path) or b"").endswith(IN_PART.encode()):
        return {}  # The local config is ahead of them.
    path = readers.config_path
    try:
        nodesets = parse_plain_nodesets(Section(read_yaml(path), str(path)))
    except UsageError:
        return {}
    return {nodes.name: nodes for nodes in nodesets}


def _fabric(readers: Readers, spec: SlurmSpec, physical_hosts: Mapping[str, str]) -> Fabric:
    types = {(nodes.zone, nodes.tpu_type) for nodes in spec.tpus if not nodes.tpu_topology}
    found = {
        key: catalog.read_tpu_topology(readers.google, _project(readers, spec), *key)
        for key in sorted(types)
    }
    topologies = {n.name: n.tpu_topology or found[n.zone, n.tpu_type] for n in spec.tpus}
    return Fabric(physical_hosts, topologies)


def _database(readers: Readers, spec: SlurmSpec) -> Database:
    if not spec.cloud_sql:
        return Database()
    return catalog.read_database(readers.google, _project(readers, spec), spec.name)


def _programs(readers: Readers, spec: SlurmSpec, folder: Path, slurm: tuple[int, ...]) -> Programs:
    scripts = Path(spec.install_dir or readers.installation.config_path.parent)
    writes_lua = slurm >= (25, 5) if spec.release.follows_slurm else spec.split
    job_submit = _job_submit(scripts) if writes_lua and spec.uses_tpus else None
    lua = folder / "job_submit.lua"
    return Programs(
        scripts_dir=str(scripts),
        resume=_power_program(spec, scripts, "resume"),
        suspend=_power_program(spec, scripts, "suspend"),
        hooks=_hooks(spec, readers.installation.scripts_dir),
        job_submit=job_submit,
        has_job_submit=spec.uses_tpus and bool(job_submit or _if_there(lua)),
    )


def _power_program(spec: SlurmSpec, scripts: Path, verb: str) -> str:
    # The wrappers came partway through the life of the split layout.
    names = [f"{verb}_wrapper.sh", f"{verb}.py"]
    by_preference = names if spec.split else names[::-1]
    for name in by_preference:
        if os.path.isfile(scripts / name):
            return str(scripts / name)
    problem = f"{scripts} has neither {' nor '.join(names)}, so Slurm could not {verb} a node"
    raise UsageError(f"{spec.source}: install_dir: {problem}")


def _hooks(spec: SlurmSpec, custom_scripts: Path) -> dict[str, str]:
    hooks = {}
    for hook in ("prolog", "epilog"):
        if hook in spec.hooks:
            hooks[hook.title()] = f"{custom_scripts}/{hook}.d/*"
        if spec.split and f"task_{hook}" in spec.hooks:
            # Slurm takes no pattern here, so the cluster's setup installs one that runs the rest.
            runner = custom_scripts / f"task_{hook}.d" / f"task-{hook}"
            hooks[f"Task{hook.title()}"] = _if_there(runner)
    return hooks


def _job_submit(scripts: Path) -> Template | None:
    path = scripts / "job_submit.lua.tpl"
    found = template(str(path), _read(path))
    return found if found.text else None


def _if_there(program: Path) -> str:
    if os.path.isfile(program):
        return str(program)
    log.warning("%s does not exist, so cloud.conf does without it", program)
    return ""


def _read(path: Path) -> str:
    """Empty if there is no such file."""
    try:
        return path.read_text(encoding="utf-8", errors="replace")
    except FileNotFoundError:
        return ""
    except OSError as error:
        raise Failure(f"cannot read {path}: {error.strerror}") from None
