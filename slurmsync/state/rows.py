"""Turns frozen rows into JSON and back.

A field that a file lacks, or leaves empty, takes its default, and one that we do not know is
ignored. So a release can add fields without a migration.
"""

from collections.abc import Callable, Mapping
from enum import Enum
from functools import partial
from types import UnionType
from typing import Any, Literal, NoReturn, Union, get_args, get_origin

_Decoder = Callable[[Any], Any]
_PLAIN = frozenset({str, float, int, bool, type(None)})


def encode(value: Any) -> Any:
    if type(value) in _PLAIN:
        return value
    if hasattr(value, "_fields"):
        return dict(zip(value._fields, map(encode, value), strict=True))
    if isinstance(value, dict):
        return {key: encode(item) for key, item in value.items()}
    if isinstance(value, Enum):
        return value.value if isinstance(value, str) else value.name
    return [encode(item) for item in (sorted(value) if isinstance(value, frozenset) else value)]


def decode(value: Any, shape: Any, fields: Mapping[str, list[str]] | None = None) -> Any:
    """Raises ValueError if the value lacks the shape. With `fields`, a row is a list of those."""
    return decoder(shape, fields)(value)


def decoder(shape: Any, fields: Mapping[str, list[str]] | None = None) -> _Decoder:
    if get_origin(shape):
        return _generic_decoder(shape, fields)
    shape = getattr(shape, "__supertype__", shape)  # A NewType is read as its base.
    if hasattr(shape, "_fields"):
        return _row_decoder(shape, fields)
    if issubclass(shape, Enum):
        return partial(_member, {encode(member).upper(): member for member in shape})
    return _number if shape is float else partial(_of_type, shape)


def _generic_decoder(shape: Any, fields: Mapping[str, list[str]] | None) -> _Decoder:
    """For a Literal, a Mapping, `X | None`, or a collection such as tuple[X, ...]."""
    origin = get_origin(shape)
    arguments = get_args(shape)
    if origin is Literal:
        return lambda value: value if value in arguments else _wrong(value)
    if origin is Mapping:
        entry = decoder(arguments[1], fields)
        return lambda value: {key: entry(each) for key, each in _of_type(dict, value).items()}
    item = decoder(arguments[0], fields)
    if origin in (Union, UnionType):
        return lambda value: None if value is None else item(value)
    return lambda value: origin(map(item, _of_type(list, value)))


def _row_decoder(shape: Any, fields: Mapping[str, list[str]] | None) -> _Decoder:
    decoders = {name: decoder(kind, fields) for name, kind in shape.__annotations__.items()}
    required = decoders.keys() - shape._field_defaults

    def row(value: Any) -> Any:
        if fields:
            value = dict(zip(fields[shape.__name__], _of_type(list, value), strict=True))
        if not required <= _of_type(dict, value).keys():
            raise ValueError(f"a row lacks {min(required - value.keys())}")
        given = {}
        for key, each in value.items():
            if key in decoders and (each != "" or fields or key in required):
                given[key] = decoders[key](each)
        return shape(**given)

    return row


def _member(members: dict[str, Enum], value: Any) -> Enum:
    name = str(value).upper()
    return members[name] if name in members else _wrong(value)


def _number(value: Any) -> Any:
    return value if type(value) in (int, float) and abs(value) < 1e11 else _wrong(value)


def _of_type(kind: type, value: Any) -> Any:
    return value if type(value) is kind else _wrong(value)


def _wrong(value: Any) -> NoReturn:
    raise ValueError(f"unexpected value {value!r:.40}")
