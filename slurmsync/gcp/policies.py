"""Compute Engine's resource policies."""

from collections.abc import Iterable

from slurmsync.gcp.client import Google
from slurmsync.gcp.listing import Listing
from slurmsync.model.orders import Policy

_FIELDS = "id,name,groupPlacementPolicy,workloadPolicy"


def list_policies(google: Google, regions: Iterable[str]) -> tuple[list[Policy], Listing]:
    """With no filter, which would count against the limit on what filters discard."""
    listing, method = Listing(), "compute.resourcePolicies.list"
    policies = [
        Policy(
            item.get("name", ""),
            item.get("id", ""),
            region,
            is_placement="groupPlacementPolicy" in item or "workloadPolicy" in item,
        )
        for each in sorted(regions)
        for region, item in listing.read_scope(google, method, {"region": each}, _FIELDS)
    ]
    return policies, listing
