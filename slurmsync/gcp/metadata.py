"""What the metadata server says about this VM."""

import json
from typing import NamedTuple

from slurmsync.gcp.errors import from_reply, no_reply
from slurmsync.gcp.transport import Transport


class Metadata(NamedTuple):
    on_google: bool = False
    role: str = ""
    universe: str = ""
    bucket_path: str = ""
    login_group: str = ""
    control_dns: str = ""
    bucket_is_mounted: bool = False


def read_metadata(transport: Transport, timeout: float = 3) -> Metadata:
    # One request for all attributes is cheaper than one each, even with a startup script in it.
    content = read_path(transport, "instance/attributes/?recursive=true", timeout)
    try:
        attributes = {key: str(value).strip() for key, value in json.loads(content or "{}").items()}
    except (ValueError, AttributeError):
        raise no_reply("the metadata server's reply is not a JSON object") from None
    return Metadata(
        on_google=True,
        role=attributes.get("slurm_instance_role", ""),
        universe=attributes.get("universe_domain", ""),
        bucket_path=attributes.get("slurm_bucket_path", ""),
        login_group=attributes.get("slurm_login_group", ""),
        control_dns=attributes.get("slurm_control_dns", ""),
        bucket_is_mounted=attributes.get("slurm_bucket_mount", "").lower() == "true",
    )


def read_path(transport: Transport, path: str, timeout: float = 3) -> str:
    """One value, or "" if it is not set."""
    # By address, since a host outside Google may stall for long on looking up the name.
    server = transport.host.environ.get("GCE_METADATA_HOST") or "169.254.169.254"
    url = f"http://{server}/computeMetadata/v1/{path}"
    reply = transport.send("GET", url, None, {"Metadata-Flavor": "Google"}, timeout)
    if reply.status not in (200, 404):
        raise from_reply(reply.status, reply.data)
    return reply.data.decode(errors="replace") if reply.status == 200 else ""
