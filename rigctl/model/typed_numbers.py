"""Numbers that remember how they were typed, so that a text setting gets "1.10" and not "1.1"."""

from types import NoneType, UnionType
from typing import Annotated, Any, Union, get_args, get_origin


class TypedInt(int):
    text: str


class TypedFloat(float):
    text: str


def typed_as(text: str, number: float) -> TypedInt | TypedFloat:
    typed = TypedInt(number) if isinstance(number, int) else TypedFloat(number)
    typed.text = text
    return typed


def as_meant(value: Any, annotation: Any) -> Any:
    """`value`, with each typed number as its text wherever `annotation` takes only text."""
    if not isinstance(value, TypedInt | TypedFloat | dict):
        return value
    origin, arguments = get_origin(annotation), get_args(annotation)
    if origin is Annotated:
        return as_meant(value, arguments[0])
    if origin in (Union, UnionType) and len(arguments) == 2 and arguments[1] is NoneType:
        return as_meant(value, arguments[0])
    if isinstance(value, dict):
        if origin is dict:
            return {key: as_meant(item, arguments[1]) for key, item in value.items()}
        return value
    return value.text if annotation is str else value
