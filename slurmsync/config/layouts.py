"""The two ways in which a bucket holds the config: as a single file, or split over many."""

from collections.abc import Callable, Collection, Iterable, Mapping
from hashlib import md5
from typing import Any

import yaml

from slurmsync.config.section import Section
from slurmsync.config.yamlfile import parse_yaml, place_of
from slurmsync.errors import UsageError
from slurmsync.model import harmless
from slurmsync.model.cluster import Cluster
from slurmsync.model.release import Release

MAIN = "config.yaml"
CONTROLLER_ADDRESS = "controller_addr.yaml"
_Loader = getattr(yaml, "CSafeLoader", yaml.SafeLoader)
# Each folder of the split layout: the map that its files go into, and the field that names them.
_PARTS = {
    "partition_configs": ("partitions", "partition_name"),
    "nodeset_configs": ("nodeset", "nodeset_name"),
    "nodeset_dyn_configs": ("nodeset_dyn", "nodeset_name"),
    "nodeset_tpu_configs": ("nodeset_tpu", "nodeset_name"),
    "login_group_configs": ("login_groups", "group_name"),
}


def parts_among(names: Iterable[str]) -> list[str]:
    return sorted(n for n in names if n.partition("/")[0] in _PARTS and n.endswith(".yaml"))


def config_hash(
    objects: Collection[str], checksum: Callable[[str], str], split: bool, is_controller: bool
) -> str:
    """The original computes the same, so switching either way restarts nothing."""
    names = [MAIN]
    if split:
        names += [name for name in parts_among(objects) if not name.startswith("login_group")]
        if CONTROLLER_ADDRESS in objects and not is_controller:
            names.append(CONTROLLER_ADDRESS)
    joined = "".join(map(checksum, sorted(names)))
    return md5(joined.encode(), usedforsecurity=False).hexdigest()


def load(content: bytes, source: str) -> dict[str, Any]:
    """As PyYAML reads it, since the cluster's other programs read what we save from this."""
    if not Section(parse_yaml(content, source), source).values:
        raise UsageError(f"{source}: it is empty")
    try:
        return next(dict(document) for document in yaml.load_all(content, _Loader) if document)
    except (yaml.YAMLError, ValueError, LookupError, AttributeError) as error:
        # PyYAML's own words quote the value.
        problem = "a value has a tag (!), or looks like a date or number and is none"
        raise UsageError(f"{place_of(error, source)}: not plain YAML: {problem}") from None


def is_split(main: Mapping[str, Any]) -> bool:
    return "nodeset" not in main and "partitions" not in main


def join(main: dict[str, Any], parts: Mapping[str, bytes], folder: str) -> dict[str, Any]:
    config: dict[str, Any] = main | {map_name: {} for map_name, _ in _PARTS.values()}
    for name, content in parts.items():
        map_name, field = _PARTS[name.partition("/")[0]]
        source = f"{folder}/{name}"
        part = load(content, source)
        section = Section(part, source)
        key = section.matching(field, r"\S+", "a name")
        if key in config[map_name]:
            raise section.error(field, f"another file is for {key} too")
        config[map_name][key] = part
    return config


def fill_defaults(config: dict[str, Any], split: bool, control_dns: str) -> dict[str, Any]:
    """The resume and suspend programs expect these in the local file."""
    ours = Cluster("", {})
    defaults = {
        "slurm_bin_dir": ours.slurm_bin_dir,
        "slurm_log_dir": ours.log_dir,
        "slurm_control_host": control_dns or f"{config.get('slurm_cluster_name')}-controller",
        "slurm_control_host_port": "6820-6830",
    }
    config = config | {key: value for key, value in defaults.items() if not config.get(key)}
    if split:
        return config
    config["munge_mount"] = config.get("munge_mount") or {
        "server_ip": None,
        "remote_mount": "/etc/munge",
        "fs_type": "nfs",
        "mount_options": "defaults",
    }
    return dict(_point_mounts(config, config["slurm_control_host"]))


def with_munge_mount(config: dict[str, Any], release: Release) -> dict[str, Any]:
    """The setup of the first split releases fails without munge_mount, which may be null."""
    if "munge_mount" in config:
        release = Release(release.oldest, release.oldest)  # The oldest that the cluster may be.
    if config.get("munge_mount") or not release.saves_munge_mount:
        return config
    mount = {
        "server_ip": config.get("slurm_control_addr") or config["slurm_control_host"],
        "remote_mount": "/etc/munge",
        "fs_type": "nfs",
        "mount_options": "defaults,hard,intr,_netdev",
    }
    return config | {"munge_mount": mount}


def _point_mounts(value: Any, host: str) -> Any:
    if isinstance(value, list):
        return [_point_mounts(item, host) for item in value]
    if not isinstance(value, dict):
        return value
    if "remote_mount" in value and value.get("server_ip") in (None, "$controller"):
        return value | {"server_ip": host}
    return {key: _point_mounts(item, host) for key, item in value.items()}


def check_whole(config: Section, login_group: str) -> None:
    """Terraform writes the files one by one, so a config may be caught half-written."""
    for _, partition in config.sections("partitions"):
        for map_name in ("nodeset", "nodeset_dyn", "nodeset_tpu"):
            known = {entry.text("nodeset_name", key) for key, entry in config.sections(map_name)}
            key = f"partition_{map_name}"
            if missing := sorted(set(partition.texts(key)) - known):
                shown = harmless.yaml_value(key, missing[0])
                raise partition.error(key, f"there is no nodeset {shown}, or not yet")
    if login_group and login_group not in config.section("login_groups").values:
        raise config.error("login_groups", f"this node's group {login_group} is missing")


def same_meaning(one: Mapping[str, Any], other: Mapping[str, Any]) -> bool:
    # The original fills in a munge_mount that is spelled differently from ours.
    ignored = {"munge_mount": None}
    return bool(_without_unset({**one, **ignored}) == _without_unset({**other, **ignored}))


def _without_unset(value: Any) -> Any:
    if isinstance(value, list):
        return [_without_unset(item) for item in value]
    if not isinstance(value, dict):
        return value
    pairs = ((key, _without_unset(item)) for key, item in value.items())
    return {key: item for key, item in pairs if item not in (None, "", {}, [])}
