"""Gathers the facts that Slurm's files depend on, and renders them. Nothing is written."""

import os
import re
from collections.abc import Collection, Mapping
from contextlib import suppress
from pathlib import Path
from typing import NamedTuple

from slurmsync.config.section import Section
from slurmsync.config.spec import parse_plain_nodesets, parse_spec
from slurmsync.config.yamlfile import read_yaml
from slurmsync.core.model.release import Release
from slurmsync.duties.readers import Readers
from slurmsync.errors import Failure, UsageError
from slurmsync.gcp import catalog
from slurmsync.log import log
from slurmsync.render.facts import Database, Fabric, Facts, Programs
from slurmsync.render.files import SlurmFile, has_topology_file, slurm_files, topology_file
from slurmsync.render.installed import as_installed, keep_sizes
from slurmsync.render.sizes import Size, size_of
from slurmsync.render.spec import Nodes, SlurmSpec, Template
from slurmsync.render.templates import template

_PASSWORD = re.compile(r"^[ \t]*StoragePass[ \t]*=[ \t]*(\S.*?)\s*$", re.IGNORECASE | re.MULTILINE)


class Rendered(NamedTuple):
    files: list[SlurmFile]
    secrets: tuple[str, ...]  # To mask wherever the files, or the ones they replace, are shown.


def render_files(
    readers: Readers,
    config: Section,
    release: Release,
    folder: Path,
    physical_hosts: Mapping[str, str],
    going: Collection[str] = (),
) -> Rendered:
    """`config` is the new one. The templates of the nodesets that are `going` may be gone."""
    spec, installed = parse_spec(config, release), _read(folder / "cloud.conf")
    slurm = readers.slurm.version() if spec.split else ()
    controllers = spec.controllers
    names = filter(None, [controllers.host, controllers.backup] if spec.split else [])
    facts = Facts(
        slurm,
        installed,
        programs=_programs(readers, spec, folder, slurm),
        sizes=_sizes(readers, spec, installed, _read(folder / "cloud_gres.conf"), going),
        fabric=_fabric(readers, spec, physical_hosts),
        database=_database(readers, spec),
        full_name="" if controllers.address else readers.host.full_name(),
        addresses={name: readers.host.address_of(name) for name in names},
    )
    files = slurm_files(spec, facts)
    return Rendered(files, _secrets(facts.database, files, folder))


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
    readers: Readers, spec: SlurmSpec, cloud_conf: str, gres_conf: str, going: Collection[str]
) -> dict[str, Size]:
    def by_rules_of(minor: int) -> dict[str, Size]:
        return {nodes.name: size_of(hardware[nodes.instance_template], minor) for nodes in plain}

    def agreement(sizes: dict[str, Size]) -> int:
        return sum(
            sizes[name].conf == size.conf for name, size in installed.items() if name in sizes
        )

    installed = as_installed(spec.plain, cloud_conf, gres_conf)
    plain = [nodes for nodes in spec.plain if not (nodes.name in going and nodes.name in installed)]
    if not plain:
        return installed
    links = [nodes.instance_template for nodes in plain]
    hardware = catalog.read_hardware(readers.google, _project(readers, spec), links)
    # The rules may have changed within the releases that it can be.
    sizes = max(map(by_rules_of, (spec.release.newest, spec.release.oldest)), key=agreement)
    return installed | keep_sizes(sizes, plain, _previous(readers), cloud_conf)


def _previous(readers: Readers) -> list[Nodes]:
    path = readers.config_path
    try:
        return parse_plain_nodesets(Section(read_yaml(path), str(path)))
    except UsageError:
        return []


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


def _secrets(database: Database, files: list[SlurmFile], folder: Path) -> tuple[str, ...]:
    """Longest first, so that masking one leaves no part of another."""
    texts = [file.content for file in files if file.name == "slurmdbd.conf"]
    with suppress(Failure):  # Whoever cannot read it cannot show it either.
        texts.append(_read(folder / "slurmdbd.conf"))
    passwords = {database.password, *_PASSWORD.findall("\n".join(texts))} - {"", '""'}
    return tuple(sorted(passwords, key=lambda password: (-len(password), password)))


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
    for name in names if spec.split else reversed(names):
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
