"""The unit of concentration that a column's header gives, wherever in the header it stands."""

import itertools
import re
import unicodedata

from rigctl.errors import InputError

PPM_PER_UNIT = {"ppm": 1.0, "ppmv": 1.0, "ppb": 1e-3, "ppbv": 1e-3}
# These need more than a header tells to become ppm in air. "ppt" is per thousand or per trillion.
_OTHER_UNITS = re.compile(
    r"%|‰|ppt|pptv|ppq|percent|percentage|pct|svp|[mμunp]?mol|[mμun]?molar|[mμunp]m|[mμun]g|[mμun]l"
    r"|sccm|slpm|lpm|[mμu]v|volts?|pa|kpa|torr|dilution|fraction"
)


def words(header: str) -> list[str]:
    """In lower case. "Ramp500PPB" and "ramp_500_ppb" both give "ramp", "500" and "ppb"."""
    spaced = re.sub(r"(?<=[a-z]{2})(?=[A-Z])", " ", unicodedata.normalize("NFKC", header))
    text = re.sub(r"parts?[ _-]*per[ _-]*([mbt])r?illion", r" pp\1 ", spaced.casefold())
    text = re.sub(r"(pp[mbt]v?)(?![^\W\d_])", r" \1", text)
    return re.findall(r"[^\W\d_]+|\d+|[%‰]", text)


def names_a_unit(header: str) -> bool:
    return any(word in PPM_PER_UNIT or _OTHER_UNITS.fullmatch(word) for word in words(header))


def ppm_per_value(file: str, header: str, stated_unit: str | None) -> float:
    """`stated_unit` stands in the header's brackets or at its end. No unit at all means ppm."""
    way_out = 'Give its values in ppm or ppb, and end its header in "(ppm)" or "(ppb)".'
    if stated_unit and stated_unit.casefold() not in PPM_PER_UNIT:
        raise InputError(f'{file}: "{header}" must be in ppm, not {stated_unit}. {way_out}')
    factors: set[float] = set()
    levels: set[float] = set()
    is_other = False
    for before, word in itertools.pairwise(["", *words(header)]):
        if word in PPM_PER_UNIT and before.isdecimal():
            levels.add(PPM_PER_UNIT[word])  # in "500ppb ramp", it may be only the unit of the 500
        elif word in PPM_PER_UNIT:
            factors.add(PPM_PER_UNIT[word])
        elif _OTHER_UNITS.fullmatch(word):
            is_other = True
        elif word in ("log", "ln", "lg"):
            raise InputError(f'{file}: "{header}" seems to hold logarithms. {way_out}')
    if stated_unit:
        factors.add(PPM_PER_UNIT[stated_unit.casefold()])
    is_unclear = not stated_unit and (is_other or levels - (factors or {1.0}))
    if len(factors) > 1 or is_unclear:
        raise InputError(f'{file}: the unit of "{header}" is not clear. {way_out}')
    return factors.pop() if factors else 1.0
