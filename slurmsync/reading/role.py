"""Whether this host is a controller, a login node or a compute node, and if it is in charge."""

from collections.abc import Callable, Mapping
from contextlib import suppress

from slurmsync.errors import Failure
from slurmsync.gcp.metadata import Metadata, read_metadata, read_path
from slurmsync.gcp.transport import Transport
from slurmsync.model.cluster import Cluster
from slurmsync.model.finding import FindingKind

_ROLES = ("controller", "login", "compute")
GLANCE = 0.3  # The metadata server is on the VM's own host, and answers in milliseconds.


def learn_role(
    transport: Transport, cluster: Cluster, role: str, error: Callable[[FindingKind, str], None]
) -> Metadata:
    """`role` is the setting, which wins over metadata."""
    is_control_host = transport.host.name == _short(cluster.control_host)
    if cluster.hybrid and (role or is_control_host):
        return _hybrid_role(transport, role)
    try:
        metadata = transport.retrying(lambda: read_metadata(transport))
    except Failure as failure:
        if not role:
            raise failure.within("cannot learn this host's role from metadata:") from None
        error(FindingKind.GOOGLE, f"cannot read metadata, so the bucket is unknown: {failure}")
        metadata = Metadata()
    if role:
        return metadata._replace(role=role)
    if metadata.role not in _ROLES:
        found = repr(metadata.role) if metadata.role else "not set"
        raise Failure(
            f"metadata slurm_instance_role is {found}; set `role` in slurmsync.yaml instead"
        )
    return metadata


def _hybrid_role(transport: Transport, role: str) -> Metadata:
    metadata = Metadata()
    with suppress(Failure):  # On premises there is no metadata server.
        metadata = read_metadata(transport, GLANCE)
    return metadata._replace(role=role or metadata.role or "controller")


def is_standing_by(
    controllers: Mapping[str, bool], transport: Transport, metadata: Metadata
) -> bool:
    """Of two controllers, the first that answers is in charge. If neither does, the primary."""
    active = next((name for name, is_up in controllers.items() if is_up), next(iter(controllers)))
    names = {transport.host.name}
    if names.isdisjoint(map(_short, controllers)) and metadata.on_google:
        names.add(read_path(transport, "instance/name"))
    if names.isdisjoint(map(_short, controllers)):
        raise Failure(
            f"this host, {transport.host.name}, is neither of {' and '.join(controllers)}"
        )
    return _short(active) not in names


def _short(host: str) -> str:
    return host.partition(".")[0]
