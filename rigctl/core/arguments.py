"""Checks a public call's arguments in the caller's process, where a mistake harms no recording."""

import inspect
import os
import reprlib
from collections.abc import Callable
from functools import cache, wraps
from types import GenericAlias
from typing import Annotated, Any, ParamSpec, TypeVar, get_args, get_type_hints

from pydantic import ConfigDict, Field, TypeAdapter, ValidationError

from rigctl.errors import InputError

Parameters = ParamSpec("Parameters")
Result = TypeVar("Result")

Seconds = Annotated[float, Field(ge=-1e7, le=1e7)]

_CONFIG = ConfigDict(arbitrary_types_allowed=True, allow_inf_nan=False)


def checked(function: Callable[Parameters, Result]) -> Callable[Parameters, Result]:
    """Raise `InputError` for an argument that does not fit its annotation. Numbers are finite."""
    signature = inspect.signature(function)

    @cache
    def annotations() -> dict[str, Any]:
        return get_type_hints(function, include_extras=True)

    @cache
    def adapter(name: str) -> TypeAdapter[Any]:
        # In a tuple, since pydantic takes no configuration for a type that is itself a model.
        in_tuple: Any = GenericAlias(tuple, annotations().get(name, Any))
        return TypeAdapter(in_tuple, config=_CONFIG)

    def validated(name: str, value: Any) -> Any:
        is_path = os.PathLike[str] in get_args(annotations().get(name))
        if is_path and isinstance(value, str | os.PathLike) and "\0" in str(value):
            reasons = ["A path cannot hold a NUL"]
        else:
            try:
                return adapter(name).validate_python((value,))[0]
            except ValidationError as error:
                reasons = list(dict.fromkeys(each["msg"] for each in error.errors()))
        why = ", or ".join([reasons[0], *(r.removeprefix("Input should be ") for r in reasons[1:])])
        raise InputError(f"{function.__name__}: {name} cannot be {reprlib.repr(value)}. {why}.")

    @wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        try:
            bound = signature.bind(*args, **kwargs)
        except TypeError as error:
            raise InputError(f"{function.__name__}: {error}.") from None
        for name, value in bound.arguments.items():
            bound.arguments[name] = validated(name, value)
        return function(*bound.args, **bound.kwargs)

    return call
