"""Keeps the lines and the words of the installed cloud.conf that we have no rule for."""

import re
from collections.abc import Collection

from slurmsync.features.reconfigure.render import syntax

KEPT = "# Kept from the file that was installed, since slurmsync has no rule for them."


def without_a_rule(cloud_conf: str, keys: Collection[str]) -> list[str]:
    """The lines that a later release of the cluster's scripts, or a person, has put there."""
    known = {"nodename", "nodeset", "partitionname", *map(str.lower, keys)}
    rows = filter(None, map(str.strip, syntax.rows(cloud_conf)))
    kept = [row for row in rows if re.split(r"[\s=]", row)[0].lower() not in known]
    return [KEPT, *kept] if kept else []


def words_of(cloud_conf: str, key: str) -> list[str]:
    values = [pairs[key.lower()] for pairs in syntax.parse(cloud_conf) if key.lower() in pairs]
    return values[-1].split(",") if values and values[-1] else []
