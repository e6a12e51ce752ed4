"""Forms of request that nobody is known to send to Google, for tests in which they do not work."""

import re

from slurmsync.emulator.protocol import Json, Refusal, Request, not_found

_IN_A_FILTER = re.compile(r"\bzone ?!=|\bname ?= ?\S*\*|insertTime")
_IN_A_MASK = re.compile(r"\b(labels|metadata)\(")


def answer(request: Request, is_dated: bool, how: str) -> Json | None:
    """None for a proven form. `how` is "refused", or "empty" for an answer that finds nothing."""
    instance = request.path.get("instance") or request.path.get("resource", "")
    by_id = instance.isdecimal()
    filtered = _IN_A_FILTER.search(request.query.get("filter", ""))
    masked = _IN_A_MASK.search(request.query.get("fields", ""))
    if how == "refused" and (by_id or filtered or masked or is_dated):
        raise Refusal(400, "invalid", "Invalid value for a field, or an unknown API version.")
    if how == "empty" and by_id:
        raise not_found(instance)
    return {} if how == "empty" and (filtered or masked) else None
