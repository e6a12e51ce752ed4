"""What Google's JSON APIs have in common: errors, field masks, filters and pages."""

import re
from bisect import bisect_right
from collections.abc import Callable, Mapping
from datetime import datetime, timedelta, timezone
from functools import lru_cache
from typing import Any, NamedTuple, TypeVar

Json = dict[str, Any]
Mask = dict[str, "Mask"]
T = TypeVar("T")


class Request(NamedTuple):
    method: str  # Such as compute.instances.get.
    path: Mapping[str, str]
    query: Mapping[str, str]
    body: Json


class Route(NamedTuple):
    verb: str
    path: str
    handler: Callable[[Request], Json | bytes]


class Refusal(Exception):
    def __init__(self, status: int, reason: str, message: str) -> None:
        self.status = status
        errors = [{"message": message, "domain": "global", "reason": reason}]
        self.body: Json = {"error": {"code": status, "message": message, "errors": errors}}


def not_found(resource: str) -> Refusal:
    return Refusal(404, "notFound", f"The resource '{resource}' was not found")


def stamp(moment: float) -> str:
    pacific = timezone(timedelta(hours=-7))
    return datetime.fromtimestamp(moment, pacific).isoformat(timespec="milliseconds")


@lru_cache(maxsize=64)
def parse_mask(text: str) -> Mask:
    root: Mask = {}
    open_groups, here = [root], root
    for token in re.findall(r"[\w*-]+|\S", text):
        if token == "(":
            open_groups.append(here)
        elif token == ")":
            open_groups.pop()
        elif token == ",":
            here = open_groups[-1]
        elif token not in "/.":
            here = here.setdefault(token, {})
    return root


def apply_mask(value: Any, mask: Mask) -> Any:
    if not mask or not isinstance(value, dict | list):
        return value
    if isinstance(value, list):
        return [apply_mask(item, mask) for item in value]
    if "*" in mask:
        return {key: apply_mask(item, mask["*"]) for key, item in value.items()}
    return {key: apply_mask(value[key], inner) for key, inner in mask.items() if key in value}


_TERM = re.compile(r'\(?([\w.]+) ?(!=|=|:|>|<) ?"?([^\s()"]+)"?\)?')


@lru_cache(maxsize=64)
def parse_filter(text: str) -> Callable[[Json], bool]:
    """AIP-160, where OR binds tighter than AND."""
    clauses = []
    for clause in filter(None, text.split(" AND ")):
        terms = [_TERM.fullmatch(term.strip("()")) for term in clause.split(" OR ")]
        if not all(terms):
            problem = f"Invalid value for field 'filter': '{text}'. Invalid list filter expression."
            raise Refusal(400, "invalid", problem)
        clauses.append([(term[1].split("."), term[2], term[3]) for term in terms if term])
    return lambda item: all(any(_holds(item, *term) for term in terms) for terms in clauses)


def _holds(item: Any, path: list[str], operator: str, wanted: str) -> bool:
    if path == ["creationTimestamp"] and "insertTime" in item:
        path = ["insertTime"]  # An operation is filtered by one name, and has the other.
    for key in path:
        item = item.get(key) if isinstance(item, dict) else None
    if item is None:
        return operator == "!="
    if operator in "<>":
        later = datetime.fromisoformat(item) > datetime.fromisoformat(wanted)
        return later == (operator == ">")
    equal = str(item).startswith(wanted[:-1]) if wanted.endswith("*") else str(item) == wanted
    return equal != (operator == "!=")


def page(
    items: Mapping[str, T], token: str, size: int, keep: Callable[[T], bool]
) -> tuple[dict[str, T], Json]:
    """Items in key order, and the field that leads on. Nothing is frozen between pages."""
    keys = sorted(items)
    found: dict[str, T] = {}
    for key in keys[bisect_right(keys, token) :]:
        if keep(items[key]):
            if len(found) == size:
                return found, {"nextPageToken": next(reversed(found))}
            found[key] = items[key]
    return found, {}
