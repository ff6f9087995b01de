"""The check on arguments that count things."""

from numbers import Real

from rigctl.errors import InputError


def whole(name: str, value: object, least: int = 1, most: float = float("inf")) -> int:
    if not (isinstance(value, Real) and least <= float(value) <= most and value % 1 == 0):
        span = f"from {least} to {most}" if most < float("inf") else f"of {least} or more"
        raise InputError(f"{name} must be a whole number {span}, not {value}.")
    return int(float(value))
