"""Turns frozen rows into JSON and back.

A field that a file lacks takes its default and one that we do not know is ignored, so a release
can add fields without a migration.
"""

import math
from enum import Enum, EnumMeta
from types import UnionType
from typing import Any, Union, get_args, get_origin

from slurmsync.core.memory import Past


def encode(value: Any) -> Any:
    if hasattr(value, "_asdict"):
        return {name: encode(field) for name, field in value._asdict().items()}
    if isinstance(value, tuple):
        return [encode(item) for item in value]
    return value.name if isinstance(value, Enum) else value


def decode(value: Any, shape: Any, now: float) -> Any:
    """Raises ValueError if the value does not have the shape."""
    origin = get_origin(shape)
    if origin in (Union, UnionType):
        return None if value is None else decode(value, get_args(shape)[0], now)
    if origin is tuple and isinstance(value, list):
        return tuple(decode(item, get_args(shape)[0], now) for item in value)
    if origin is dict and isinstance(value, dict):
        return {key: decode(item, get_args(shape)[1], now) for key, item in value.items()}
    if shape in (Past, float) and type(value) in (int, float) and math.isfinite(value):
        return min(value, now) if shape is Past else value
    if hasattr(shape, "_fields") and isinstance(value, dict):
        if missing := set(shape._fields) - set(shape._field_defaults) - set(value):
            raise ValueError(f"a row lacks {min(missing)}")
        types = shape.__annotations__
        return shape(**{key: decode(value[key], types[key], now) for key in value if key in types})
    if (
        isinstance(shape, EnumMeta)
        and isinstance(value, str)
        and value.upper() in shape.__members__
    ):
        return shape[value.upper()]
    if type(value) is shape:
        return value
    raise ValueError(f"unexpected value {value!r:.40}")
