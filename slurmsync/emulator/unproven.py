"""Forms of request that nobody is known to send to Google, for tests in which they do not work."""

import re

from slurmsync.emulator.protocol import Json, Refusal, Request, not_found

_IN_A_FILTER = re.compile(r"\bzone ?!=|\bname ?= ?\S*\*|insertTime")
_IN_A_MASK = re.compile(r"\b(labels|metadata)\(")


def answer(request: Request, is_dated: bool, how: str) -> Json | None:
    """None for a proven form. `how` is "refused", or "empty" for an answer that finds nothing."""
    instance = request.path.get("instance") or request.path.get("resource", "")
    by_id = instance.isdecimal()
    query = request.query
    has_unproven_filter = _IN_A_FILTER.search(query.get("filter", ""))
    has_unproven_query = has_unproven_filter or _IN_A_MASK.search(query.get("fields", ""))
    if how == "refused":
        if by_id or has_unproven_query or is_dated:
            raise Refusal(400, "invalid", "Invalid value for a field, or an unknown API version.")
    elif how == "empty":
        if by_id:
            raise not_found(instance)
        if has_unproven_query:
            return {}
    return None
