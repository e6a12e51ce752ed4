"""The cluster's config.yaml. It belongs to the cluster, so keys that we do not know are normal."""

import re
from pathlib import Path

from slurmsync.config.section import Section
from slurmsync.config.yamlfile import read_yaml
from slurmsync.model.cluster import Cluster, Kind, Nodeset
from slurmsync.model.machine import region_of

_NAME = r"[a-z][a-z0-9-]{0,39}"
_NAME_WORDS = "a name of lower-case letters, digits and hyphens"
_ZONE = r"[a-z0-9]+(-[a-z0-9]+)+"
_FUTURE_RESERVATION = r"(.*/)?projects/[^/]+/zones/[^/]+/futureReservations/[^/]+"
_SPLIT_ONLY = {"login_groups", "enable_slurm_auth", "task_prolog_scripts"}
_MAPS = {"nodeset": Kind.VM, "nodeset_tpu": Kind.TPU, "nodeset_dyn": Kind.DYN}


def read_cluster(path: Path) -> Cluster:
    return parse_cluster(Section(read_yaml(path), str(path)))


def parse_cluster(config: Section) -> Cluster:
    defaults = Cluster("", {})
    parameters = config.values.get("cloud_parameters")
    return Cluster(
        name=config.matching("slurm_cluster_name", _NAME, _NAME_WORDS),
        nodesets=_with_partitions(_nodesets(config), config),
        partitions=frozenset(
            entry.text("partition_name", key) for key, entry in config.sections("partitions")
        ),
        project=config.matching("project", r"[a-z0-9][a-z0-9.:-]*", "a project id", default=""),
        hybrid=config.flag("hybrid"),
        split=not _SPLIT_ONLY.isdisjoint(config.values),
        startup_timeout=config.number("compute_startup_scripts_timeout", defaults.startup_timeout),
        control_host=config.text("slurm_control_host"),
        backup_controller=config.text("slurm_backup_controller_name"),
        slurm_bin_dir=config.text("slurm_bin_dir", defaults.slurm_bin_dir),
        log_dir=config.text("slurm_log_dir", defaults.log_dir),
        output_dir=config.text("output_dir", defaults.output_dir),
        key_file=config.text("google_app_cred_path"),
        bucket_path=config.text("bucket_path"),
        debug=config.flag("enable_debug_logging"),
        trace_api=config.section("extra_logging_flags").flag("trace_api"),
        parameters=frozenset(parameters if isinstance(parameters, dict) else ()),
    )


def _nodesets(config: Section) -> dict[str, Nodeset]:
    nodesets: dict[str, Nodeset] = {}
    for map_name, kind in _MAPS.items():
        for key, entry in config.sections(map_name):
            name = entry.text("nodeset_name", key)
            if not re.fullmatch(r"[a-z0-9][a-z0-9-]{0,39}", name):
                raise entry.error("nodeset_name", f"expected {_NAME_WORDS}, found {name[:60]!r}")
            if name in nodesets:
                raise entry.error("nodeset_name", f"another nodeset is called {name} too")
            is_gke = "gke_nodepool" in entry.values
            nodesets[name] = _nodeset(name, Kind.GKE if is_gke else kind, entry)
    return nodesets


def _with_partitions(nodesets: dict[str, Nodeset], config: Section) -> dict[str, Nodeset]:
    """Give each nodeset its first partition, and note whether any of its own is exclusive."""
    nodesets = dict(nodesets)
    for key, entry in config.sections("partitions"):
        exclusive = _powers_down_after_each_job(entry)
        for name in (*entry.texts("partition_nodeset"), *entry.texts("partition_nodeset_tpu")):
            if nodeset := nodesets.get(name):
                nodesets[name] = nodeset._replace(
                    partition=nodeset.partition or entry.text("partition_name", key),
                    exclusive=exclusive or nodeset.exclusive,
                )
    return nodesets


def _powers_down_after_each_job(partition: Section) -> bool:
    powers_down = partition.flag("enable_job_exclusive") and not partition.texts(
        "partition_nodeset_dyn"
    )
    for key, value in partition.section("partition_conf").values.items():
        if key.lower() == "powerdownonidle":
            powers_down = str(value).lower() in ("yes", "true")
    return powers_down


def _region(subnetwork: str, zones: tuple[str, ...]) -> str:
    if found := re.search(r"regions/([a-z0-9-]+)/", subnetwork):
        return found[1]
    return region_of(zones[0]) if zones else ""


def _reservation(name: str, zones: tuple[str, ...]) -> str:
    """The config leaves out the zone, and may add a block. Older ones have only a bare name."""
    found = re.fullmatch(r"projects/([^/]+)/reservations/([^/]+)(/.*)?", name)
    if not found or len(zones) != 1:
        return ""
    return f"projects/{found[1]}/zones/{zones[0]}/reservations/{found[2]}"


def _nodeset(name: str, kind: Kind, entry: Section) -> Nodeset:
    if kind is Kind.DYN:
        return Nodeset(name, kind)
    if kind is Kind.TPU:
        zones: tuple[str, ...] = (entry.matching("zone", _ZONE, "a zone"),)
    else:
        zones = entry.texts("zone_policy_allow")
        if not all(re.fullmatch(_ZONE, zone) for zone in zones):
            raise entry.error("zone_policy_allow", "expected zones such as us-central1-a")
    region = _region(entry.text("subnetwork"), zones)
    flex = entry.section("dws_flex")
    return Nodeset(
        name,
        kind,
        static=entry.number("node_count_static"),
        dynamic=entry.number("node_count_dynamic_max"),
        region=region,
        zones=zones,
        preemptible=entry.flag("preemptible"),
        preserve_tpu=entry.flag("preserve_tpu"),
        flex=flex.flag("enabled"),
        in_group=flex.flag("enabled") and not flex.flag("use_bulk_insert"),
        future_reservation=entry.matching(
            "future_reservation", _FUTURE_RESERVATION, "a future reservation's path", default=""
        ),
        reserves_maintenance=entry.flag("enable_maintenance_reservation"),
        takes_maintenance_early=entry.flag("enable_opportunistic_maintenance"),
        template=entry.text("instance_template") if kind is Kind.VM else "",
        reservation=_reservation(entry.text("reservation_name"), zones),
    )
