"""Turns the JSON of wavetap's libraries into dataclasses whose attributes are its keys."""

from typing import Any, TypeVar

T = TypeVar("T")
Json = dict[str, Any]


def adopt(cls: type[T], fields: Json) -> T:
    """An instance of `cls` that uses `fields` as its attributes. That is several times faster than its `__init__`."""
    instance = object.__new__(cls)
    object.__setattr__(instance, "__dict__", fields)
    return instance


def adopt_key(fields: Json, key: str, cls: type) -> Json:
    """Makes the object under `key` an instance of `cls`, or each of the list there. Returns `fields`."""
    value = fields.get(key)
    if isinstance(value, list):
        fields[key] = [adopt(cls, item) for item in value]
    elif value is not None:
        fields[key] = adopt(cls, value)
    return fields
