"""Checks a public call's arguments in the caller's process, where a mistake harms no recording."""

import inspect
import reprlib
from collections.abc import Callable
from functools import cache, wraps
from types import GenericAlias
from typing import Annotated, Any, ParamSpec, TypeVar, get_type_hints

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
    def adapter(name: str) -> TypeAdapter[Any]:
        # In a tuple, since pydantic takes no configuration for a type that is itself a model.
        annotation = get_type_hints(function, include_extras=True).get(name, Any)
        in_tuple: Any = GenericAlias(tuple, annotation)
        return TypeAdapter(in_tuple, config=_CONFIG)

    @wraps(function)
    def call(*args: Parameters.args, **kwargs: Parameters.kwargs) -> Result:
        bound = signature.bind(*args, **kwargs)
        for name, value in bound.arguments.items():
            try:
                (bound.arguments[name],) = adapter(name).validate_python((value,))
            except ValidationError as error:
                raise InputError(
                    f"{function.__name__}: {name} cannot be {reprlib.repr(value)}. "
                    f"{error.errors()[0]['msg']}."
                ) from None
        return function(*bound.args, **bound.kwargs)

    return call
