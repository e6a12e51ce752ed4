"""Instance templates, global or regional."""

import re
from collections.abc import Collection

from slurmsync.errors import Failure
from slurmsync.gcp.client import Call, Google
from slurmsync.gcp.listing import timestamp


def get_template(google: Google, project: str, link: str, fields: str) -> Call:
    which = {"project": project, "instanceTemplate": link.rpartition("/")[2], "fields": fields}
    if region := re.search(r"(?:^|/)regions/([^/]+)/", link):
        return google.prepare("compute.regionInstanceTemplates.get", region=region[1], **which)
    return google.prepare("compute.instanceTemplates.get", **which)


def read_creations(google: Google, links: Collection[str]) -> dict[str, float | Failure | None]:
    calls = {
        link: get_template(google, google.project, link, "creationTimestamp") for link in links
    }
    return {
        link: reply if isinstance(reply, Failure) else timestamp(reply.get("creationTimestamp"))
        for link, reply in google.batch(calls).items()
    }
