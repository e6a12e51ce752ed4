"""Managed instance groups, which Flex-start VMs are members of."""

import re
from collections.abc import Iterable

from slurmsync.errors import Failure
from slurmsync.gcp.client import Google
from slurmsync.model.error import ErrorKind

_LINK = re.compile(r"(?:^|/)((zone|region)s/([^/]+)/instanceGroupManagers/([^/]+))$")


def group_in(link: str) -> str:
    """Such as regions/R/instanceGroupManagers/G, or "" if something else made the VM."""
    found = _LINK.search(link)
    return found[1] if found else ""


def about(group: str, verb: str) -> tuple[str, dict[str, str], str]:
    """The method, its parameters, and where an operation would be."""
    scopes, location, _, name = group.split("/")
    kind = "regionInstanceGroupManagers" if scopes == "regions" else "instanceGroupManagers"
    return f"compute.{kind}.{verb}", {scopes[:-1]: location, "instanceGroupManager": name}, location


def read_sizes(google: Google, groups: Iterable[str]) -> dict[str, int | Failure | None]:
    """How many members each is meant to have; None if it is gone."""
    calls = {}
    for group in dict.fromkeys(groups):
        method, parameters, _ = about(group, "get")
        calls[group] = google.prepare(method, fields="targetSize", **parameters)
    sizes: dict[str, int | Failure | None] = {}
    for group, reply in google.batch(calls).items():
        if isinstance(reply, Failure):
            sizes[group] = None if reply.fault is ErrorKind.GONE else reply
        else:
            sizes[group] = reply.get("targetSize", Failure("the reply has no targetSize"))
    return sizes
