"""Reads Compute's listings, in which an outage may be an HTTP 200 with a zone missing."""

import re
from collections.abc import Iterator, Mapping
from datetime import datetime
from typing import Any

from slurmsync.errors import Failure
from slurmsync.gcp.client import Google, Json
from slurmsync.gcp.errors import ApiError
from slurmsync.model.error import ErrorKind
from slurmsync.model.grouping import group
from slurmsync.model.machine import EVERYWHERE

_SCOPE = re.compile(r"(?:^|/)(?:zones|regions)/([a-z0-9-]+)$")
_HARMLESS = "NO_RESULTS_ON_PAGE"


class Listing:
    """Gathers the gaps while the items are read; what came before a failed page still counts."""

    def __init__(self) -> None:
        self.locations: set[str] = set()
        self.gaps: dict[str, str] = {}  # A location or EVERYWHERE, and what is wrong there.
        self.fault: ErrorKind | None = None  # Of a zone or region that failed.
        self.was_invalid = False  # Google did not understand the request.

    def read(
        self, google: Google, method: str, key: str, fields: str, query: str
    ) -> Iterator[tuple[str, Json]]:
        """Each item with its zone or region."""
        mask = f"items/*/{key}({fields}),items/*/warning/code,warning/code,unreachables"
        try:
            for page in google.pages(method, mask, filter=query):
                self._note_warning(EVERYWHERE, page)
                for scope in page.get("unreachables", ()):
                    self.gaps[_location(scope)] = "UNREACHABLE"
                for scope, content in page.get("items", {}).items():
                    location = _location(scope)
                    self.locations.add(location)
                    self._note_warning(location, content)
                    for item in content.get(key, ()):
                        yield location, item
        except Failure as failure:
            self.gaps[EVERYWHERE] = str(failure)
            self.was_invalid = isinstance(failure, ApiError) and failure.status == 400

    def read_scope(
        self, google: Google, method: str, scope: Mapping[str, str], fields: str, query: str = ""
    ) -> Iterator[tuple[str, Json]]:
        """Of one zone or region."""
        (location,) = scope.values()
        mask = f"items({fields}),warning/code"
        parameters = dict(scope)
        if query:
            parameters["filter"] = query
        self.locations.add(location)
        try:
            for page in google.pages(method, mask, **parameters):
                self._note_warning(location, page)
                for item in page.get("items", ()):
                    yield location, item
        except Failure as failure:
            self.gaps[location] = str(failure)
            self.fault = failure.fault

    def merge(self, other: "Listing") -> None:
        self.locations |= other.locations
        self.gaps |= other.gaps

    def _note_warning(self, location: str, content: Json) -> None:
        if "warning" not in content:
            return
        code = content["warning"].get("code")
        if code != _HARMLESS:
            self.gaps[location] = str(code)

    def covers(self, location: str | None) -> bool:
        """Whether nothing is missing there, or anywhere if no place is given."""
        return self.gaps.keys().isdisjoint([location, EVERYWHERE]) if location else not self.gaps

    def problem(self) -> str:
        """One message for each kind of fault, however many places it struck."""
        kinds = group(sorted(self.gaps), lambda where: self.gaps[where].partition(":")[0])
        return "; ".join(
            self.gaps[places[0]] + ("" if EVERYWHERE in places else f" in {', '.join(places)}")
            for places in kinds.values()
        )


def _location(scope: Any) -> str:
    match = _SCOPE.search(str(scope))
    return match[1] if match else EVERYWHERE


def timestamp(text: object) -> float | None:
    if not isinstance(text, str):
        return None
    try:
        return datetime.fromisoformat(text).timestamp()
    except ValueError:
        pass
    try:  # Python 3.10 reads neither `Z` nor nanoseconds.
        return datetime.fromisoformat(re.sub(r"\.\d+", "", text).replace("Z", "+00:00")).timestamp()
    except ValueError:
        return None
