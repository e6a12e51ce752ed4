"""Holds the states of all features, or all their readings, without knowing any of them."""

from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple, TypeVar

P = TypeVar("P", bound=NamedTuple)
Kinds = Sequence[type[NamedTuple]]


class Parts(NamedTuple):
    """Each part is a NamedTuple whose fields have defaults, and names that no other part has.

    A feature is never given this, only the parts that it uses.
    """

    fields: Mapping[str, Any] = {}  # Those that differ from their default.

    def of(self, kind: type[P]) -> P:
        defaults = kind._field_defaults
        return kind._make(map(self.fields.get, defaults.keys(), defaults.values()))

    def replace(self, *parts: NamedTuple) -> "Parts":
        fields = dict(self.fields)
        for part in parts:
            for name, value in part._asdict().items():
                if value == part._field_defaults[name]:
                    fields.pop(name, None)
                else:
                    fields[name] = value
        return Parts(fields)


def shapes_of(kinds: Kinds) -> dict[str, Any]:
    """The type of each field."""
    return {name: shape for kind in kinds for name, shape in kind.__annotations__.items()}
