"""Compute Engine's resource policies."""

from slurmsync.core.model.observation import Policy
from slurmsync.gcp.client import Google
from slurmsync.gcp.listing import Listing

_FIELDS = "id,name,groupPlacementPolicy,workloadPolicy"


def list_policies(google: Google, cluster: str) -> tuple[list[Policy], Listing]:
    listing = Listing()
    method = "compute.resourcePolicies.aggregatedList"
    items = listing.read(google, method, "resourcePolicies", _FIELDS, f"name={cluster}-*")
    policies = [
        Policy(
            item.get("name", ""),
            item.get("id", ""),
            region,
            is_placement="groupPlacementPolicy" in item or "workloadPolicy" in item,
        )
        for region, item in items
    ]
    return policies, listing
