"""Whether this host is a controller, a login node or a compute node."""

from slurmsync.duties.context import Context
from slurmsync.errors import Failure
from slurmsync.gcp.metadata import Metadata, read_metadata

_ROLES = ("controller", "login", "compute")


def learn_role(context: Context) -> Metadata:
    try:
        metadata = read_metadata(context.transport)
    except Failure as failure:
        raise Failure(f"cannot learn this host's role from metadata: {failure}") from None
    if metadata.role not in _ROLES:
        found = repr(metadata.role) if metadata.role else "not set"
        raise Failure(f"metadata slurm_instance_role is {found}; expected one of {_ROLES}")
    return metadata
