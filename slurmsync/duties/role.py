"""Whether this host is a controller, a login node or a compute node, and if it is in charge."""

from contextlib import suppress

from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.gcp.metadata import Metadata, read_metadata, read_path
from slurmsync.slurm.parse import parse_ping

_ROLES = ("controller", "login", "compute")
_GLANCE = 0.3  # The metadata server is on the VM's own host, and answers in milliseconds.


def learn_role(context: Context) -> Metadata:
    cluster, transport, role = context.cluster, context.transport, context.settings.role
    if cluster.hybrid and (role or context.host.name == _short(cluster.control_host)):
        metadata = Metadata()
        with suppress(Failure):  # On premises there is none.
            metadata = read_metadata(transport, _GLANCE)
        return metadata._replace(role=role or metadata.role or "controller")
    try:
        metadata = transport.retrying(lambda: read_metadata(transport))
    except Failure as failure:
        if not role:
            raise Failure(f"cannot learn this host's role from metadata: {failure}") from None
        context.report.error(f"cannot read metadata, so the bucket is unknown: {failure}")
        metadata = Metadata()
    if not role and metadata.role not in _ROLES:
        found = repr(metadata.role) if metadata.role else "not set"
        raise Failure(f"metadata slurm_instance_role is {found}; the setting role can stand in")
    return metadata._replace(role=role or metadata.role)


def is_standing_by(context: Context) -> bool:
    """Of two controllers, the first that answers is in charge. If neither does, the primary."""
    if not context.cluster.backup_controller:
        return False
    controllers = parse_ping(context.slurm.attempt("scontrol", "ping").stdout)
    active = next((name for name, is_up in controllers.items() if is_up), next(iter(controllers)))
    names = {context.host.name}
    if names.isdisjoint(map(_short, controllers)) and context.metadata.on_google:
        names.add(read_path(context.transport, "instance/name"))
    if names.isdisjoint(map(_short, controllers)):
        raise Failure(f"this host, {context.host.name}, is neither of {' and '.join(controllers)}")
    return _short(active) not in names


def _short(host: str) -> str:
    return host.partition(".")[0]
