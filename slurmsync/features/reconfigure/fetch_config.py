"""Downloads the cluster's config, and assembles it into the shape of the local file."""

import json
from typing import Any, NamedTuple

import yaml

from slurmsync.config import layouts
from slurmsync.config.cluster import parse_cluster
from slurmsync.config.section import Section
from slurmsync.config.yamlfile import MAX_BYTES, parse_yaml
from slurmsync.errors import Failure, UsageError
from slurmsync.gcp.bucket import Bucket
from slurmsync.gcp.metadata import read_metadata, read_path
from slurmsync.model.action import Action, Topic
from slurmsync.model.cluster import Cluster
from slurmsync.model.finding import FindingKind
from slurmsync.model.orders import File
from slurmsync.model.step import Step
from slurmsync.reading.readers import Readers


class Fetched(NamedTuple):
    values: dict[str, Any]  # As PyYAML reads them.
    content: bytes
    config: Section
    cluster: Cluster
    hash: str


def fetch_config(readers: Readers, bucket: Bucket) -> Fetched:
    """Raises UsageError for a config that is wrong or half-written."""
    config = layouts.load(_read(bucket, layouts.MAIN), f"{bucket.path}/{layouts.MAIN}")
    split = layouts.is_split(config)
    if split:
        parts = {name: _read(bucket, name) for name in layouts.parts_among(bucket.blobs)}
        config = layouts.join(config, parts, bucket.path)
        if config.get("controller_network_attachment"):
            config["slurm_control_addr"] = _attached_address(readers, bucket)
    config = layouts.fill_defaults(config, split, readers.metadata.control_dns)
    digest = layouts.config_hash(
        bucket.blobs, bucket.checksum, split, readers.metadata.role == "controller"
    )
    fetched = as_saved(readers, config, bucket.path, split, digest)
    layouts.check_whole(fetched.config, readers.metadata.login_group if split else "")
    whole = layouts.with_munge_mount(config, fetched.cluster.release)
    return fetched if whole is config else as_saved(readers, whole, bucket.path, split, digest)


def as_saved(
    readers: Readers, values: dict[str, Any], source: str, split: bool, digest: str
) -> Fetched:
    content = yaml.safe_dump(values, encoding="utf-8", allow_unicode=True, sort_keys=False)
    # Read back, so that what is checked is what will be saved.
    section = Section(parse_yaml(content, source), source)
    cluster = readers.with_release(parse_cluster(section)._replace(split=split))
    return Fetched(values, content, section, cluster, digest)


def stand_in_for_local_config(readers: Readers, problem: str) -> list[Step]:
    """Use the bucket's config for now. Reconfiguring saves it, once it has been rendered."""
    readers.cluster = Cluster("", {})
    try:
        read_metadata(readers.transport, timeout=1)  # Off Google, say so without retrying.
        if (bucket := readers.bucket) is None:
            raise Failure("no bucket could be listed")
        fetched = fetch_config(readers, bucket)
    except Failure as failure:
        raise UsageError(f"{problem}, and it cannot be fetched: {failure}") from None
    readers.adopt(fetched.cluster)
    if readers.config_damage:
        readers.error(
            FindingKind.CONFIG, f"{problem}; slurmsync uses the config from the bucket instead"
        )
    # A hybrid cluster never reconfigures, so a missing config is saved here. A damaged config is
    # the site's to mend.
    if not fetched.cluster.hybrid or readers.config_damage:
        return []
    path = str(readers.installation.config_path)
    file = File(fetched.content, 0o600)
    return [Step(Action.WRITE, path, Topic.RECONFIGURE, "there is no local config", order=file)]


def _read(bucket: Bucket, name: str) -> bytes:
    if name not in bucket.blobs:
        raise UsageError(f"{bucket.path}/{name} does not exist, or not yet")
    if bucket.blobs[name].size > MAX_BYTES:
        raise UsageError(f"{bucket.path}/{name}: larger than {MAX_BYTES // 2**20} MB")
    return bucket.read(name)


def _attached_address(readers: Readers, bucket: Bucket) -> Any:
    if readers.metadata.role != "controller":
        source = f"{bucket.path}/{layouts.CONTROLLER_ADDRESS}"
        section = Section(layouts.load(_read(bucket, layouts.CONTROLLER_ADDRESS), source), source)
        return section.matching("slurm_control_addr", r"\S+", "an address")
    try:
        interfaces = read_path(readers.transport, "instance/network-interfaces/?recursive=true")
        return json.loads(interfaces)[-1]["ip"]
    except (ValueError, LookupError, TypeError):
        raise Failure("metadata names no address for the controller's attachment") from None
